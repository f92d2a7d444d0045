"""A stored variant runs just when its conditions hold: through Kernel, `apply` and the C library."""

import json
import os
import re
import subprocess
import sys
import threading
from dataclasses import replace

import msgspec
import numpy as np
import pyopencl as cl
import pytest
from pyopencl.tools import ImmediateAllocator, MemoryPool

import lwstune
from layer import variant_app as app
from lwstune.capture import native
from lwstune.capture.summary import read_summary
from lwstune.opencl import site_variants, variant_cache
from lwstune.opencl.overlaps import are_disjoint
from lwstune.opencl.programs import BuildError, CompileContext
from lwstune.opencl.site_sizes import SiteSizes
from lwstune.source.includes import resolve_includes
from lwstune.source.markers import stamp
from lwstune.store import plan, plan_file
from lwstune.workload.arguments import Buffer, Memory, Scalar
from lwstune.workload.device import identify
from lwstune.workload.problem import Workload
from lwstune.workload.recipe import Recipe
from lwstune.workload.results import Source
from stand_in import HERE, compile_c
from variant_cases import with_made_up_variant

ARGS = Buffer(0, 4 * app.N), Buffer(1, 4 * app.N), Scalar("s32", 5), Scalar("f32", 2)
AS_RECORDED = resolve_includes(app.SOURCE, [], name="total.cl")  # with a file name and a last line break
WORKLOAD = Workload("total", AS_RECORDED, "total", (), (app.N,), (Memory("u32", (app.N,)),) * 2, ARGS)
RECIPE = Recipe(True, (4, 1), (2,), True)
KEPT = ["as tuned", "separate parts"]
BROKEN = ["other integer", "same buffer", "overlapping parts", "same host memory"]


@pytest.fixture(autouse=True)
def on_the_tested_device(session, monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "{}:{}".format(*session.device.address))


@pytest.fixture
def stored(queue, store):
    """The plain size is the driver's choice, as in the program, so every changed launch is a variant's."""

    def merge(workload=WORKLOAD, device=None, **changes):
        entries = with_made_up_variant(queue, workload, RECIPE, (16,), device, **changes)
        store.merge(entries)
        return entries

    return merge


@pytest.fixture
def launch(queue, db, monkeypatch):
    """Gives whether a variant ran, having seen that the result is the original's."""
    ran, enqueue = [], site_variants._enqueue
    monkeypatch.setattr(site_variants, "_enqueue", lambda *args: ran.append(enqueue(*args)) or ran[-1])
    original = cl.Kernel(cl.Program(queue.context, app.SOURCE).build(), "total")

    def run(kernel, case="as tuned"):
        ran.clear()
        (out, given, count), (wanted, its_given, _) = (app.cases(queue.context)[case] for _ in range(2))
        kernel(queue, (app.N,), out, given, count, 2).wait()
        original(queue, (app.N,), None, wanted, its_given, np.int32(count), np.float32(2))
        assert app.digest(queue, out) == app.digest(queue, wanted)
        return bool(ran)

    return run


def kernel_for(queue, db, specialize=True):
    return lwstune.Kernel(queue.context, app.SOURCE, "total", tunings=lwstune.Tunings(db), specialize=specialize)


def why_not(kernel, queue, case="as tuned"):
    return kernel.why_no_variant(queue, (app.N,), *app.cases(queue.context)[case], 2)


def test_kernel_checks_the_conditions_at_each_launch(queue, db, stored, launch, monkeypatch):
    stored()
    monkeypatch.setenv("LWSTUNE_VARIANTS", "now")
    kernel = kernel_for(queue, db)
    for case in [*KEPT, *BROKEN, *KEPT]:
        assert launch(kernel, case) == (case in KEPT) == (why_not(kernel, queue, case) is None), case
    assert not launch(kernel_for(queue, db, specialize=False))
    monkeypatch.setenv("LWSTUNE_VARIANTS", "0")
    assert not launch(kernel_for(queue, db))


