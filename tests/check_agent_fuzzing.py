"""Both ends of the link, fed with mutations of a real conversation. `make test-boards` runs these."""

import random
import re
import subprocess
from collections import Counter
from contextlib import suppress

import pytest

from boards import ROOT
from lwstune.device import folder, targets, wire
from lwstune.device.link import Closed, Link
from lwstune.errors import LwstuneError
from lwstune.measure.protocol import Trial
from lwstune.measure.runner import SamplesVoid, WorkloadRunner
from lwstune.measure.session import ChildLost, DeviceSession
from lwstune.workload.config import Config
from stand_in import compile_c
from support import write_suite

SOURCE = """kernel void k(
    read_only image2d_t in, sampler_t s, constant float *c, global float *x, local float *t, float f) {
    x[get_global_id(0)] = read_imagef(in, s, (int2)(get_global_id(0), 0)).x * f + *c; }"""
ENTRY = """global_size = [8]
args = [{ image = "rgba", dtype = "f32", shape = [2, 8, 4] }, { sampler = "nearest" }, { dtype = "f32", shape = [4] },
    { dtype = "f32", shape = [8] }, { local = 16 }, { dtype = "f32", value = 2 }]"""


def converse(workload):
    with DeviceSession() as session:
        for device in session.devices()[:1]:
            str(device.id)
            session.use(device)
            runner, trial = WorkloadRunner(session, workload), Trial("subject", Config((2,)))
            return runner.time([runner.default, trial] * 2), runner.verify(trial), session.temperature()
    return None


@pytest.fixture
def conversation(tmp_path, monkeypatch):
    """The workload, the host's commands, and the frames that came back for each message."""
    (workload,) = write_suite(tmp_path, SOURCE, ENTRY)
    commands, frames, message, take_frames = [], [], wire.message, wire.take_frames
    with monkeypatch.context() as patch:
        patch.setattr(wire, "message", lambda sent, limit: commands.extend(sent) or message(sent, limit))

        def listen(stream, replies):
            before = len(replies)
            death = take_frames(stream, replies)
            frames.extend([bytes(replies[before:])] * (len(replies) > before))
            return death

        patch.setattr(wire, "take_frames", listen)
        assert converse(workload)[1] is None
    return workload, commands, [bytes(4) + len(body).to_bytes(4, "little") + body for body in frames]


def test_the_agents_reader_under_sanitizers(conversation, tmp_path):
    agent = ROOT / "tuner" / "agent"
    sources = [path for path in agent.glob("*.c") if path.stem not in ("main", "program", "watchdog")]
    sources += [agent / word for word in (agent / "flags.txt").read_text().split() if word.endswith(".c")]
    renamed = [f"-D{name}=fuzzed_{name}" for name in ("clock_gettime", "flock", "setenv")]
    flags = "-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all", *renamed
    fuzzer = compile_c(tmp_path / "fuzz", ROOT / "tests/agent/fuzz_messages.c", *sources, *flags, compiler="clang")
    # As if every answer were wanted, so that no failure ends a message; and with less data.
    commands = [
        each[:1] + b"\1" + each[2:] for each in conversation[1] if len(each) < 4096 and each[0] != wire.Op.QUERY
    ]
    others = [wire.command(op, True, (0, 4, 1), b"a/b\0text\0") for op in wire.Op]
    queries = [wire.command(wire.Op.QUERY, True, (subject, 1 + subject // 4, 0x1166), b"") for subject in wire.Subject]
    (tmp_path / "corpus").mkdir()
    for name, seed in enumerate([commands, commands[:40] + queries, others]):
        (tmp_path / "corpus" / str(name)).write_bytes(wire.message(seed, 1)[4:])
    command = [fuzzer, "-max_total_time=15", "-max_len=20000", "-timeout=20", "-print_final_stats=1", "corpus"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-4000:]
    assert int(re.findall(r"cov: (\d+)", done.stderr)[-1]) > 400
    print(re.findall(r"cov: \d+|number_of_executed_units: \d+", done.stderr)[-2:])


class Playback(Link):
    def __init__(self, frames):
        self.received, self._frames = bytearray(), frames

    def pump(self, unsent, seconds=0):
        if unsent:
            return len(unsent), 0
        if not self._frames:
            raise Closed
        self.received += self._frames.pop(0)
        return 0, 1

    def close(self):
        return ""


def mutated(data, generator):
    at = generator.randrange(len(data)) // 4 * 4 if generator.random() < 0.7 else generator.randrange(len(data))
    new = generator.choice([b"\0" * 4, b"\xff" * 4, b"\xff" * 8, b"\1", b"\2", b"\0\0\0\x80", generator.randbytes(3)])
    return data[:at] + (new + data[at + len(new) :] if generator.random() < 0.95 else b"")


def test_the_hosts_reader_ends_in_a_result_or_in_one_of_its_own_errors(conversation, monkeypatch):
    workload, _, frames = conversation
    generator, endings, left = random.Random(0), Counter(), []
    monkeypatch.setattr(targets, "start", lambda *_: (Playback(left), targets.Place("")))
    death = b"\2\0\0\0\x12\0\0\0" + bytes(4) + b"\x0b\0\0\0" + bytes(4) + b"\0words"
    for _ in range(1500):
        left[:] = frames
        for at in generator.choices(range(len(frames)), k=generator.randint(1, 3)):
            left[at] = mutated((death if generator.random() < 0.05 else left[at]) or b"0", generator)
        endings["tried"] += 1
        with suppress(LwstuneError, ChildLost, SamplesVoid):
            endings["whole"] += converse(workload) is not None
    assert 50 < endings["whole"] < endings["tried"]


def test_no_name_in_a_listing_leads_out_of_its_folder():
    generator, pieces = random.Random(0), [b"1 2 ", b"a", b"/", b"..", b".", b"\0", b"\n", b"\\", b"\xff", b"-"]
    listings = [b"1 2 " + b"".join(generator.choices(pieces, k=6)) for _ in range(50_000)]
    names = {name for listing in listings for name in folder.read_listing(listing)}
    assert len(names) > 100 and all(part[:1] not in "./-" for name in names for part in name.split("/"))
