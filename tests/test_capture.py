import json
import signal
import subprocess
import sys
import tomllib

import numpy as np
import pytest

from lwstune.capture import summary
from lwstune.suite import load_suites
from lwstune.workload.arguments import Buffer
from lwstune.workload.device import identify
from records import reported
from support import made_up

START = """
import sys, numpy as np, pyopencl as cl, pyopencl.array as cla
context = cl.Context([cl.get_platforms()[{0}].get_devices()[{1}]])
queue = cl.CommandQueue(context)
"""
EVERYTHING = '''
program = cl.Program(context, """
    #include "gain.h"
    kernel void tick(global float *x, global float *y, float dt, int step, int n) {
        y[get_global_id(0)] = x[get_global_id(0)] + dt * GAIN; }
    kernel void halves(global float *a, global float *b, float2 v, local float *t, global float *unused) {
        b[get_global_id(0)] = a[get_global_id(0)] * v.x + v.y; }
    kernel void flat(read_only image2d_t in, sampler_t s, write_only image2d_t out) {
        int2 at = (int2)(get_global_id(0), get_global_id(1)); write_imagef(out, at, read_imagef(in, s, at) + 1); }
    kernel void deep(read_only image3d_t in, sampler_t s, global float *out) {
        out[get_global_id(0)] = read_imagef(in, s, (int4)(get_global_id(0), 1, 2, 0)).x; }
""").build("-I inc -D UNUSED=1")
x = cla.to_device(queue, np.arange(4096, dtype=np.float32))
tick = program.tick
tick.set_scalar_arg_dtypes([None, None, np.float32, np.int32, np.int32])
for step in range(50):
    tick(queue, (4096,), None, x.data, x.data, 0.25 * step, step, 4096)
halves, pair = program.halves, [x.data.get_sub_region(start, 8192) for start in (0, 8192)]
halves.set_args(*pair, np.float32([1, 1]), cl.LocalMemory(64), None)
halves.set_arg(2, cl.cltypes.make_float2(2, 1))
cl.enqueue_nd_range_kernel(queue, halves, [2048], None)
sampler = cl.Sampler(context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
picture = cl.image_from_array(context, np.arange(512, dtype=np.float32).reshape(8, 16, 4), 4)
out = cl.create_image(context, cl.mem_flags.WRITE_ONLY, picture.format, shape=(16, 8))
program.flat(queue, (16, 8), None, picture, sampler, out)
volume = cl.image_from_array(context, np.arange(96, dtype=np.float32).reshape(3, 4, 8))
program.deep(queue, (8,), None, volume, sampler, x.data)
print(sys.argv[1:], cla.sum(x[4:] * x[:-4]).get())
sys.exit(5)
'''
PROBE = """
source = "kernel void k(global int *out, int n) { if (!get_global_id(0)) out[0] = get_local_size(0); }"
k, out = cl.Program(context, source).build().k, cla.zeros(queue, 1, np.int32)
def show(event):
    print(out.get()[0], end=" ")
show(k(queue, (210,), None, out.data, np.int32(1)))
k.set_args(out.data, np.int32(1))
show(cl.enqueue_nd_range_kernel(queue, k, (210,), None))
show(k(queue, (210,), (5,), out.data, np.int32(1)))
k(queue, (210,), None, out.data, np.int32(1 + len(sys.argv[1:])))
"""


@pytest.fixture
def app(tmp_path, session):
    def write(body, first_line=""):
        (tmp_path / "app.py").write_text(first_line + START.format(*session.device.address) + body)
        return sys.executable, "app.py"

    return write


def test_every_kind_of_launch_is_recorded_tuned_and_hit(cli, app, tmp_path, monkeypatch):
    # pyopencl's cache would answer with a build of another folder's gain.h.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc" / "gain.h").write_text("#define GAIN 2")
    command = *app(EVERYTHING), "--db", "two words"
    plain = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    recorded = cli("record", "-o", "rec", "--override", "hal*", "--", *command, status=5)
    assert recorded.out == plain.stdout != "" and "skipped" not in recorded.err

    workloads = {workload.kernel: workload for workload in load_suites([str(tmp_path / "rec")])}
    assert {"tick", "halves", "flat", "deep", "multiply"} <= set(workloads)
    tick = workloads["tick"]
    assert tick.args[0] == tick.args[1] and tick.launch.scalars == ((4, 4096),) and "#define GAIN 2" in tick.source
    np.testing.assert_array_equal(np.load(tick.memories[0].file), np.arange(4096))
    assert workloads["halves"].args[:2] == (Buffer(0, 8192, 0), Buffer(0, 8192, 8192))
    text = (tmp_path / "rec" / "suite.toml").read_text()
    shares = [float(line.split("%")[0][2:]) for line in text.splitlines() if "% of device time" in line]
    assert shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(100, abs=1)
    assert {path.suffix for path in (tmp_path / "rec").rglob("*.*")} == {".toml", ".cl", ".npy"}

    statuses = [row["status"] for row in cli("tune", "rec", "--mode", "rapid", "--json").json]
    # pyopencl's own kernels choose their sizes, and its sum takes two launches where groups are small.
    assert statuses.count("tuned") == 4 and set(statuses) == {"tuned", "skipped"}
    ran = cli("run", "--no-learn", "--", *command, status=5)
    assert ran.out == plain.stdout and "lwstune: 53 of" in ran.err
    assert all("chose its own" in line for line in ran.err.splitlines() if "missed" in line)
    (tmp_path / "inc" / "gain.h").write_text("#define GAIN 3")
    assert "50 missed in tick: code differs" in cli("run", "--no-learn", "--", *command, status=5).err
    assert "may hold your edits" in cli("record", "-o", "rec", "--", *command, status=2).err