def test_kernel_builds_in_the_background_from_the_first_launch(queue, db, stored, launch):
    stored()
    kernel = kernel_for(queue, db)
    assert "from its first launch" in why_not(kernel, queue)
    launch(kernel)
    for thread in threading.enumerate():
        if thread.name == "lwstune-build":
            thread.join()
    assert launch(kernel)


@pytest.mark.parametrize("trouble", ["build", "text", "driver"])
def test_kernel_runs_the_original_when_the_variant_cannot_be_had(queue, db, stored, launch, monkeypatch, trouble):
    monkeypatch.setenv("LWSTUNE_VARIANTS", "now")
    other_driver = identify(queue.device)._replace(driver="older")
    stored(**{"build": {}, "text": {"fingerprint": "0" * 32}, "driver": {"device": other_driver}}[trouble])
    kernel = kernel_for(queue, db)

    def fail(*_):
        raise BuildError("no room")

    if trouble == "build":
        launch(kernel, "other integer")
        monkeypatch.setattr(CompileContext, "program", fail)
    with pytest.warns(lwstune.TuningWarning) if trouble == "driver" else monkeypatch.context():
        assert not launch(kernel)
    assert {"build": "no room", "text": "another text", "driver": "this device and driver"}[trouble] in why_not(
        kernel, queue
    )


def test_memory_is_disjoint_only_if_no_byte_is_shared(queue):
    context, host = queue.context, np.zeros(4096, np.uint32)
    first, middle, last = (
        cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=host[start : start + 2048]) for start in (0, 1024, 2048)
    )
    pool = MemoryPool(ImmediateAllocator(queue))
    form = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)
    image, other = (cl.create_image(context, cl.mem_flags.READ_WRITE, form, (4, 4)) for _ in range(2))
    assert are_disjoint([first, last, None, None, image, other, pool.allocate(64), pool.allocate(64)])
    assert are_disjoint([first, middle.get_sub_region(4096, 4096)])
    for shared in ([first, middle], [last, middle.get_sub_region(4096, 4)], [image, first, image]):
        assert not are_disjoint(shared)


def run_app(*args, **settings):
    command = [sys.executable, app.__file__, *args]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=True)


def test_run_and_apply_check_the_conditions_at_each_launch(cli, stored, tmp_path):
    stored()
    cases = [*BROKEN, *KEPT]
    wanted = run_app("plain", *cases).stdout
    assert len(wanted.split()) == len(cases) + 1  # the last is the error of a bad launch
    command = "run", "--no-learn", "--summary", "summary.json", "--", sys.executable, app.__file__, "plain", *cases
    ran = cli(*command, LWSTUNE_VARIANTS="now", LWSTUNE_NEAREST="0")
    assert ran.out == wanted
    totals = {
        "launches": 12,
        "changed": 2 * len(KEPT),
        "kept": 6,
        "missed": 2,
        "trials": 0,
        "learned": 0,
        "variants": 2 * len(KEPT),
    }
    assert json.loads((tmp_path / "summary.json").read_text()) == totals
    applied = run_app("apply", *cases, LWSTUNE_VARIANTS="now", LWSTUNE_NEAREST="0")
    assert applied.stdout == wanted and re.search(rf"\b{2 * len(KEPT)} changed", applied.stderr)


OTHER_SIZE = """
import sys, numpy as np, pyopencl as cl
from layer import variant_app as app

queue = cl.CommandQueue(context := cl.create_some_context(interactive=False))
kernel, (out, given, _) = cl.Program(context, app.SOURCE).build().total, app.cases(context)["as tuned"]
for _ in range(6):
    try:
        kernel(queue, (app.N,), (int(sys.argv[1]),), out, given, np.int32(5), np.float32(2)).wait()
    except cl.Error as error:
        print(error.code)
"""


@pytest.mark.parametrize(("size", "errors"), [(1, 0), (24, 6)])
def test_another_size_of_the_programs_gets_the_variant_only_if_it_is_legal(cli, stored, tmp_path, size, errors):
    stored()
    command = "run", "--summary", "summary.json", "--", sys.executable, "-c", OTHER_SIZE, str(size)
    assert cli(*command, LWSTUNE_VARIANTS="now", PYTHONPATH=str(HERE.parent)).out == "-54\n" * errors
    assert bool(json.loads((tmp_path / "summary.json").read_text())["variants"]) == (not errors)


