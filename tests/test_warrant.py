"""No launch changes without a warrant, on a real device. test_choices.py has the rule itself, case by case."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest

from lwstune import Kernel, Tunings
from lwstune.capture import native
from lwstune.capture.summary import read_summary
from lwstune.opencl import verdicts
from lwstune.opencl.programs import analyse_on, compiler_of
from lwstune.opencl.verdicts import why_left_alone
from lwstune.source.analysis import analyse
from lwstune.source.markers import stamp
from lwstune.store import exchange, jsonl, plan
from lwstune.tuning import measuring
from lwstune.tuning.many_shapes import many_shapes
from lwstune.workload.config import Config
from lwstune.workload.device import identify
from lwstune.workload.key import code_of
from lwstune.workload.recipe import Recipe
from lwstune.workload.results import Source
from lwstune.workload.sizes import POCL
from support import board, made_up, on, tune, values, write_suite
from variant_cases import with_made_up_variant

N = 256
FLOATS, INTEGER = f'{{ dtype = "f32", shape = [{N}] }}', '{{ dtype = "s32", value = {} }}'.format
TWO_BUFFERS = f"global_size = [{N}]\nargs = [{FLOATS}, {FLOATS}]\n"


def kernel(body, more=""):
    return f"kernel void k(global const float *a, global float *o{more}) {{ int i = get_global_id(0); {body} }}"


COPY, REVERSE = kernel("o[i] = 2 * a[i];"), kernel(f"o[i] = a[{N - 1} - i];")
SEES_GROUP = kernel("o[i] = a[i - get_local_id(0)];")


@pytest.fixture
def arrays(queue):
    return on(queue, values(N, "f32"), values(N, "f32", 1))


@pytest.fixture
def from_file(db, store, tmp_path):
    def run(entries, *overrides):
        with (tmp_path / "in.jsonl").open("w") as file:
            jsonl.write(entries, file)
        exchange.import_files([tmp_path / "in.jsonl"], db, overrides)

    return run


def fresh(queue, source, **keywords):
    return Kernel(queue.context, source, "k", tunings=Tunings(), **keywords)


def test_a_checked_size_is_not_served_in_place(queue, store, tmp_path, arrays):
    source = kernel("float v = a[31 - i]; barrier(CLK_GLOBAL_MEM_FENCE); o[i] = v;")
    (workload,) = write_suite(tmp_path, source, TWO_BUFFERS.replace(f"size = [{N}]", "size = [32]\nlocal_size = [32]"))
    store.merge(made_up(workload, identify(queue.device), (2,)))
    (a, o), flip = arrays, fresh(queue, source, local_size=(32,))
    for _ in range(2):  # the second answer is a remembered one
        assert "sharing memory" in flip.lookup(queue, (32,), a, a).reason
        assert flip.lookup(queue, (32,), o, a).status == "exact"
    flip(queue, (32,), a, a)
    np.testing.assert_array_equal(a.get()[:32], values(N, "f32")[31::-1])


def test_a_checked_size_is_served_for_the_deciding_scalars_that_were_checked(queue, arrays):
    body = "o[i] = gain * a[step < 2 && cut < 2 ? i : i - get_local_id(0)];"
    k = fresh(queue, kernel(body, ", int step, float cut, float gain"), varying=["step"], local_size=(1,))

    def served(*scalars):
        return k.lookup(queue, (N,), *arrays, *scalars).status == "exact"

    hit = k.tune(queue, (N,), *arrays, 0, 1.0, 1.0, mode="rapid", other_values={"step": [1]})
    assert hit.local_size != (1,)
    for _ in range(2):
        assert served(0, 1.0, 1.0) and served(1, 1.0, 7.5)
        assert not served(2, 1.0, 1.0) and not served(0, 3.0, 1.0)
    assert "lwstune.Kernel sees" in Tunings().lookup(queue.device, f"k_f32_{N}").reason
    again = k.tune(queue, (N,), *arrays, 0, 1.0, 1.0, mode="rapid", other_values={"step": [1, 2]})
    assert again.rejected and k.lookup(queue, (N,), *arrays, 2, 1.0, 1.0).local_size == (1,)


def test_a_blind_kernel_is_changed_in_place_only_if_it_cannot_race(queue, store, tmp_path, arrays):
    a, o = arrays
    for source, in_place in ((COPY, "exact"), (REVERSE, "miss")):
        store.merge(
            made_up(*write_suite(tmp_path, source, TWO_BUFFERS), identify(queue.device), (8,), group_blind=True)
        )
        k = fresh(queue, source)
        assert [k.lookup(queue, (N,), a, out).status for out in (o, a)] == ["exact", in_place]
        assert k.lookup(queue, (N // 2,), a, a).status == ("nearest" if in_place == "exact" else "miss")


def test_a_kernel_that_may_race_is_changed_only_where_other_orders_agreed(session, queue, store, tmp_path):
    """With a stride of its height, its rows never meet. No analysis of the source alone could know that."""
    source = """kernel void k(global uint *x, global const int *stride) {
        int i = get_global_id(0) * *stride + get_global_id(1); x[i] = 3 * x[i] + get_global_id(0); }"""
    entry = 'global_size = [16, 16]\nlocal_size = [1, 1]\nargs = [{{ dtype = "u32", shape = [256] }}, {}]'.format
    (apart,) = write_suite(tmp_path, source, entry('{ dtype = "s32", shape = [1], fill = 16 }'))
    (outcome,) = tune(session, store, [apart], mode="rapid")
    assert outcome.served.reordered and outcome.served.local_size != (1, 1)
    k, args = fresh(queue, source, local_size=(1, 1)), on(queue, np.zeros(256, np.uint32), np.int32([16]))
    assert [k.lookup(queue, shape, *args).status for shape in ((16, 16), (16, 8))] == ["exact", "miss"]

    exported = list(store.tunings())
    store.delete(exported)
    with (tmp_path / "in.jsonl").open("w") as file:
        jsonl.write(exported, file)
    for overrides, status in (((), "miss"), (("k",), "exact")):
        exchange.import_files([tmp_path / "in.jsonl"], store.path, overrides)
        assert fresh(queue, source, local_size=(1, 1)).lookup(queue, (16, 16), *args).status == status


def test_a_race_may_hide_behind_a_value_that_was_not_checked(queue):
    source = """kernel void k(global uint *x, int step) {
        int i = get_global_id(0), j = get_global_id(1); x[i * 16 + j] += step < 2 ? i : x[j * 16 + i]; }"""
    k, x = fresh(queue, source, local_size=(1, 1), varying=["step"]), on(queue, values(256, "u32"))
    assert k.tune(queue, (16, 16), x, 0, mode="rapid", other_values={"step": [1]}).local_size != (1, 1)
    assert [k.lookup(queue, (16, 16), x, step).status for step in range(3)] == ["exact", "exact", "miss"]


def test_a_guarded_kernel_that_would_see_the_rounding_has_no_proof_for_it(queue, store, tmp_path, arrays, from_file):
    source = kernel(f"if (i < {N}) o[i] = a[i] / get_global_size(0);")
    (workload,) = write_suite(tmp_path, source, TWO_BUFFERS + "guarded = true")
    for day, size, status in ((1, 24, "miss"), (2, 8, "exact")):
        from_file(made_up(workload, identify(queue.device), (size,), day, group_blind=True))
        k = fresh(queue, source, guarded=True)
        assert [k.lookup(queue, (extent,), *arrays).status for extent in (N, N - 1)] == [status, "miss"]


@pytest.mark.parametrize("forgery", ["verdict", "slim", "declaration", "stamp"])
def test_no_file_grants_a_warrant(queue, store, tmp_path, arrays, from_file, forgery):
    (workload,) = write_suite(tmp_path, SEES_GROUP, TWO_BUFFERS)
    claims = {"override": True} if forgery == "declaration" else {"group_blind": True}
    tuning, source = made_up(workload, identify(queue.device), (8,), **claims)
    if forgery == "stamp":
        source = Source(tuning.code, stamp(COPY, tuning.code))
    from_file([tuning] if forgery == "slim" else [tuning, source])
    assert not [row for row in plan.plan_rows(store) if row.declared or (row.verdict and row.verdict.group_blind)]
    assert plan.for_any_device(store, None)[1] == 0
    assert Tunings().lookup(queue.device, workload.config_id).status == "miss"
    assert store.db.execute("SELECT * FROM best_configs").fetchall() == []
    assert [fresh(queue, SEES_GROUP).lookup(queue, (n,), *arrays).status for n in (N, 64)] == ["miss"] * 2
    from_file([tuning], "k")
    assert [fresh(queue, SEES_GROUP).lookup(queue, (n,), *arrays).status for n in (N, 64)] == ["exact", "miss"]


def test_a_proof_does_not_cover_parameters(queue, store, tmp_path, arrays):
    source = kernel("o[i] = GAIN * a[i];")
    (workload,) = write_suite(tmp_path, source, TWO_BUFFERS + "parameters = { GAIN = [1, 2] }")
    setting = {"parameters": (("GAIN", 2),), "launch_size": (N,), "group_blind": True}
    store.merge(made_up(workload, identify(queue.device), (8,), **setting))
    hit = fresh(queue, source, parameters={"GAIN": [1, 2]}).lookup(queue, (N,), *arrays)
    assert (hit.status, hit.parameters) == ("miss", {"GAIN": 1}) and "nobody has declared" in hit.reason


def test_tuning_settles_a_slim_import_either_way(session, queue, store, tmp_path, from_file):
    for source, status in ((COPY, "cached"), (SEES_GROUP, "tuned")):
        (workload,) = write_suite(tmp_path, source, TWO_BUFFERS + f'local_size = [1]\nconfig_id = "{status}"')
        from_file(made_up(workload, identify(queue.device), (8,), group_blind=True, effort=30)[:1])
        assert "without a source" in Tunings().lookup(queue.device, status).reason
        assert [outcome.status for outcome in tune(session, store, [workload], mode="rapid")] == [status]
        assert Tunings().lookup(queue.device, status)[:2] == ("exact", (8,) if status == "cached" else (1,))


def test_a_source_with_a_header_proves_its_import(queue, tmp_path, from_file):
    (tmp_path / "gain.h").write_text("#ifndef GAIN_H\n#define GAIN_H\n#define GAIN 2\n#endif")
    (workload,) = write_suite(tmp_path, '#include "gain.h"\n' + kernel("o[i] = GAIN * a[i];"), TWO_BUFFERS)
    from_file(made_up(workload, identify(queue.device), (8,), group_blind=True))
    assert Tunings().lookup(queue.device, workload.config_id).status == "exact"


def test_a_variant_needs_a_warrant_even_if_the_size_stays(queue, store, tmp_path, arrays):
    (workload,) = write_suite(tmp_path, REVERSE, TWO_BUFFERS)
    store.merge(with_made_up_variant(queue, workload, Recipe(True, (4, 1)), (16,)))
    (a, o), k = arrays, fresh(queue, REVERSE, specialize=True)
    assert "data race" in k.why_no_variant(queue, (N,), a, a)
    assert "its first launch" in k.why_no_variant(queue, (N,), a, o)


APP = """
import sys, numpy as np, pyopencl as cl
if sys.argv[1] == "apply":
    import lwstune
    applier = lwstune.apply()
