"""The slower tests of `--on`, over real ssh and through the STAND-IN for adb. `make test-boards` runs these."""

import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from math import inf, log2

import psutil
import pytest

from boards import ROOT, behind_adb, over_ssh
from lwstune.device import agent, binaries
from lwstune.device.agent import Agent
from lwstune.errors import CannotRun
from lwstune.measure.protocol import Trial
from lwstune.measure.runner import WorkloadRunner
from lwstune.measure.session import DeviceSession, devices_on
from lwstune.suite import load_suites
from lwstune.tuning import here, measuring
from lwstune.tuning.bridge import Bridge
from lwstune.tuning.jobs import Job, Options
from lwstune.workload.config import Config
from stand_in import compile_c
from support import made_up, tune, write_suite
from test_remote import ENTRY, SOURCE, workload

HANG = "while (get_local_size(0) == 4) x[0]++;"
FOUR = Trial("subject", Config((4,)))


def test_rows_land_under_the_devices_identity_and_not_under_this_machines_settings(phone, cli, store, tmp_path):
    phone.set(PYOPENCL_BUILD_OPTIONS="-DFAULT=")
    write_suite(tmp_path, SOURCE, ENTRY)
    here = {"PYOPENCL_BUILD_OPTIONS": "-DFAULT=@", "PYOPENCL_CTX": "nothing"}
    assert cli("tune", "k.toml", "--on", "adb:", "--json", **here).json[0]["status"] == "tuned"
    (row,) = store.tunings()
    assert row.driver.endswith("| -DFAULT=")
    (copy,) = phone.folder.glob("tmp/lwstune-agent-*/*")
    before = copy.stat()
    assert cli("check", "k.toml", "--on", phone.on, "--code-only", "--json").json[0]["verdict"] == "ok"
    assert copy.stat().st_ino == before.st_ino and copy.parent.stat().st_mode & 0o777 == 0o700


def test_identical_devices_split_a_suite(phone, cli, tmp_path, monkeypatch):
    other = behind_adb(tmp_path, monkeypatch, "other")
    write_suite(tmp_path, SOURCE.replace("FAULT", ""), "shapes = [{ n = 4 }, { n = 8 }]\n" + ENTRY.replace("8", '"n"'))
    done = cli("tune", "k.toml", "--on", phone.on, "--on", other.on, "--mode", "rapid", "--json").json
    assert sorted((row["config_id"], row["status"]) for row in done) == [("k_f32_4", "tuned"), ("k_f32_8", "tuned")]
    assert all(list(each.folder.glob("locks/*")) for each in (phone, other)) and other.is_left_clean()


def test_a_check_of_several_targets_tells_them_apart(phone, cli, tmp_path, monkeypatch):
    workload(tmp_path)
    targets = phone.on, behind_adb(tmp_path, monkeypatch, "other").on
    command = "check", "k.toml", "--baseline", "baseline.jsonl", "--on", targets[0], "--on", targets[1]
    assert len(cli(*command, "--update", "--mode", "rapid", "--json").json) == 1
    table = cli(*command, "--code-only", "--junit", "junit.xml", "--markdown", "summary.md").out
    for text in table, (tmp_path / "junit.xml").read_text(), (tmp_path / "summary.md").read_text().replace("\\", ""):
        assert re.findall(r"k_f32_8 at ([\w:]+)", text) == list(targets)
    assert [row["on"] for row in cli(*command, "--code-only", "--json").json] == list(targets)


def test_an_android_device_gets_an_agent_from_the_ndk(phone, tmp_path, monkeypatch):
    """The NDK is a stand-in too: this machine's compiler, under the NDK's path."""
    phone.set(PATH=phone.tool("getprop", "echo arm64-v8a"))
    for name, value in {"ANDROID_NDK_HOME": tmp_path, "ANDROID_NDK_ROOT": "", "ANDROID_HOME": "", "HOME": "/-"}.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(CannotRun, match=r"Android NDK.*sdkmanager"):
        Agent(phone.on)
    (tools := tmp_path / "toolchains/llvm/prebuilt/linux-x86_64/bin").mkdir(parents=True)
    (tools / "clang").write_text('#!/bin/sh\n[ "$1" = --target=aarch64-linux-android24 ] && shift && exec cc "$@" -O0')
    (tools / "clang").chmod(0o755)
    assert devices_on(phone.on, None)[0].on == phone.on
    binaries._built.cache_clear()


def test_a_size_that_crashes_or_hangs_there_costs_only_itself(there, store, tmp_path):
    with there() as session:
        faults = HANG + "if (get_local_size(0) == 1) x[(size_t)1 << 44] = 1;"
        (outcome,) = tune(session, store, [workload(tmp_path, faults)], timeout=1.5)
    assert {config.local_size: failure.status for config, failure in outcome.rejected if config.local_size} == {
        (4,): "timeout",
        (1,): "crashed",
    }