def test_a_plan_takes_no_text_that_is_not_the_programs(queue, store):
    tuning, _ = with_made_up_variant(queue, WORKLOAD, RECIPE, (16,))
    forged = stamp(app.SOURCE.replace("* 3", "* 4"), tuning.code)
    workload = Workload("total", forged, "total", (), WORKLOAD.global_size, WORKLOAD.memories, ARGS)
    store.merge(with_made_up_variant(queue, workload, RECIPE, (16,)))
    assert store.source(tuning.code) == Source(tuning.code, forged)
    assert [row.variant for row in plan.plan_rows(store)] == [None]


@pytest.mark.parametrize(
    "changes",
    [
        {"specialization": [["unroll", []]]},
        {"specialization": [["constants", [2]]]},  # with no padding, 16 does not divide the global size
        {"specialization": [["items", [1, 2]], ["padding", []]]},
        {"time_ns": 10**9},
        {"macros": [["A\n#include <x>", True, 1]]},
    ],
)
def test_a_damaged_variant_is_refused_on_import(queue, changes):
    tuning, _ = with_made_up_variant(queue, WORKLOAD, RECIPE, (16,))
    line = msgspec.to_builtins(tuning)
    assert msgspec.convert(line, type(tuning)) == tuning
    line["specialized"]["winner"] |= changes
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(line, type(tuning))


@pytest.fixture(scope="module")
def c_app(tmp_path_factory):
    program = tmp_path_factory.mktemp("variants") / "repeat"
    return compile_c(program, HERE / "repeat.c", "-Wl,--no-as-needed", "-lOpenCL")


def test_the_library_builds_in_the_background_and_keeps_the_binary(c_app, stored, store, tmp_path):
    stored()
    (row,) = plan.plan_rows(store)
    unbuildable = row._replace(variant=type(row.variant)("#error no\n", row.variant.disjoint))
    outputs = {}

    def changed(row, before, after, **settings):
        """The program launches, waits for its other threads to be as few as before, and launches again."""
        folder = tmp_path / str(len(os.listdir(tmp_path)))
        folder.mkdir()
        (folder / "plan").write_bytes(plan_file.encode([row]))
        environment = native.with_library(folder, {"LWSTUNE_PLAN": str(folder / "plan"), **settings})
        command = [c_app, app.SOURCE, str(before), str(after)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True, timeout=60)
        assert outputs.setdefault(before + after, done.stdout) == done.stdout
        return read_summary(folder).changed

    assert changed(row, 1, 7, LWSTUNE_VARIANTS="0") == 0
    assert changed(row, 1, 7) == 7
    assert changed(row, 1, 7) == 8
    (binary,) = variant_cache.folder().iterdir()
    binary.write_bytes(binary.read_bytes()[:-9] + b"truncated")
    assert changed(row, 1, 7) == 7
    assert changed(row, 1, 7, XDG_CACHE_HOME=str(binary)) == 7  # a file, where nothing can be kept
    assert changed(unbuildable, 1, 7) == 0


@pytest.fixture(scope="module")
def awkward_parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    program = compile_c(folder / "app", HERE / "awkward_app.c", "-pthread", "-Wl,--no-as-needed", "-lOpenCL")
    return program, compile_c(folder / "touchy.so", HERE / "touchy_driver.c", "-shared", "-fPIC")


@pytest.fixture
def run_awkward(awkward_parts, stored, store, tmp_path):
    """Gives the output and the number of changed launches."""
    program, driver = awkward_parts
    stored()
    (tmp_path / "plan").write_bytes(plan_file.encode(plan.plan_rows(store)))

    def run(way, **settings):
        folder = tmp_path / str(len(os.listdir(tmp_path)))
        folder.mkdir()
        settings |= {"OPENCL_LAYERS": f"{driver}:{native.LIBRARY}", "LWSTUNE_PLAN": str(tmp_path / "plan")}
        environment = os.environ | settings | {"LWSTUNE_JOURNAL": str(folder)}
        output = subprocess.check_output([program, app.SOURCE, way], env=environment, cwd=folder, timeout=60)
        return output, read_summary(folder).changed

    return run


