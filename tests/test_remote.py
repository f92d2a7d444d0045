"""`--on`, through a STAND-IN for the adb command (tests/agent/adb_stand_in.py). check_boards.py has real ssh."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from boards import behind_adb
from lwstune.device import agent, targets
from lwstune.device.agent import Agent
from lwstune.device.wire import Fact
from lwstune.errors import CannotRun, InputError
from support import tune, write_suite

SOURCE = "kernel void k(volatile global float *x) { FAULT x[get_global_id(0)] = get_global_id(0); }"
ENTRY = 'global_size = [8]\nlocal_size = [2]\nargs = [{ dtype = "f32", shape = [8] }]\n'


def workload(folder, fault=""):
    return write_suite(folder, SOURCE.replace("FAULT", fault), ENTRY)[0]


@pytest.mark.parametrize(
    ("states", "on", "words"),
    [
        ([], "adb:", "no devices/emulators found.*turn on USB debugging"),
        (["device", "device"], "adb:", "more than one device.*adb:SERIAL"),
        (["device"], "adb:$(other)", r"device '\$\(other\)' not found"),
        (["unauthorized"], "adb:0", "unauthorized.*allow USB debugging"),
        (["offline"], "adb:", "offline.*adb reconnect"),
        (["android6"], "adb:", "Android 7"),
    ],
)
def test_what_adb_refuses_is_passed_on_with_a_cure(tmp_path, monkeypatch, states, on, words):
    os.remove(behind_adb(tmp_path, monkeypatch, "unplugged").folder / "state")
    for serial, state in enumerate(states):
        behind_adb(tmp_path, monkeypatch, str(serial), state)
    with pytest.raises(CannotRun, match=words):
        Agent(on)


@pytest.mark.parametrize("on", ["board", "ssh:", "usb:1", "ssh:-oProxyCommand=x", "adb:a\nb"])
def test_a_bad_target_starts_nothing(on):
    with pytest.raises(InputError, match="--on"):
        targets.check_target(on)


def test_a_program_runs_on_one_target(cli):
    assert "takes one target" in cli("run", "--on", "adb:a", "--on", "adb:b", "--", "true", status=2).err


def test_a_missing_command_is_named(monkeypatch):
    monkeypatch.setenv("LWSTUNE_SSH", "no-such-ssh -p 2")
    with pytest.raises(CannotRun, match="no `no-such-ssh` command"):
        Agent("ssh:board")


def test_chatter_a_damaged_copy_and_a_planted_link_do_no_harm(phone, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (planted := tmp_path / "home" / ".cache").mkdir(parents=True)
    (planted / f"lwstune-agent-{os.getuid()}").symlink_to(tmp_path / "elsewhere")
    phone.set(HOME=planted.parent)
    with (phone.folder / "environment").open("a") as start_up:
        start_up.write("printf 'Welcome\\n\\377no line end'\n")
    for _ in range(2):
        with Agent(phone.on) as started:
            assert int(started.fact(Fact.CORES).text()) > 0
        Path(started.place.folder, started.place.name).write_bytes(b"cut short")
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_workload_takes_few_round_trips_and_its_data_cross_once(there, store, tmp_path, monkeypatch):
    sent, message = [], agent.wire.message
    source = SOURCE.replace("FAULT", "barrier(CLK_GLOBAL_MEM_FENCE);")  # so that it gets the thorough check
    workloads = write_suite(tmp_path, source, ENTRY.replace("8", "65536"))
    with there() as session:
        monkeypatch.setattr(agent.wire, "message", lambda *given: sent.append(message(*given)) or sent[-1])
        tune(session, store, workloads)
        first, sent[:] = list(map(len, sent)), []
        tune(session, store, workloads, force=True)
    assert len(first) < 80 and max(first) > 250_000 > 3 * max(map(len, sent))


def test_a_full_disk_stops_the_copy_and_leaves_no_part_of_it(phone):
    phone.set(PATH=phone.tool("cat", 'head -c 100; echo "cat: write error: No space left on device" >&2; exit 1'))
    with pytest.raises(CannotRun, match=r"could not be copied.*disk is full"):
        Agent(phone.on)
    assert not list(phone.folder.glob("tmp/*/*"))


def test_a_program_there_keeps_its_words_its_streams_and_its_status(phone, cli):
    words = ["it's", "$HOME `id`", "a\nb", "", "*", os.fsdecode(b"\xff")]
    script = 'cat; printf "%s|" "$@"; echo aside >&2; exit 7'
    command = [sys.executable, "-m", "lwstune", "run", "--on", phone.on, "--", "sh", "-c", script, "sh", *words]
    done = subprocess.run(command, input=bytes(range(256)), capture_output=True)
    assert (done.returncode, done.stdout) == (7, bytes(range(256)) + os.fsencode("|".join([*words, ""])))
    assert done.stderr.startswith(b"aside\n")
    assert "cannot be started on adb:phone" in cli("run", "--on", phone.on, "--", "absent", status=2).err
