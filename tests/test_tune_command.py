import signal
import subprocess
import sys
import time

import psutil
import pytest

from lwstune import InputError, Tunings
from lwstune.measure.devices import choose
from lwstune.measure.lock import exclusive
from lwstune.suite import load_suites
from support import write_suite

ONE = "--op", "pixelwise_mul", "--shape", "3,8"


def start(*args, cwd):
    return subprocess.Popen(
        [sys.executable, "-m", "lwstune", *args],
        cwd=cwd,
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
    )


def read_until(process, text):
    for line in process.stderr:
        if text in line:
            return
    raise AssertionError(f"it ended without saying {text!r}")


def test_smoke_is_tuned_once_and_then_served(cli, queue):
    tuned = cli("tune", "smoke", "--json").json
    assert [row["config_id"] for row in tuned] == [workload.config_id for workload in load_suites(["smoke"])]
    assert all(row["status"] == "tuned" and row["candidates"] > 3 and row["time_ns"] > 0 for row in tuned)
    assert tuned[1]["candidates"] > 8  # the smallest leave few work-items, and so few sizes, once they are split
    assert cli("tune", "smoke", "--json").json == [row | {"status": "cached", "candidates": 0} for row in tuned]
    for row in tuned:
        hit = Tunings().lookup(queue.device, row["config_id"])
        assert (hit.status, hit.local_size and list(hit.local_size), list(hit.global_size)) == (
            "exact",
            row["local_size"],
            row["global_size"],
        )
    assert cli("lookup", tuned[0]["config_id"], "--json").json[0]["time_ns"] == tuned[0]["time_ns"]
    assert len(cli("list", "--json", "--device", "0").json) == len(tuned)
    table = cli("tune", "smoke").out
    assert "GB/s" in table and all(row["config_id"] in table for row in tuned)
    faster = sum(row["time_ns"] < row["default_time_ns"] for row in tuned)
    assert (f"{faster} of {len(tuned)} got a faster size" in table) == (faster > 0)
    assert (f"Nothing beat today's size in {len(tuned) - faster} of" in table) == (faster < len(tuned))


def test_a_thorough_result_outlives_a_quick_one(cli):
    (thorough,) = cli("tune", *ONE, "--mode", "exhaustive", "--json").json
    assert cli("tune", *ONE, "--mode", "rapid", "--json").json[0]["status"] == "cached"
    (forced,) = cli("tune", *ONE, "--mode", "rapid", "--force", "--json").json
    assert "more thorough" in forced["note"] and forced["candidates"] > 0
    assert [(row["mode"], row["tuned_at"]) for row in cli("list", "--json").json] == [
        ("exhaustive", thorough["tuned_at"])
    ]


def test_bad_input_is_refused_before_any_database_exists(cli, tmp_path, db):
    (tmp_path / "empty.toml").write_text("# nothing\n")
    write_suite(tmp_path, "", 'global_size = [4]\nargs = [{ dtype = "f64", shape = [1000000, 1000000] }]')
    assert "no workloads" in cli("tune", "smoke", "empty.toml", status=2).err
    assert "nothing to tune" in cli("tune", status=2).err
    assert "k.toml: workload 1 (k_f64_4): shape" in cli("tune", "smoke", "k.toml", status=2).err
    assert "m0" in cli("tune", "--op", "gemm_reshape_lhs", "--shape", "8x8", "--set", "m0=1", status=2).err
    assert "no such device" in cli("tune", "smoke", "--device", "Voodoo", status=2).err
    assert str(db) in cli("lookup", "anything", status=1).out
    assert str(db) in cli("list", status=2).err
    assert not db.exists()


def test_with_no_device_it_says_what_to_install(cli, scripted_driver):
    hidden = {"OPENCL_LAYERS": scripted_driver, "SCRIPT_NO_DEVICES": "1"}
    assert "pocl-opencl-icd" in cli("tune", "smoke", status=3, **hidden).err


