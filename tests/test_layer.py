"""Programs of every kind under the C library, on a real device."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

from lwstune import Kernel
from lwstune.capture import native
from lwstune.suite import load_suites
from lwstune.workload.arguments import Null
from lwstune.workload.device import identify
from records import made_up
from stand_in import HERE, compile_c
from test_loading import SYSTEM_LOADER

EXAMPLE = Path(__file__).parent.parent / "examples" / "plain_app.c"


@pytest.fixture(autouse=True)
def on_the_tested_device(session, monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "{}:{}".format(*session.device.address))


@pytest.fixture(scope="module")
def c_program(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("example") / "plain_app", EXAMPLE, "-Wl,--no-as-needed", "-lOpenCL")


def recorded(folder):
    return {workload.kernel: workload for workload in load_suites([str(folder / "rec")])}


def output_of(command, folder, **settings):
    return subprocess.run(command, cwd=folder, env=os.environ | settings, capture_output=True, text=True, check=True)


def test_a_c_program_is_optimized_in_one_step(cli, c_program, tmp_path):
    wanted = output_of([c_program], tmp_path).stdout
    optimized = cli("optimize", "--mode", "rapid", "--", c_program)
    assert optimized.out == wanted and optimized.err.endswith(f"lwstune run -- {c_program}\n")
    assert "could gain from --specialize: blur\n" in optimized.err
    assert "41 launches as 2 workloads, 100% of the device time" in optimized.err
    ran = cli("run", "--no-learn", "--summary", "summary.json", "--", c_program)
    assert ran.out == wanted and "1 missed in reverse_blocks: the program chose its own" in ran.err
    totals = json.loads((tmp_path / "summary.json").read_text())
    assert (totals["launches"], totals["changed"] + totals["kept"], totals["missed"]) == (41, 40, 1)


def test_each_door_serves_once_and_beside_the_users_layer(cli, c_program, store, queue, tmp_path, monkeypatch):
    monkeypatch.setenv("LWSTUNE_OPENCL", str(SYSTEM_LOADER))  # opens the second door too
    cli("record", "-o", "rec", "--", "env", "-u", "OPENCL_LAYERS", c_program)  # as with a loader that has no layers
    store.merge(made_up(recorded(tmp_path)["blur"], identify(queue.device), (32, 2), group_blind=True))
    theirs = str(compile_c(tmp_path / "theirs.so", HERE / "user_layer.c", "-shared", "-fPIC"))
    for shut in ([], ["-u", "LD_LIBRARY_PATH"], ["-u", "OPENCL_LAYERS"]):
        ran = cli("run", "--no-learn", "--", "env", *shut, c_program, OPENCL_LAYERS=theirs)
        assert "40 of 41 launches hit" in ran.err and "40 changed" in ran.err
        assert ran.err.count("user layer saw 1\n") == (0 if "OPENCL_LAYERS" in shut else 40)
    assert "0 of 41 launches hit" in cli("run", "--no-learn", "--keep-own-sizes", "--", c_program).err

    monkeypatch.delenv("LWSTUNE_OPENCL")
    cli("export", "-o", "app.plan")
    ours, drop_in = cli("layer").out.strip(), cli("layer", "--drop-in").out.strip()
    for door in ({"OPENCL_LAYERS": f"{theirs}:{ours}"}, {"OPENCL_LAYERS": theirs, "LD_LIBRARY_PATH": drop_in}):
        shipped = output_of([c_program], tmp_path, LWSTUNE_PLAN="app.plan", **door)
        assert shipped.stdout == ran.out and shipped.stderr.count("user layer saw 32\n") == 40


def test_recording_takes_every_kind_of_argument_and_does_not_show(cli, store, queue, tmp_path):
    command = sys.executable, HERE / "every_argument.py"
    wanted = output_of(command, tmp_path).stdout
    # The library refuses the times of a queue without profiling, as the standard asks. rusticl itself gives them.
    assert cli("record", "-o", "rec", "--", *command).out == wanted.replace("True", "False")
    workloads = recorded(tmp_path)
    for name in ("hidden", "shared", "picture"):
        np.testing.assert_array_equal(np.load(workloads[name].memories[0].file).ravel(), np.arange(1, 257))
    assert workloads["shared"].global_offset == (64,) and workloads["settings"].args[3] == Null()
    assert workloads["settings"].launch.scalars == ((1, (9, 0, 0, 0, 1, *[None] * 7)), (2, 0))
    for workload in workloads.values():
        store.merge(made_up(workload, identify(queue.device), (8,), override=True))
    ran = cli("run", "--no-learn", "--", *command)
    assert ran.out == wanted and "6 of 6 launches hit" in ran.err


def test_cached_linked_and_oddly_encoded_programs_hit_on_every_run(cli, store, queue, tmp_path, monkeypatch):
    monkeypatch.setenv("POCL_CACHE_DIR", os.environ.get("POCL_CACHE_DIR", str(native.user_cache() / "pocl/kcache")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    command = sys.executable, HERE / "every_program.py"
    output_of(command, tmp_path)  # its cache is now warm, and lwstune has not seen the source

    assert "1 launches came from binaries" in cli("record", "-o", "rec", "--override", "*", "--", *command).err
    tuned = cli("tune", "rec", "--mode", "rapid", "--json").json
    assert [(row["status"], row["group_blind"]) for row in tuned] == [("tuned", False)] * 3
    assert "3 of 3 launches hit" in cli("run", "--no-learn", "--", *command).err

    shutil.rmtree(tmp_path / "rec")
    assert "binaries" not in cli("record", "--rebuild", "-o", "rec", "--", *command).err
    for workload in recorded(tmp_path).values():
        store.merge(made_up(workload, identify(queue.device), (7,), group_blind=False, override=True, effort=1000))
    assert cli("run", "--no-learn", "--", *command).out == "7 7 7 "


def test_a_program_that_launched_nothing_is_told_from_one_that_was_not_seen(cli):
    idle = sys.executable, "-c", "import ctypes; ctypes.CDLL('libOpenCL.so').clGetPlatformIDs(0, None, None)"
    assert "used OpenCL, but launched no kernel" in cli("record", "-o", "rec", "--", *idle).err
    assert "not seen to use OpenCL" in cli("run", "--no-learn", "--", "true").err
    assert "not seen to use OpenCL" in cli("optimize", "--", "true", status=3).err


def test_what_kernel_tuned_hits_from_a_slim_read_only_database(cli, queue, tmp_path):
    (tmp_path / "gain.h").write_text("#pragma once\n#define GAIN 2\n")
    source = '#include "gain.h"\nkernel void k(global int *x, int n) { x[get_global_id(0)] = GAIN * n; }'
    hidden = cl.Buffer(queue.context, cl.mem_flags.HOST_NO_ACCESS, 1024)
    kernel = Kernel(queue.context, source, "k", f"-I {tmp_path} -D UNUSED=1")
    assert kernel.tune(queue, (256,), hidden, 5, mode="rapid").status == "exact"
    cli("export", "--slim", "-o", "slim.jsonl")
    cli("import", "slim.jsonl", "--db", "slim.db")
    (tmp_path / "slim.db").chmod(0o444)
    program = f"""
import numpy as np, pyopencl as cl
queue = cl.CommandQueue(context := cl.create_some_context(False))
k = cl.Program(queue.context, {source!r}).build("-DUNUSED=1 -I.").k
k(queue, (256,), None, cl.Buffer(queue.context, 0, 1024), np.int32(5)).wait()
"""
    assert "1 of 1 launches hit" in cli("run", "--no-learn", "--db", "slim.db", "--", sys.executable, "-c", program).err