@pytest.mark.parametrize("first_to_use_opencl", ["main", "worker"])
def test_a_program_may_end_during_a_build_that_another_thread_began(run_awkward, first_to_use_opencl):
    assert run_awkward(first_to_use_opencl)[1] == 2 * (first_to_use_opencl == "worker")  # which builds in its launch


def test_no_variant_runs_on_arguments_that_an_extension_has_replaced(run_awkward):
    setter = "clSetKernelArgMemPointerINTEL"
    assert run_awkward(setter, LWSTUNE_VARIANTS="now") == run_awkward(setter, LWSTUNE_VARIANTS="0")


def test_a_call_looks_its_launch_up_once(queue, db, stored, launch, monkeypatch):
    stored()
    kernel, recalled, recall = kernel_for(queue, db), [], SiteSizes.recall
    monkeypatch.setattr(SiteSizes, "recall", lambda *args: recalled.append(args) or recall(*args))
    launch(kernel, "other integer")
    assert len(recalled) == 1


ENDING = """
import atexit, sys, threading
import pyopencl as cl, lwstune
from layer import variant_app as app
from lwstune.opencl import site_variants

def remake(*args, plain=site_variants.remake):
    threading.main_thread().join()
    print("rewrites")
    return plain(*args)

def launch():
    kernel(queue, (app.N,), *app.cases(queue.context)["as tuned"], 2).wait()
    print(kernel.why_no_variant(queue, (app.N,), *app.cases(queue.context)["as tuned"], 2))

site_variants.remake = remake
site_variants.compile_context = lambda *_, **__: print("compiles")
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
kernel = lwstune.Kernel(queue.context, app.SOURCE, "total", specialize=True)
"""


@pytest.mark.parametrize(
    ("last_line", "said"),
    [("launch()", "its variant is being built\nrewrites\n"), ("atexit.register(launch)", "the program is ending\n")],
)
def test_a_program_that_is_ending_compiles_no_variant(stored, last_line, said):
    stored(plain_time_ns=10**10)
    command = [sys.executable, "-c", ENDING + last_line]
    assert subprocess.check_output(command, cwd=HERE.parent, text=True, timeout=60) == said


APPLIED = """
import contextlib, sys
import numpy as np, pyopencl as cl, lwstune
from layer import variant_app as app

lwstune.apply()
queue = cl.CommandQueue(context := cl.create_some_context(interactive=False))
kernel = cl.Kernel(program := cl.Program(context, sys.argv[1]).build(), "total")
(out, given, _), (other, _, _) = (app.cases(context)["as tuned"] for _ in range(2))
for line in ("kernel.set_args(out, given, np.int32(5), np.float32(2))", sys.argv[2]):
    with contextlib.suppress(cl.Error):
        exec(line)
    cl.enqueue_nd_range_kernel(queue, kernel, (app.N,), None)
print(app.digest(queue, out), app.digest(queue, other))
"""


@pytest.mark.parametrize(
    "line", ["kernel.set_arg(2, np.float32(5))", "kernel.set_args(other, given, np.int64(5), np.float32(2))"]
)
def test_apply_gives_a_variant_the_very_arguments_that_the_kernel_has(stored, line):
    source = app.SOURCE.replace("j < count", "j < (count & 7)")
    stored(replace(WORKLOAD, source=source))
    command = [sys.executable, "-c", APPLIED, source, line]
    plain, varied = (
        subprocess.run(command, env=os.environ | {"LWSTUNE_VARIANTS": way}, cwd=HERE.parent, capture_output=True)
        for way in ("0", "now")
    )
    assert varied.stdout == plain.stdout and b" 1 changed" in varied.stderr


def test_apply_launches_a_kernel_whose_program_is_gone(stored):
    """Intel's runtime refuses to name such a program. The other drivers keep it."""
    script = APPLIED.replace("program := ", "")
    subprocess.run([sys.executable, "-c", script, app.SOURCE, "pass"], cwd=HERE.parent, check=True)
