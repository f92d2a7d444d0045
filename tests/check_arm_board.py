"""The Arm library and agent on a real Arm driver, under qemu. `make test-boards` runs these, and downloads one."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from boards import over_ssh
from lwstune.capture import drop_in
from lwstune.capture.launches import read_launches
from lwstune.suite import load_suites
from records import made_up
from stand_in import HERE, LAYER, compile_c

ROOT = Path(__file__).parent.parent
BOARD = "sh", ROOT / "scripts" / "arm-board.sh"


class Files(NamedTuple):
    library: Path
    witness: Path  # a layer that prints the local size of each launch
    app: Path
    app_here: Path  # the same program, for this machine


def on_board(*command, **settings):
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    done = subprocess.run([*BOARD, *command], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("board")
    library, witness, app, source = (folder / name for name in ("liblwstune.so", "witness.so", "app", "app.c"))
    # The example, at a size that an emulator can bear.
    source.write_text((ROOT / "examples" / "plain_app.c").read_text().replace("N = 1024", "N = 64"))
    subprocess.run(["make", "-s", "-C", LAYER, "CC=aarch64-linux-gnu-gcc", f"OUT={library}"], check=True)
    compile_c(witness, HERE / "user_layer.c", "-shared", "-fPIC", compiler="aarch64-linux-gnu-gcc")
    on_board("cc", "-O2", source, "-lOpenCL", "-o", app)
    return Files(library, witness, app, compile_c(folder / "app_here", source, "-lOpenCL"))


def test_a_plan_made_here_is_served_there_through_each_door(files, cli, store, tmp_path):
    wanted = cli("record", "-o", "rec", "--", files.app_here).out
    (blur,) = (workload for workload in load_suites([str(tmp_path / "rec")]) if workload.kernel == "blur")
    (journal := tmp_path / "journal").mkdir()
    assert (
        on_board(files.app, OPENCL_LAYERS=files.library, LWSTUNE_JOURNAL=journal, LWSTUNE_RECORD=10**6).stdout == wanted
    )
    recorded = read_launches(journal, 10**6).recorded
    assert sorted(launch.count for launch in recorded) == [1, 40]

    store.merge(made_up(blur, recorded[0].devices[0], (32, 2), group_blind=True))
    cli("export", "-o", "app.plan")
    loader = re.search(r"libOpenCL\.so\.1 => (\S+)", on_board("-E", "LD_TRACE_LOADED_OBJECTS=1", files.app).stdout)[1]
    folder = drop_in.write_folder(tmp_path, files.library, {"libOpenCL.so.1": Path(loader)})
    as_layer = {"OPENCL_LAYERS": f"{files.witness}:{files.library}"}
    for door in (as_layer, {"OPENCL_LAYERS": files.witness, "LD_LIBRARY_PATH": folder}):
        served = on_board(files.app, LWSTUNE_PLAN=tmp_path / "app.plan", **door)
        assert served.stdout == wanted
        assert served.stderr == "user layer saw 32\n" * 40 + "user layer saw 16\n"


def test_with_a_plan_for_any_device_it_learns_there_and_the_result_comes_home(files, cli, tmp_path):
    cli("optimize", "--mode", "rapid", "--", files.app_here)
    cli("export", "--format", "plan", "--device", "any", "-o", "any.plan")
    shipped = {"LWSTUNE_PLAN": tmp_path / "any.plan", "LWSTUNE_LEARN": tmp_path / "learned"}
    # An emulated compile takes seconds, so all sizes share one.
    shipped |= {"OPENCL_LAYERS": f"{files.witness}:{files.library}", "POCL_WORK_GROUP_SPECIALIZATION": 0}
    first = on_board(files.app, "600", LWSTUNE_ALLOWANCE_MS=600000, **shipped)
    assert first.stdout == subprocess.check_output([files.app_here, "600"], text=True)
    assert cli("import", "--json", "learned").json[0]["added"] == 1
    (row,) = (row for row in cli("list", "--json").json if row["mode"] == "live")
    assert on_board(files.app, **shipped).stderr.startswith(f"user layer saw {row['local_size'][0]}\n" * 10)


SUITE = """
[[workload]]
op = "pixelwise_mul"
dtype = "f32"
shape = [2, 13, 27]

[[workload]]
op = "gemm_reshape_lhs"
dtype = "f32"
shape = [9, 64]

[[workload]]
op = "winograd_output"
dtype = "f32"
shape = [1, 8, 8, 4]

[[workload]]
source = "k.cl"
kernel = "k"
global_size = [64]
args = [{ dtype = "f32", shape = [64] }, { dtype = "f32", shape = [64] }]
"""
OWN = "kernel void k(global const float *a, global float *b) { b[get_global_id(0)] = a[63 - get_global_id(0)]; }"


@pytest.fixture
def over_real_ssh(tmp_path, monkeypatch):
    """Without binfmt_misc a shell cannot start an Arm program, so the board's `sh` hands what it execs to qemu."""
    board = over_ssh(tmp_path, monkeypatch)
    board.tool("uname", "echo Linux aarch64")
    path = board.tool("sh", f"""exec bash -c 'exec() {{ builtin exec /bin/sh {BOARD[1]} "$@"; }}; eval "$0"' "$2" """)
    home = os.environ.get("LWSTUNE_ARM_BOARD", ROOT / "build" / "arm-board")
    # An emulated compile takes seconds, so all sizes share one.
    board.set(PATH=path, LWSTUNE_ARM_BOARD=home, POCL_CACHE_DIR=f"{home}/pocl-cache", POCL_WORK_GROUP_SPECIALIZATION=0)
    yield board
    assert board.is_left_clean()


def test_the_arm_agent_tunes_and_checks_over_ssh(over_real_ssh, cli, store, tmp_path):
    (tmp_path / "k.cl").write_text(OWN)
    (tmp_path / "suite.toml").write_text(SUITE)
    there = "suite.toml", "--on", over_real_ssh.on, "--timeout", 120, "--json"
    assert [row["status"] for row in cli("tune", *there, "--mode", "rapid").json] == ["tuned"] * 4
    assert all("aarch64" in row.driver and len(row.candidates) > 1 for row in store.tunings(full=True))
    assert [row["verdict"] for row in cli("check", *there, "--code-only").json] == ["ok"] * 4
    assert "gemm_reshape_lhs_matrix" in cli("export", "--format", "acl").out


def test_run_learns_over_ssh(over_real_ssh, files, cli):
    over_real_ssh.tool("app", f'LWSTUNE_ALLOWANCE_MS=600000 exec /bin/sh {BOARD[1]} {files.app} "$@"')
    first = cli("run", "--on", over_real_ssh.on, "--", "app", "1500")
    assert first.out == subprocess.check_output([files.app_here, "1500"], text=True)
    (row,) = cli("list", "--json").json
    assert row["mode"] == "live" and "aarch64" in row["driver"]
