"""What parent and child say to each other. The parent calls methods of the child's objects, by name."""

import struct
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from lwstune.source.facts import Analysis
from lwstune.workload.config import Config
from lwstune.workload.problem import Workload
from lwstune.workload.results import Failure
from lwstune.workload.sizes import Limits

# The child keeps these in shared memory: a count of its steps, and the index of the trial that it waits for.
PROGRESS = struct.Struct("=qq")
NO_TRIAL = -1  # building or copying, which the deadline for a launch does not cover

# Today's kernel; an earlier one; today's with some of its work left out; a plain copy of as many bytes.
Code = Literal["subject", "baseline", "partial", "yardstick"]
Sample = int | Failure
Verifier = Callable[[list[Any], list[Any]], object]  # of the wanted arrays and those that a launch gave


class Request(NamedTuple):
    method: str
    arguments: tuple[Any, ...]


class Remote:
    """Stands for an object in the child. Cast it to that object's class, and the type checker follows each call."""

    def __init__(self, send: Callable[[Request], object]) -> None:
        self._send = send

    def __getattr__(self, method: str) -> Callable[..., object]:
        return lambda *arguments: self._send(Request(method, arguments))


class Trial(NamedTuple):
    """One launch: of which code, with which config."""

    code: Code
    config: Config


YARDSTICK = Trial("yardstick", Config())


class MemoryDamaged(Exception):
    """A launch has written to memory of the child's own, so the child can no longer be believed."""


class Outputs(NamedTuple):
    """The child's question in the midst of a request: does the caller's `verify` accept these? An array a buffer."""

    wanted: list[Any]
    got: list[Any]


class Setup(NamedTuple):
    workload: Workload
    analysis: Analysis
    baseline: Workload | None  # an earlier version, whose arguments are the first of today's
    cold: bool


class Loaded(NamedTuple):
    limits: dict[Code, Limits]
    unexpected: str | None  # how the output at today's size differs from the `expected` files
    all_expected: bool  # there is output, and such files cover all of it
    wall_clock: bool


class CodeComparison(NamedTuple):
    difference: str | None = None
    not_compared: str | None = None  # why some of the output could not be