def test_a_kernel_that_is_not_blind_keeps_its_own_size_and_gets_only_divisors(cli, app, store, queue, tmp_path):
    command = app(PROBE)
    cli("record", "-o", "rec", "--", sys.executable, "-m", "app")
    workload, own = sorted(
        (w for w in load_suites([str(tmp_path / "rec")]) if w.kernel == "k"), key=lambda w: w.default_size or ()
    )
    store.merge(made_up(own, identify(queue.device), (3,), group_blind=False))
    store.merge(made_up(workload, identify(queue.device), (7,)))
    alone = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert cli("run", "--no-learn", "--", *command).out == alone != "7 7 5 "
    store.merge(made_up(workload, identify(queue.device), (7,), day=2, override=True))
    store.merge(made_up(workload, identify(queue.device), (64,), day=2, guarded=True, override=True))
    ran = cli("run", "--no-learn", "--", *command, "another loop bound")
    assert ran.out == "7 7 5 " and "1 missed in k: launch differs: tuned with other values" in ran.err
    one_line = subprocess.run(
        app(PROBE, "import lwstune; lwstune.apply()"), cwd=tmp_path, capture_output=True, text=True
    )
    assert one_line.stdout == "7 7 5 " and "lwstune: 3 of" in one_line.stderr

    store.merge(made_up(own, identify(queue.device), (3,), day=3, group_blind=False, override=True))
    both_ways = cli(
        "run", "--no-learn", "--summary", "summary.json", "--", *app(PROBE, "import lwstune; lwstune.apply()")
    )
    assert both_ways.out == "7 7 3 " and both_ways.err.count("launches hit") == 1
    assert json.loads((tmp_path / "summary.json").read_text()) == {
        "launches": 4,
        "changed": 4,
        "kept": 0,
        "missed": 0,
        "trials": 0,
        "learned": 0,
        "variants": 0,
    }


def test_a_typical_launch_is_kept_from_a_worker_that_is_killed(cli, app, tmp_path):
    body = """
source = "kernel void k(global const int *on, global int *y, int step) { y[get_global_id(0)] = on[get_global_id(0)]; }"
k, y = cl.Program(context, source).build().k, cl.Buffer(context, cl.mem_flags.READ_WRITE, 1024)
for step in range(5):
    on = cla.to_device(queue, np.arange(256, dtype=np.int32) * min(step, 1))
    k(queue, (256,), None, on.data, y, np.int32(step))
queue.finish()
os.kill(os.getpid(), 9)
"""
    python, script = app(body, "import os")
    twice = "sh", "-c", '"$0" "$1"; "$0" "$1"; true', python, script
    assert "10 launches as 1 workloads" in cli("record", "-o", "rec", "--", *twice).err
    (workload,) = load_suites([str(tmp_path / "rec")])
    np.testing.assert_array_equal(np.load(workload.memories[0].file), np.arange(256))
    assert sorted([workload.args[2].value, *workload.args[2].other_values]) == [0, 1, 2, 3, 4]
    assert workload.share == 1 and "0 of 10 launches hit" in cli("run", "--no-learn", "--", *twice).err


def test_what_cannot_be_captured_is_skipped_with_its_reason(cli, app, queue, tmp_path):
    body = """
program = cl.Program(context, "kernel void k(global int *x) { x[get_global_id(0)] = 1; }").build()
k, gate = program.k, cl.UserEvent(context)
for size in (2**20, 64):
    k(queue, (64,), None, cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * size), wait_for=[gate])
gate.set_status(0)
if queue.device.svm_capabilities:
    shared = cl.csvm_empty(context, 1, np.int32)  # unlike a buffer, it is not held by the launch
    k(queue, (1,), None, cl.SVM(shared))
queue.finish()
"""
    ran = cli("record", "-o", "rec", "--max-size", 1, "--", *app(body))
    assert "size cap of 1 MiB" in ran.err and ("shared virtual memory" in ran.err) == bool(
        queue.device.svm_capabilities
    )
    assert len(tomllib.loads((tmp_path / "rec" / "suite.toml").read_text())["workload"]) == 1


