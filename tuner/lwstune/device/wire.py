"""The bytes that pass between the host and the agent. All numbers are little-endian.

The host sends messages: a length, the milliseconds that a launch may take, and commands. A command is an Op, whether
its answer is wanted, up to 12 words, and some bytes. The agent runs a whole message, and gives one reply: an Ending,
and a status and bytes for each wanted answer. Replies travel in the watchdog's frames, between its own.
"""

import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

GREETING = b"lwstune-agent 1"
STILL_HERE = bytes(4)  # an empty message, which gets no reply
NO_TRIAL = -1  # building or copying, which the deadline for a launch does not cover

_LENGTH, _PAIR = struct.Struct("<I"), struct.Struct("<II")
_COMMANDS = [struct.Struct(f"<BBHI{count}Q") for count in range(13)]
_ENDING, _ANSWER, _DEATH = struct.Struct("<QiiII"), struct.Struct("<iI"), struct.Struct("<iii")
_WALLS, _TIMING = struct.Struct("<QQ"), struct.Struct("<qqq")
_REPLY, _HEARTBEAT, _ENDED = range(3)
_LONGEST_FRAME = 1 << 20
_LONGEST_NS = 10**15

# Each with its words, and after the semicolon its bytes. Objects have numbers that the host chooses.
Op = IntEnum(
    "Op",
    [
        "MACHINE",  # Fact; a setting's name
        "LOCK",  # ; the lock's name
        "DEVICES",  # ; the libOpenCL to try first
        "OPEN",  # platform, device, only to build
        "QUERY",  # Subject, device or object, OpenCL's name for the property, argument
        "RELEASE",  # object
        "BUILD",  # program, from a binary, in the background; options, a zero, and the code
        "KERNEL",  # kernel, program; its name
        "ARGUMENT",  # kernel, index, object, bytes of local memory; a scalar
        "BUFFER",  # buffer, size, between fences
        "SUB_BUFFER",  # buffer, the whole one, offset, size
        "IMAGE",  # image, flags, order, type, width, height, depth
        "SAMPLER",  # sampler, normalized, addressing, filter
        "KEEP",  # object; data for later writes
        "WRITE",  # buffer, offset, kept data; or else the data
        "READ",  # buffer, offset, size; what it must hold for the message to go on
        "COPY",  # to, from, offset in the first, size
        "FILL",  # buffer, offset, size; the pattern
        "LAUNCH",  # kernel, trial + 2 if it is timed, dimensions, and three each of global size, local size and offset
        "WAIT",  # for all at once, the message's microseconds after which the rest of it is skipped
        "FINISH",
        "LIST",  # ; a folder within the agent's
        "GET",  # offset, size; a name
        "PUT",  # ; a name, a zero, and the contents
        "SETTING",  # ; a name, a zero and a value, for its environment
    ],
    start=0,
)
Fact = IntEnum("Fact", "SETTING CORES MEMORY BOOT TEMPERATURES LOADER FREE_CORE FULL_FOLDER HAS_LAYERS CLOCK", start=0)
Subject = IntEnum("Subject", "PLATFORM DEVICE PROGRAM BUILD KERNEL GROUP ARGUMENT IMAGE", start=0)


class Garbled(Exception):
    """These bytes are not what an agent sends."""


class Death(NamedTuple):
    """How the process that calls the driver ended."""

    timed_out: bool
    signal: int
    trial: int
    full_folder: bytes  # whose disk has no room, if any
    last_words: bytes


class Reply(NamedTuple):
    busy_ns: int
    status: int  # not 0 if a command failed whose answer was not wanted. Nothing after it ran
    trial: int
    op: int
    answers: list[tuple[int, bytes]]


class Timing(NamedTuple):
    status: int  # not 0 if the driver refused the launch
    start: int  # negative if the driver gives no event times
    end: int

    @property
    def ns(self) -> int:
        return self.end - self.start if 0 <= self.end - self.start < _LONGEST_NS else 0


class Batch(NamedTuple):
    """The timed launches since the last WAIT. The wall times run from the first of them."""

    enqueue_ns: int
    wall_ns: int
    timings: list[Timing]


def command(op: int, wants_answer: bool, words: Sequence[int], data: bytes) -> bytes:
    return _COMMANDS[len(words)].pack(op, wants_answer, len(words), len(data), *words) + data


def message(commands: Sequence[bytes], launch_limit_s: float) -> bytes:
    limit_ms = max(1, int(min(launch_limit_s * 1000, 2**32 - 1)))
    return b"".join([_PAIR.pack(_LENGTH.size + sum(map(len, commands)), limit_ms), *commands])


def take_frames(stream: bytearray, replies: bytearray) -> Death | None:
    """Moves what the whole frames hold from `stream` to `replies`."""
    while len(stream) >= _PAIR.size:
        kind, length = _PAIR.unpack_from(stream)
        if kind > _ENDED or length > _LONGEST_FRAME or (kind == _ENDED and length <= _DEATH.size):
            raise Garbled
        if len(stream) < _PAIR.size + length:
            break
        body = stream[_PAIR.size : _PAIR.size + length]
        del stream[: _PAIR.size + length]
        if kind == _ENDED:
            timed_out, signal, trial = _DEATH.unpack_from(body)
            folder, _, last_words = bytes(body[_DEATH.size :]).partition(b"\0")
            return Death(bool(timed_out), signal, trial, folder[:400], last_words[-400:])
        if kind == _REPLY:
            replies += body
    return None


def take_reply(replies: bytearray, longest: Sequence[int]) -> Reply | None:
    """None until it is whole. `longest` has the most bytes that each wanted answer may have."""
    if len(replies) < _LENGTH.size:
        return None
    end = _LENGTH.size + _LENGTH.unpack_from(replies)[0]
    at = _LENGTH.size + _ENDING.size
    if not at <= end <= at + sum(longest) + _ANSWER.size * len(longest):
        raise Garbled
    if len(replies) < end:
        return None
    answers = []
    with memoryview(replies) as view:
        for most in longest:
            if at + _ANSWER.size > end:
                break
            status, length = _ANSWER.unpack_from(view, at)
            at += _ANSWER.size + length
            if length > most:
                raise Garbled
            answers.append((status, bytes(view[at - length : at])))
    if at != end:
        raise Garbled
    busy_ns, status, trial, op, _ = _ENDING.unpack_from(replies, _LENGTH.size)
    del replies[:end]
    return Reply(busy_ns, status, trial, op, answers)


def batch_bytes(launches: int) -> int:
    return _WALLS.size + launches * _TIMING.size


def read_batch(data: bytes) -> Batch:
    """Of `batch_bytes` bytes."""
    enqueue_ns, wall_ns = (min(max(ns, 1), _LONGEST_NS) for ns in _WALLS.unpack_from(data))
    return Batch(enqueue_ns, wall_ns, list(map(Timing._make, _TIMING.iter_unpack(data[_WALLS.size :]))))