def test_choosing_a_device(monkeypatch):
    from support import board

    cpu, gpu = board("Cortex 1")._replace(type=2), board("Mali-G710")._replace(address=(1, 0))
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    assert [choose([cpu, gpu], wanted) for wanted in (None, "0", "cortex", "710")] == [gpu, cpu, cpu, gpu]
    with pytest.raises(InputError, match="several"):
        choose([cpu, gpu], "arm")
    monkeypatch.setenv("PYOPENCL_CTX", "0:0")
    assert choose([cpu, gpu], None) == cpu


def test_a_second_tuner_waits_and_says_why(session, store, tmp_path):
    with exclusive(session.device, print):
        second = start("tune", *ONE, cwd=tmp_path)
        read_until(second, "Waiting for another lwstune process")
        assert not list(store.tunings())
    second.communicate()
    assert second.returncode == 0 and len(list(store.tunings())) == 1


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_keeps_what_it_finished_and_leaves_no_child(cli, tmp_path, interruption):
    source = "kernel void k(volatile global int *x, int stall) { while (stall) x[0]++; x[get_global_id(0)] = 1; }"
    entry = """
        shapes = [{}]
        global_size = ["n"]
        args = [{{ dtype = "s32", shape = ["n"] }}, {{ dtype = "s32", value = "stall", varies = true }}]
    """

    def suite(stall):
        write_suite(
            tmp_path, source, entry.format(", ".join(f"{{ n = {n}, stall = {int(n == stall)} }}" for n in range(1, 11)))
        )

    suite(stall=7)
    tuner = start("tune", "k.toml", cwd=tmp_path)
    read_until(tuner, "[6/10]")
    time.sleep(0.3)
    children = psutil.Process(tuner.pid).children(recursive=True)
    tuner.send_signal(interruption)
    assert "Traceback" not in tuner.communicate()[1]
    _, alive = psutil.wait_procs(children, timeout=5)
    assert children and all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
    suite(stall=None)
    assert [row["status"] for row in cli("tune", "k.toml", "--json").json] == ["cached"] * 6 + ["tuned"] * 4


def test_broken_workloads_fail_alone(cli, tmp_path):
    entry = 'global_size = [8]\nargs = [{ dtype = "f32", shape = [8] }]'
    write_suite(tmp_path, "kernel void syntax(global float *x) { x[0] = undeclared_name; }", entry, "syntax")
    write_suite(
        tmp_path,
        "kernel void huge(global float *x) { x[0] = 1; }",
        entry.replace("[8]\n", "[65536]\nlocal_size = [65536]\n", 1),
        "huge",
    )
    ran = cli("tune", "syntax.toml", "huge.toml", *ONE, "--json", status=1)
    assert [row["status"] for row in ran.json] == ["failed", "failed", "tuned"]
    assert "undeclared_name" in ran.err and "refused" in ran.json[1]["note"]
    assert len(cli("list", "--json").json) == 1


def test_every_local_device(cli):
    kinds = {(device["model"], device["compute_units"]) for device in cli("devices", "--json", "--probe").json}
    assert [row["status"] for row in cli("tune", *ONE, "--device", "all", "--json").json] == ["tuned"] * len(kinds)


def test_launches_that_share_a_config_id_have_the_same_distinct_names_in_every_listing(cli, tmp_path):
    (tmp_path / "k.cl").write_text("kernel void k(global int *x, int n) { x[get_global_id(0)] = n; }")
    (tmp_path / "s.toml").write_text(
        '[[workload]]\nsource = "k.cl"\nkernel = "k"\nglobal_size = ["w"]\n'
        'args = [{ dtype = "s32", shape = [8] }, { dtype = "s32", value = "n" }]\n'
        "shapes = [{ w = 4, n = 1 }, { w = 4, n = 2 }, { w = 8, n = 1 }]"
    )
    names = [each["name"] for each in cli("tune", "s.toml", "--mode", "rapid", "--json").json]
    assert len(set(names)) == 3 and [name.partition(" #")[0] for name in names] == ["k_s32_4", "k_s32_4", names[2]]
    cli("report")
    listings = [cli(*words).out for words in (["list"], ["show", "k_s32_4"], ["check", "s.toml", "--code-only"])]
    for text in *listings, (tmp_path / "lwstune-report.html").read_text():
        assert names[0] in text and names[1] in text