@pytest.mark.parametrize("subcommand", [["run"], ["record", "-o", "rec"]])
def test_the_program_keeps_its_signal_and_its_own_sitecustomize(cli, tmp_path, subcommand):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("import sys\nsys.marker = 'mine'")
    program = "import os, sys; print(sys.marker, 'pyopencl' in sys.modules, flush=True); os.kill(os.getpid(), 15)"
    path = ":".join([str(tmp_path / "site"), *sys.path])
    assert (
        cli(*subcommand, "--", sys.executable, "-c", program, status=-signal.SIGTERM, PYTHONPATH=path).out
        == "mine False\n"
    )
    assert "no such program" in cli(*subcommand, "--", "no-such-python", status=2).err


UNEQUAL = '''
program = cl.Program(context, """
    kernel void light(global float *x) { x[get_global_id(0)] = 1; }
    kernel void heavy(global float *x) {
        float v = x[get_global_id(0)];
        for (int i = 0; i < 300; i++) v = sin(v) + get_local_id(0);
        x[get_global_id(0)] = v; }
""").build()
x = cla.to_device(queue, np.ones(1 << 14, np.float32))
for _ in range(3):
    program.light(queue, (64,), None, x.data)
    program.heavy(queue, x.shape, (8,), x.data)
queue.finish()
'''


def test_the_report_keeps_each_program_and_why_its_launches_were_skipped(cli, app, tmp_path):
    """On rusticl, whose events all read alike, the shares must come from a replay."""
    cli("record", "-o", "rec", "--", *app(UNEQUAL))
    assert load_suites([str(tmp_path / "rec")])[0].kernel == "heavy"
    suite = tmp_path / "rec" / "suite.toml"
    suite.with_name("other.toml").write_text(suite.read_text().replace("app.py", "other.py"))
    for name in ("suite", "other"):
        cli("tune", f"rec/{name}.toml", "--mode", "rapid")
    programs = reported(cli, tmp_path)["programs"]
    assert sorted(program["name"].split()[-1] for program in programs) == ["app.py", "other.py"]
    for (story,) in (program["stories"] for program in programs):
        heavy = story["left"]["lines"][0]
        assert heavy["kernel"] == "heavy" and heavy["reason"].startswith("it is not group-blind: calls get_local_id")
        assert float(heavy["percent"].strip(">%")) > 50 and (len(story["rows"]), story["launches"]) == (1, 6)


def test_every_outcome_of_the_c_library_has_words(request):
    header = (request.config.rootpath / "tuner" / "layer" / "tracking" / "counts.h").read_text()
    names = header[header.index("CHANGED,") : header.index("} Outcome;")].split()
    assert names == [f"{outcome.name}," for outcome in summary.Outcome]
    assert [*summary._MISSES] == [*summary.Outcome][2:]


def test_scalars_that_vary_are_kept_as_whole_launches_from_all_through_the_run(cli, app, tmp_path):
    body = """
source = "kernel void k(global float *x, float dt, int step, int mode, int n) { x[0] = dt * step + mode + n; }"
program, x = cl.Program(context, source).build(), cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
k = program.k
for step in range(1000):
    k(queue, (1,), None, x, np.float32(step / 7), np.int32(step), np.int32({1: 1, 777: 2}.get(step, 0)), np.int32(9))
queue.finish()
"""
    cli("record", "-o", "rec", "--", *app(body))
    (workload,) = load_suites([str(tmp_path / "rec")])
    _, dt, step, mode, n = workload.args
    assert not dt.varies and not n.varies and len(step.other_values) == 16
    kept = dict([(step.value, mode.value), *zip(step.other_values, mode.other_values, strict=True)])
    assert {step: mode for step, mode in kept.items() if mode} == {1: 1, 777: 2}
    assert max(kept) > 930 and any(100 < step < 700 for step in kept)


def test_an_own_size_that_the_driver_refuses_is_not_mended(cli, app, store, queue, tmp_path):
    body = """
program = cl.Program(context, "kernel void k(global int *x) { x[get_global_id(0)] = 1; }").build()
k, x = program.k, cl.Buffer(context, cl.mem_flags.READ_WRITE, 4096)
for launch in sys.argv[1:]:
    try:
        print(k(queue, *[(int(extent),) for extent in launch.split("/")], x).wait())
    except cl.Error as error:
        print(error.code)
"""
    command = app(body)
    cli("record", "-o", "rec", "--", *command, "256/2")
    (workload,) = load_suites([str(tmp_path / "rec")])
    store.merge(made_up(workload, identify(queue.device), (32,), group_blind=True))
    launches = "512/2", "512/99999", "512/99999"
    wanted = subprocess.check_output([*command, *launches], cwd=tmp_path, text=True)
    ran = cli("run", "--no-learn", "--summary", "summary.json", "--", *command, *launches)
    assert ran.out == wanted and wanted.count("-") == 2
    assert json.loads((tmp_path / "summary.json").read_text())["changed"] == 1
