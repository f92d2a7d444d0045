"""A real scheduler and worker processes, all on loopback."""

import ipaddress
import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter

import numpy as np
import psutil
import pytest
from distributed import Client

from lwstune.tuning.all_devices import schedule
from lwstune.tuning.worker import PLUGIN
from support import board, write_suite

ENTRY = """
shapes = [{}]
global_size = ["n"]
args = [{{ file = "in.npy" }}]
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*args, until, **environment):
        command = [sys.executable, "-m", "lwstune", *map(str, args)]
        process = subprocess.Popen(
            command, cwd=tmp_path, env=os.environ | environment, stderr=subprocess.PIPE, text=True
        )
        started.append(process)
        process.line = next(line for line in process.stderr if until in line)
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()


def worker(start, address, threads, **environment):
    """PoCL reports its threads as compute units, which makes another kind of device."""
    limits = {"POCL_MAX_PTHREAD_COUNT": str(threads), "POCL_CPU_MAX_CU_COUNT": str(threads)}
    return start("worker", address, "--device", "Portable", until="Worker at", **limits, **environment)


def hold(address, worker, after):
    """Make a worker wait for good after that many steps, so that no run can end before the test interrupts it.

    A step is a task begun, or a build's results sent home.
    """

    def install(dask_worker):
        runner, steps = dask_worker.plugins[PLUGIN], threading.Semaphore(after)
        run = runner.run
        runner.run = lambda job, keep: steps.acquire() and run(job, lambda results: steps.acquire() and keep(results))

    with Client(address) as client:
        client.run(install, workers=[worker.line.split()[-1]])


def suite(tmp_path, count):
    np.save(tmp_path / "in.npy", np.ones(4096, np.float32))
    shapes = ", ".join(f"{{ n = {64 * n} }}" for n in range(1, count + 1))
    write_suite(tmp_path, "kernel void k(global float *x) { x[get_global_id(0)] += 1; }", ENTRY.format(shapes))


def test_a_killed_workers_task_runs_elsewhere_and_a_lost_kind_ends_the_run(start, store, tmp_path):
    suite(tmp_path, 16)
    scheduler = start("scheduler", "tcp://127.0.0.1:0", until="Scheduler at")
    address = scheduler.line.split()[-1]
    doomed, twin, other = (worker(start, address, threads) for threads in (1, 1, 2))
    for process in (scheduler, doomed, twin, other):
        sockets = [c for c in psutil.Process(process.pid).net_connections() if c.status == psutil.CONN_LISTEN]
        assert sockets and all(ipaddress.ip_address(socket.laddr.ip).is_loopback for socket in sockets)

    hold(address, doomed, after=0)
    tuner = start("tune", "k.toml", "--scheduler", address, until="[4]")
    with Client(address) as client:
        where = doomed.line.split()[-1]
        while not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.workers[where].processing)):
            assert tuner.poll() is None, "the run ended before the worker was given a task"
            time.sleep(0.02)
    doomed.kill()
    assert tuner.wait() == 0
    stored = Counter((tuning.config_id, tuning.compute_units) for tuning in store.tunings())
    assert stored == {(f"k_f32_{64 * n}", units): 1 for n in range(1, 17) for units in (1, 2)}

    hold(address, other, after=0)
    tuner = start("tune", "k.toml", "--scheduler", address, "--force", "--wait", 1, until="[1]")
    other.kill()
    assert "2 compute units" in tuner.stderr.read().split("are left:")[1]
    assert tuner.wait() == 3
    assert sum(tuning.compute_units == 1 for tuning in store.tunings()) == 32

    hold(address, twin, after=2)
    tuner = start("tune", "k.toml", "--scheduler", address, "--force", until="[2]")
    scheduler.kill()
    said = tuner.stderr.read()
    assert tuner.wait() == 3 and "the scheduler was lost" in said and "Traceback" not in said


def test_an_interrupted_search_of_parameters_keeps_what_a_worker_measured(start, cli, store, tmp_path):
    entry = f"""
        global_size = [64]
        local_size = ["WIDTH"]
        parameters = {{ WIDTH = [8], UNUSED = {list(range(12))} }}
        args = [{{ dtype = "f32", shape = [64] }}]
    """
    write_suite(tmp_path, "kernel void k(global float *x) { x[get_global_id(0)] += 1; }", entry)
    address = start("scheduler", "tcp://127.0.0.1:0", until="Scheduler at").line.split()[-1]
    first = worker(start, address, 1)
    hold(address, first, after=1 + 5)
    tuner = start("tune", "k.toml", "--scheduler", address, until="Tuning for")
    give_up = time.monotonic() + 120
    while len(kept := store.db.execute("SELECT candidate FROM unfinished").fetchall()) < 5:
        assert tuner.poll() is None and time.monotonic() < give_up, "five builds were not kept on the way"
        time.sleep(0.02)
    tuner.kill()
    first.kill()
    assert list(store.tunings()) == []

    worker(start, address, 1)
    cli("tune", "k.toml", "--scheduler", address)
    (tuning,) = store.tunings(full=True)
    first_samples = {json.loads(text)["samples"][0] for (text,) in kept}
    assert first_samples & {candidate.samples[0] for candidate in tuning.candidates}
    assert store.db.execute("SELECT * FROM unfinished").fetchall() == []


def test_tls_settings_pass_through(start, cli, tmp_path):
    suite(tmp_path, 1)
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -keyout key.pem -out cert.pem"
    subprocess.run(["openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True)
    tls = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": "cert.pem", "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True"}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        tls |= {f"DASK_DISTRIBUTED__COMM__TLS__{role}__{name.upper()}": f"{name}.pem" for name in ("key", "cert")}
    address = start("scheduler", "tls://127.0.0.1:0", until="Scheduler at", **tls).line.split()[-1]
    assert "no lwstune workers" in cli("tune", "k.toml", "--scheduler", address, "--wait", 1, status=3, **tls).err
    assert "tls://" in worker(start, address, 1, **tls).line
    assert cli("tune", "k.toml", "--scheduler", address, "--json", **tls).json[0]["status"] == "tuned"


def test_local_devices_run_together_only_on_separate_hardware():
    cpu, integrated = board("CPU"), board("integrated")
    card, twin, other = (
        board(name)._replace(hardware=f"pci {slot}") for slot, name in enumerate(["card", "card", "other"])
    )
    phases = schedule([cpu, integrated, card, twin, other])
    assert [sorted(sorted(lane) for lane in phase) for phase in phases] == [[[card], [other]], [[cpu, integrated]]]
