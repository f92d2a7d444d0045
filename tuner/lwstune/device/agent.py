"""Talking to one agent. Commands queue up, and all cross in one round trip when an answer is needed."""

import math
import re
import signal
import threading
import time
from collections.abc import Mapping
from typing import Literal, NoReturn, Self

from lwstune.device import targets, wire
from lwstune.device.link import POLL_S, Closed
from lwstune.device.statuses import status_name
from lwstune.device.wire import NO_TRIAL, Fact, Op
from lwstune.errors import CannotRun
from lwstune.textfile import decode, one_line

SETUP_TIMEOUT_S = 600.0  # for a build or a copy, as in watchdog.c
SILENCE_S = 30.0  # after which a link is lost. A busy agent speaks once a second
_LONGEST_TEXT = 1 << 16
_SKIPPED = -9001
_CHATTER = re.compile(r"generated\.|PLEASE submit a bug report")  # of a driver's compiler, which tells no cause
_FROM_OUTSIDE = signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGPIPE, signal.SIGTERM


class ChildLost(Exception):
    """The agent's worker died or was killed. `trial` is the index of the trial it was running, or NO_TRIAL."""

    def __init__(self, cause: Literal["crashed", "timeout"], detail: str, trial: int = NO_TRIAL) -> None:
        super().__init__(detail)
        self.cause = cause
        self.trial = trial


class DriverError(ChildLost):
    """Where nobody expects it, the context may be lost, and so the agent is given up."""

    def __init__(self, op: int, status: int, trial: int = NO_TRIAL, was_asked: bool = False) -> None:
        self.name = status_name(status)
        self.was_asked = was_asked  # it is the answer to one command, and the others of its message ran
        what = Op(op).name.lower() if op < len(Op) else "a command"
        super().__init__("crashed", f"the driver failed: {self.name}, at {what}", trial)


class Answer:
    """To one command. Asking anything of it sends what is queued, and waits."""

    def __init__(self, agent: "Agent", op: int, least: int, most: int) -> None:
        self._agent, self._op, self._least, self.most = agent, op, least, most
        self.given: tuple[int, bytes] | None = None

    @property
    def status(self) -> int:
        if self.given is None:
            self._agent.flush()
        return self.given[0] if self.given else _SKIPPED

    @property
    def was_skipped(self) -> bool:
        return self.status == _SKIPPED

    def data(self) -> bytes:
        if status := self.status:
            raise DriverError(self._op, status, was_asked=True)
        assert self.given is not None
        if len(self.given[1]) < self._least:
            raise ChildLost("crashed", "the process gave an answer that makes no sense")
        return self.given[1]

    def number(self) -> int:
        return int.from_bytes(self.data()[:8], "little")

    def text(self) -> str:
        return decode(self.data().partition(b"\0")[0])