queue = cl.CommandQueue(context := cl.create_some_context(False))
program = cl.Program(context, open("k.cl").read()).build()
a, o = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.arange(256, dtype="f")) for _ in "ao")
for kernel in program.all_kernels():
    for text in sys.argv[2:]:
        size, own, out = eval(text)
        kernel(queue, size, own, a, out).wait()
"""


@pytest.fixture
def app(session, tmp_path, monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "{}:{}".format(*session.device.address))
    (tmp_path / "app.py").write_text(APP)
    return sys.executable, "app.py"


def test_run_and_apply_change_the_same_launches(cli, app, queue, store, tmp_path):
    source = kernel("if (get_global_id(1) == 0 && i < 256) o[i] = a[255 - i];")
    (workload,) = write_suite(tmp_path, source, TWO_BUFFERS)
    tuned = replace(workload, global_size=(1024, 1))
    store.merge(made_up(tuned, identify(queue.device), (32, 1), group_blind=True))
    launches = "(1024, 1), None, o", "(2048, 1), (4, 1), o", "(1024, 1), None, a", "(4099, 6), None, o"
    ran = cli("run", "--no-learn", "--", *app, "plain", *launches)
    applied = subprocess.run([*app, "apply", *launches], cwd=tmp_path, capture_output=True, text=True)
    for summary in (ran.err, applied.stderr):
        assert "2 of 4 launches" in summary and "2 changed" in summary


def test_a_recorded_kernel_that_is_not_blind_changes_only_if_declared(cli, app, tmp_path):
    fixed = kernel("barrier(CLK_LOCAL_MEM_FENCE); o[i] = a[i];").replace(
        "void k", "__attribute__((reqd_work_group_size(1, 1, 1))) void fixed"
    )
    (tmp_path / "k.cl").write_text(kernel("o[i] = a[i] + 0 * get_local_id(0);") + fixed)
    command = "--", *app, "plain", "(256,), (1,), o"
    said = cli("optimize", *command).err
    assert "Nothing to tune" in said and "--override k," in said and "--override fixed" not in said
    said = cli("optimize", "--mode", "rapid", "--override", "k", "--override", "absent*", *command).err
    assert "absent*: matches no kernel" in said
    cli("run", "--summary", "summary.json", *command)
    assert json.loads((tmp_path / "summary.json").read_text())["changed"] == 1
    in_place = cli("run", "--", *app, "plain", *["(256,), (1,), a"] * 3).err
    assert "changed 0 of 6" in in_place and "nobody has declared" not in in_place


@pytest.mark.parametrize(
    ("source", "advised"),
    [
        (SEES_GROUP, True),
        (SEES_GROUP + "\nnot OpenCL C", True),
        ("#ifdef FIXED\n__attribute__((reqd_work_group_size(8, 1, 1)))\n#endif\n" + COPY, False),
        ("// lwstune: program binary\n// 00\n", False),
    ],
)
def test_no_override_is_advised_for_a_kernel_that_may_require_its_size(source, advised):
    assert ("--override" in why_left_alone("k", source, analyse(source, (), "k"))) == advised


def test_measuring_everything_declares_nothing(session, queue, store, tmp_path, arrays):
    source = kernel("o[i] = a[i] + 0 * get_local_id(0);")
    (recorded,) = write_suite(tmp_path, source, TWO_BUFFERS + "local_size = [1]\nshare = 1.0")
    (outcome,) = tune(session, store, [recorded], mode="rapid", unchangeable_too=True)
    assert outcome.status == "tuned" and plan.plan_rows(store) == []
    assert fresh(queue, source, local_size=(1,)).lookup(queue, (N,), *arrays).status == "miss"


@pytest.mark.parametrize(("macro", "changed"), [("cl_vendor_tiles", 1), ("cl_khr_int64_base_atomics", 0)])
def test_the_library_asks_its_own_compiler_about_a_premise(app, queue, store, tmp_path, macro, changed):
    """The row says that neither macro was defined where it was tuned."""
    source = kernel(f"\n#ifdef {macro}\ni -= get_local_id(0);\n#endif\no[i] = a[i];")
    (workload,) = write_suite(tmp_path, source, TWO_BUFFERS)
    elsewhere = identify(queue.device)._replace(driver="older")
    store.merge(made_up(workload, elsewhere, (8,), group_blind=True, macros=((macro, False, None),)))
    (row,) = plan.plan_rows(store)
    assert row.verdict.group_blind and not row.was_asked
    (tmp_path / "plan").write_bytes(plan.for_devices(store, bool))
    (journal := tmp_path / "journal").mkdir()
    environment = native.with_library(journal, {"LWSTUNE_PLAN": str(tmp_path / "plan")})
    subprocess.run([*app, "plain", "(256,), None, o"], cwd=tmp_path, env=environment, check=True)
    assert read_summary(journal).changed == changed


@pytest.mark.parametrize(
    ("value", "options", "not_on"),
    [
        ("a[i] > 1e6f ? rsqrt(a[i]) : 0", (), {"Intel(R) OpenCL"}),
        ("native_divide(1, a[i])", (), {"Intel(R) OpenCL"}),
        ("3 / a[i]", ("-cl-fast-relaxed-math",), {"Intel(R) OpenCL", POCL}),
        ("3 * a[i / 2]", ("-cl-fast-relaxed-math",), set()),
        ("exp(3 / a[i])", (), set()),
    ],
)
def test_no_check_clears_an_estimate_on_a_driver_that_makes_it_by_size(queue, value, options, not_on):
    source, device = kernel(f"o[i] = {value};"), identify(queue.device)
    for platform in ("NVIDIA CUDA", "Intel(R) OpenCL", POCL):  # the first verdict is remembered for all drivers
        subject = verdicts.Subject("k", code_of(source), options, device._replace(platform=platform))
        fresh_verdict = verdicts.analyse_here(subject, source)
        assert fresh_verdict.group_blind == (platform not in not_on)
        assert verdicts.judged(subject, lambda verdict=fresh_verdict: verdict) == fresh_verdict
    assert analyse_on(queue.context, source, options, "k").group_blind == (device.platform not in not_on)


def test_a_plan_does_not_take_such_a_kernel_to_such_a_driver(queue, store, tmp_path):
    options = ("-cl-fast-relaxed-math",)
    (workload,) = write_suite(tmp_path, kernel("o[i] = 3 / a[i];"), TWO_BUFFERS + f"options = {list(options)}")
    store.merge(made_up(workload, board(), (8,), group_blind=True))
    (row,) = plan.plan_rows(store)
    asked = {macro.name: False for macro in row.verdict.premises}
    assert row.verdict.group_blind and len(asked) == 2
    assert all(f"!defined({name})".encode() in plan.for_any_device(store, None)[0] for name in asked)
    (compiler := compiler_of(queue.context)).ask(asked, options)
    is_met = not any(compiler.known(options)[name].defined for name in asked)
    assert is_met == analyse_on(queue.context, workload.source, options, "k").group_blind


def test_many_shapes_share_one_size_where_each_costs_a_compile(session, store, tmp_path, monkeypatch):
    """The measuring process, which was started without specialization, only claims to compile each size."""
    (first,) = write_suite(tmp_path, COPY, TWO_BUFFERS + "local_size = [1]\nshare = 0.0625")
    shapes = [replace(first, global_size=(n,), config_id=f"k_{n}") for n in (256, 240, 224, 200, 192, 49)]

    def runner(*arguments, plain=measuring.WorkloadRunner):
        made = plain(*arguments)
        made.limits["subject"] = made.limits["subject"]._replace(compiles_each_size=True)
        return made

    monkeypatch.setattr(measuring, "WorkloadRunner", runner)
    store.merge(made_up(shapes[1], identify(session.device), (16,), group_blind=True))
    tune(session, store, shapes, mode="rapid")
    rows = store.tunings(full=True)
    tried = {row.global_size[0]: {c.local_size[0] for c in row.candidates if c.local_size} for row in rows}
    assert tried == {256: {1, 16}, 240: {16}, 224: {1, 16}, 200: {1}, 192: {1, 16}, 49: {1}}
    unsettled = many_shapes(first, shapes, ())
    assert [x for x in (2, 7, 16, 32, 49, 256) if unsettled.allows(Config((x,)))] == [2, 16]
    assert not many_shapes(first, [replace(each, share=0.001) for each in shapes], ()).allows(Config((2,)))
    assert many_shapes(first, shapes[:3], ()) is many_shapes(replace(first, share=0.5), shapes, ()) is None


def test_a_damaged_cache_of_verdicts_costs_only_time(queue, store, tmp_path, arrays):
    store.merge(made_up(*write_suite(tmp_path, COPY, TWO_BUFFERS), identify(queue.device), (8,), group_blind=True))
    folder = native.user_cache() / "lwstune" / "verdicts"

    def block():
        shutil.rmtree(folder)
        folder.write_text("")

    for damage in (lambda: None, lambda: os.truncate(*folder.iterdir(), 9), block):
        damage()
        assert fresh(queue, COPY).lookup(queue, (N,), *arrays).status == "exact"


def test_overlapping_parts_of_a_buffer_are_tuned_as_they_are_called(queue):
    context, host = queue.context, values(2048, "f32")
    whole = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=host)
    k = fresh(queue, kernel("o[i] = a[i] + 0 * get_local_id(0);"), local_size=(1,))
    assert k.tune(queue, (N,), whole, whole.get_sub_region(4096, 4096), mode="rapid").local_size != (1,)
    views = [cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=view) for view in (host, host[1024:], host[:1024])]
    assert [k.lookup(queue, (N,), views[0], o).status for o in views[1:]] == ["exact", "miss"]
    assert k.lookup(queue, (N,), whole, views[1]).status == "miss"