@pytest.mark.parametrize(
    ("mishap", "words"),
    [
        ("unplug", "the link was lost, and the device does not answer"),
        ("cut", "adb:phone: the link was lost. What was finished is stored"),
        ("restart", "the device has restarted"),
        ("freeze", "the device said nothing for"),
        ("stop", r"something on the device stopped the agent \(Terminated\)"),
        ("fill", "the disk that holds .* is full"),
    ],
)
def test_a_mishap_is_named_and_blames_no_size(phone, there, scripted_driver, tmp_path, monkeypatch, mishap, words):
    (phone.folder / "boot_id").write_text("first")
    phone.set(LD_PRELOAD=scripted_driver, SCRIPT_MACHINE=phone.folder)
    monkeypatch.setattr(agent, "SILENCE_S", 1.2 if mishap == "freeze" else 30)
    subject = workload(tmp_path, HANG)
    with there() as session:
        runner = WorkloadRunner(session, subject)
        watchdog, worker = sorted(phone.processes(), key=lambda process: len(process.parents()))
        link = watchdog.parent()
        (phone.folder / {"restart": "boot_id", "fill": "full"}.get(mishap, "other")).write_text("second")
        {
            "unplug": (phone.folder / "state").unlink,
            "freeze": link.suspend,
            "stop": worker.terminate,
            "fill": worker.kill,
        }.get(mishap, link.kill)()
        with pytest.raises(CannotRun, match=words):
            runner.time([FOUR])
    assert not runner.failures


def test_an_agent_whose_host_falls_silent_ends_by_itself():
    command = [binaries.agent_for(""), "serve", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as alone:
        assert alone.wait(20) == 0


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL, "unplug"])
def test_a_program_there_ends_with_the_command_or_the_link(phone, ending):
    command = [sys.executable, "-m", "lwstune", "run", "--on", phone.on, "--", "sh", "-c", "echo up; sleep 99; echo no"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, start_new_session=True) as run:
        assert run.stdout.readline() == "up\n"
        if ending == "unplug":
            (phone.folder / "state").unlink()
        else:
            (os.killpg if ending == signal.SIGINT else os.kill)(run.pid, ending)  # as a terminal sends it
        out, err = run.communicate(timeout=30)
    assert (run.returncode, out) == (3 if ending == "unplug" else -ending, "")
    assert ("the link was lost" in err) == (ending == "unplug")


def test_what_a_program_writes_after_the_link_is_lost_does_not_stay_there(phone):
    """The library makes the folders that it writes to, and what it records is the program's data."""
    script = 'echo up; while :; do mkdir -p "$LWSTUNE_JOURNAL"; true >"$LWSTUNE_JOURNAL/data"; done 2>/dev/null'
    command = [sys.executable, "-m", "lwstune", "run", "--no-learn", "--on", phone.on, "--", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as run:
        assert run.stdout.readline() == "up\n"
        links = sorted(psutil.Process(run.pid).children(), key=psutil.Process.create_time)
        links[0].kill()
        assert run.wait(30) == 3
    assert phone.is_left_clean()


def test_the_agent_leaves_alone_a_folder_that_it_did_not_make(tmp_path):
    (tmp_path / "mine").touch()
    assert subprocess.run([binaries.agent_for(""), "run", tmp_path]).returncode == 127
    assert os.listdir(tmp_path) == ["mine"]


@pytest.mark.parametrize("stands_in", [False, True])
def test_a_program_there_is_recorded_and_served(phone, cli, store, session, tmp_path, stands_in):
    (source := tmp_path / "app.c").write_text((ROOT / "examples/plain_app.c").read_text().replace("1024", "64"))
    app = compile_c(phone.folder / "app", source, "-lOpenCL")
    if stands_in:
        phone.set(LWSTUNE_OPENCL=subprocess.check_output(["cc", "-print-file-name=libOpenCL.so"], text=True).strip())
    wanted = cli("record", "-o", "rec", "--on", phone.on, "--", app).out
    (blur,) = (each for each in load_suites([str(tmp_path / "rec")]) if each.kernel == "blur")
    store.merge(made_up(blur, session.device, (32, 2), group_blind=True))
    served = cli("run", "--no-learn", "--on", phone.on, "--", app)
    assert served.out == wanted == subprocess.check_output([app], text=True) and "40 of 41 launches" in served.err


def test_a_link_that_is_cut_at_any_moment_costs_no_row_and_leaves_no_process(store, tmp_path, monkeypatch):
    board, generator = over_ssh(tmp_path, monkeypatch), random.Random()
    shapes = ", ".join(f"{{ n = {8 * n} }}" for n in range(1, 9))
    workloads = write_suite(tmp_path, SOURCE.replace("FAULT", ""), f"shapes = [{shapes}]\n" + ENTRY.replace("8", '"n"'))
    finished = set()

    def tune_there(**options):
        with DeviceSession(on=board.on) as session:
            for outcome in here.tune(session, session.devices()[0], store, workloads, Options(**options), print):
                assert (outcome.status, outcome.rejected) in (("tuned", ()), ("cached", ()))
                finished.add(outcome.workload.config_id)
                yield outcome.status

    def cut():
        for process in psutil.Process().children():
            with suppress(psutil.Error):
                if f"{board.folder}/" in " ".join(process.cmdline()):
                    process.kill()

    began, cuts = time.monotonic(), 0
    assert next(tune_there()) == "tuned"
    span = time.monotonic() - began
    while cuts < 50:
        knife = threading.Timer(generator.uniform(0, span), cut)
        knife.start()
        try:
            list(
                tune_there(force=cuts >= 25 or len(finished) == len(workloads))
            )  # a row that is measured again is the one that could be withdrawn
        except CannotRun as error:
            assert re.search("link|copied", str(error))
            cuts += 1
        knife.cancel()
        knife.join()
        assert board.is_left_clean()
        rows = list(store.tunings(full=True))
        assert {row.config_id for row in store.tunings(served=True)} == finished
        assert not any(row.rejected or row.kept_because or row.size_sensitive for row in rows)
    done = len(finished)
    assert list(tune_there()) == ["cached"] * done + ["tuned"] * (len(workloads) - done)


def test_ssh_checks_the_host_key(tmp_path, monkeypatch):
    board = over_ssh(tmp_path, monkeypatch)
    Agent(board.on).close()
    (board.folder / "known_hosts").write_text(f"* {(board.folder / 'user_key.pub').read_text()}")
    with pytest.raises(CannotRun, match="Host key verification failed"):
        Agent(board.on)


def test_what_ssh_is_told_to_set_up_for_a_login_is_left_out(cli, tmp_path, monkeypatch):
    board = over_ssh(tmp_path, monkeypatch)
    with tempfile.TemporaryDirectory() as short:  # as a socket's path must be
        login = f"RemoteCommand tmux|RequestTTY force|LocalForward {short}/in {short}/out|ExitOnForwardFailure yes"
        (tmp_path / "config").write_text(f"{login}|PermitLocalCommand yes|LocalCommand echo hello".replace("|", "\n"))
        board.tool("ssh", f'exec {os.environ["LWSTUNE_SSH"]} -F {tmp_path}/config "$@"')
        monkeypatch.setenv("LWSTUNE_SSH", str(board.folder / "bin" / "ssh"))
        assert cli("run", "--no-learn", "--on", board.on, "--", "echo", "there").out == "there\n"
        assert not os.listdir(short)


def test_a_dask_worker_drives_a_board(phone, cli, store, tmp_path):
    workload(tmp_path)
    with ExitStack() as stack:

        def start(*words):
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", "lwstune", *words], stderr=subprocess.PIPE, text=True)
            )
            stack.callback(process.kill)
            return next(line for line in process.stderr if " at " in line).split()[-1]

        address = start("scheduler", "tcp://127.0.0.1:0")
        start("worker", address, "--on", phone.on)
        assert cli("tune", "k.toml", "--scheduler", address, "--json").json[0]["status"] == "tuned"
    assert list(phone.folder.glob("locks/*"))