class Agent:
    """`on` is a TARGET, or empty for this machine. With a `folder`, it makes one there that lasts as long as it does.
    `settings` are added to its environment.

    Each wait raises ChildLost for what a kernel may have done, and CannotRun for what none has, such as a lost link.
    """

    def __init__(self, on: str = "", folder: str = "", settings: Mapping[str, str] | None = None) -> None:
        self.on = on
        self.timeout = SETUP_TIMEOUT_S  # for each launch
        self.deadline = math.inf  # a wait past this time.monotonic() raises TimeoutError
        self.link_seconds = 0.0  # spent waiting while the device did nothing
        self._queued: list[bytes] = []
        self._wanted: list[Answer] = []
        self._in_flight: list[Answer] | None = None
        self._replies = bytearray()
        self._most_trials = 0
        self._sending, self._closed = threading.Lock(), threading.Event()
        self._was_killed, self._heard = False, 0.0
        self._link, self.place = targets.start(on, folder, settings or {})
        self._boot = self.fact(Fact.BOOT)
        if on:
            for name, value in (settings or {}).items():
                self.do(Op.SETTING, data=f"{name}\0{value}\0".encode())
            threading.Thread(target=self._keep_lease, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def do(self, op: int, *words: int, data: bytes = b"") -> None:
        """If it fails, the next wait raises DriverError."""
        self._queued.append(wire.command(op, False, words, data))

    def ask(self, op: int, *words: int, data: bytes = b"", least: int = 0, most: int = _LONGEST_TEXT) -> Answer:
        self._queued.append(wire.command(op, True, words, data))
        self._wanted.append(Answer(self, op, least, most))
        return self._wanted[-1]

    def fact(self, fact: int, name: str = "") -> Answer:
        return self.ask(Op.MACHINE, fact, data=name.encode() + b"\0")

    def expect_trial(self, index: int) -> None:
        """No other is blamed, whatever the device says."""
        self._most_trials = max(self._most_trials, index + 1)

    def post(self) -> None:
        """Sends what is queued, and lets the caller work meanwhile."""
        self._receive()
        if self._queued:
            unsent, self._in_flight = memoryview(wire.message(self._queued, self.timeout)), self._wanted
            self._queued, self._wanted = [], []
            self._heard = began = time.monotonic()
            with self._sending:
                while unsent:
                    unsent = unsent[self._pump(unsent) :]
            self.link_seconds += time.monotonic() - began

    def flush(self) -> None:
        self.post()
        self._receive()
        self._most_trials = 0

    def kill(self) -> None:
        """From any thread. A wait under way then raises ChildLost."""
        self._was_killed = True
        self._link.kill()

    def close(self) -> None:
        self._closed.set()
        self._link.close()

    def refuse_full_disk(self, folder: str) -> None:
        """What failed while a driver could not write says nothing of the kernel."""
        if folder:
            where = f"{self.on}: " * bool(self.on)
            raise CannotRun(f"{where}the disk that holds {one_line(folder)} is full; make room, and run this again")

    def _keep_lease(self) -> None:
        while not self._closed.wait(targets.LEASE_S / 6):
            with self._sending:
                self._link.nudge(wire.STILL_HERE)

    def _receive(self) -> None:
        if (wanted := self._in_flight) is None:
            return
        self._heard = began = time.monotonic()
        longest = [answer.most for answer in wanted]
        try:
            while (reply := wire.take_reply(self._replies, longest)) is None:
                self._pump(memoryview(b""))
        except wire.Garbled:  # a kernel may have written over it
            raise ChildLost("crashed", "the process gave a reply that makes no sense") from None
        self._in_flight = None
        self.link_seconds += max(time.monotonic() - began - reply.busy_ns / 1e9, 0)
        for answer, given in zip(wanted, reply.answers, strict=False):
            answer.given = given
        for answer in wanted[len(reply.answers) :]:
            answer.given = _SKIPPED, b""
        if reply.status:
            raise DriverError(reply.op, reply.status, self._blamed(reply.trial))

    def _blamed(self, trial: int) -> int:
        return trial if 0 <= trial < self._most_trials else NO_TRIAL

    def _pump(self, unsent: memoryview) -> int:
        if self._closed.is_set():
            raise ChildLost("crashed", "the process has ended")
        try:
            sent, got = self._link.pump(unsent)
            death = wire.take_frames(self._link.received, self._replies)
        except Closed:
            self._lost("")
        except wire.Garbled:
            self._lost("it carried something that the agent did not send")
        if death:
            self._died(death)
        now = time.monotonic()
        self._heard = now if sent or got else self._heard
        if now > self.deadline:
            raise TimeoutError
        if unsent and len(self._replies) > 0:  # no reply is due yet, and they must not pile up
            self._lost("the agent replied out of turn")
        # A last look, in case it was we who stood still.
        if self.on and now - self._heard > SILENCE_S and not self._link.pump(memoryview(b""), 50 * POLL_S)[1]:
            self._lost(f"the device said nothing for {SILENCE_S:g} s", is_silent=True)
        return sent

    def _died(self, death: wire.Death) -> NoReturn:
        trial = self._blamed(death.trial)
        self.refuse_full_disk(decode(death.full_folder))
        if death.timed_out:
            limit = SETUP_TIMEOUT_S if trial == NO_TRIAL else self.timeout
            raise ChildLost("timeout", f"did not finish within {limit:g} s", trial)
        name = signal.strsignal(death.signal) if 0 < death.signal < signal.NSIG else "of an unknown signal"
        if self.on and death.signal in _FROM_OUTSIDE:
            raise CannotRun(
                f"{self.on}: something on the device stopped the agent ({name}), as a shutdown or a lack of memory "
                "does. What was finished is stored; run the same command to go on"
            )
        lines = [line for line in decode(death.last_words).splitlines() if not _CHATTER.search(line)]
        ending = f"the process died ({name})" if death.signal else "the driver failed"
        raise ChildLost("crashed", ": ".join([ending, *map(one_line, lines[-1:])]), trial)

    def _lost(self, why: str, is_silent: bool = False) -> NoReturn:
        self._closed.set()
        if is_silent:
            self._link.kill()
        why = "; ".join(filter(None, [why, self._link.close()]))
        if self._was_killed or not self.on:
            raise ChildLost("crashed", ": ".join(filter(None, ["the process was stopped", why])))
        boot = self._boot.given and self._boot.given[1]
        raise CannotRun(
            f"{self.on}: {_what_happened(self.on, boot) if boot and not is_silent else 'the link was lost'}"
            f"{f' ({why})' * bool(why)}. What was finished is stored; run the same command to go on"
        )


def _what_happened(on: str, boot: bytes) -> str:
    try:
        with Agent(on) as again:
            return "the link was lost" if again.fact(Fact.BOOT).data() == boot else "the device has restarted"
    except (CannotRun, ChildLost):
        return "the link was lost, and the device does not answer; it may be restarting"