GRID = "kernel void k(global int *x) { x[get_global_id(1) * 64 + get_global_id(0)] = get_global_id(0); }"
GRID_ENTRY = 'global_size = [64, 64]\nargs = [{ dtype = "s32", shape = [4096] }]'


def over_best(size):
    """As in scripted_driver.c. Of 49 sizes only one is within 3% of the best."""
    return 1 + 0.04 * ((log2(size[0]) - 4) ** 2 + (log2(size[1]) - 2) ** 2)


def test_a_device_that_slows_by_30_percent_over_the_search_still_gets_its_best_size(
    phone, there, scripted_driver, tmp_path
):
    (grid,) = write_suite(tmp_path, GRID, GRID_ENTRY)
    phone.set(OPENCL_LAYERS=scripted_driver, SCRIPT_SLOWING=400, SCRIPT_COOLING="inf")
    results = []
    for _ in range(20):
        with there() as session:
            session.cooling = 0.0, None  # it never recovers, so waiting would only slow the test
            results.append(measuring.measure(session, session.device, Job(grid, Options())))
    slowing = [max(each.samples + each.final_samples) / min(each.samples) for r in results for each in r.candidates[:1]]
    print([f"{over_best(result.local_size):.2f}" for result in results], f"slowing {min(slowing):.2f}")
    assert min(slowing) > 1.25 and sum(over_best(result.local_size) < 1.03 for result in results) >= 19


@pytest.mark.parametrize(("rise", "waits"), [(20_000, True), (0, False)])
def test_a_device_that_is_slow_and_hot_is_given_time_to_cool(phone, there, scripted_driver, tmp_path, rise, waits):
    (grid,) = write_suite(tmp_path, GRID, GRID_ENTRY)
    (phone.folder / "temp").write_text("40000\n")
    settings = {"OPENCL_LAYERS": scripted_driver, "LD_PRELOAD": scripted_driver, "SCRIPT_MACHINE": phone.folder}
    phone.set(**settings, SCRIPT_SLOWING=100, SCRIPT_COOLING=0.45)
    with there() as session:
        runner = WorkloadRunner(session, grid)
        bridge, best = Bridge(runner, inf), [Config((16, 4))]
        (phone.folder / "temp").write_text(f"{40000 + rise}\n")
        time.sleep(0.5)
        cool = min(bridge.time(best * 3, inf))
        runner.time([runner.default] * 100)
        assert (min(bridge.time(best * 3, inf)) < 1.1 * cool) == waits
