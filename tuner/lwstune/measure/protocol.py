"""What parent and child say to each other. Each request names the type of its reply."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from lwstune.measure.devices import DeviceInfo
from lwstune.source.facts import Analysis
from lwstune.source.variants import Template
from lwstune.workload.config import Config, Parameters
from lwstune.workload.problem import Workload
from lwstune.workload.results import Failure
from lwstune.workload.sizes import Limits

# The child keeps these in shared memory: a count of its steps, and the index of the trial that it waits for.
PROGRESS = struct.Struct("=qq")
NO_TRIAL = -1  # building or copying, which the deadline for a launch does not cover

# Today's kernel; an earlier one; today's with some of its work left out; a plain copy of as many bytes.
Code = Literal["subject", "baseline", "partial", "yardstick"]
Sample = int | Failure
Reply = TypeVar("Reply")
Verifier = Callable[[list[Any], list[Any]], object]  # of the wanted arrays and those that a launch gave


class Trial(NamedTuple):
    """One launch: of which code, with which config."""

    code: Code
    config: Config


class MemoryDamaged(Exception):
    """A launch has written to memory of the child's own, so the child can no longer be believed."""


@dataclass(frozen=True)
class Outputs:
    """The child's question in the midst of a request: does the caller's `verify` accept these? An array a buffer."""

    wanted: list[Any]
    got: list[Any]


class Request(Generic[Reply]):
    pass


@dataclass(frozen=True)
class ListDevices(Request[list[DeviceInfo]]):
    pass


@dataclass(frozen=True)
class Open(Request[None]):
    """Take the device, and launch once: some runtimes build without complaint and abort at their first launch."""

    address: tuple[int, int]


@dataclass(frozen=True)
class CheckClock(Request[str]):
    """Why the device's event times cannot be believed; empty if they can."""


@dataclass(frozen=True)
class StartCompiler(Request[None]):
    """In place of Open, for a child that only builds."""

    address: tuple[int, int]


@dataclass(frozen=True)
class Compile(Request[bytes | Failure]):
    source: str
    options: tuple[str, ...]


@dataclass(frozen=True)
class BuildAhead(Request[None]):
    programs: tuple[tuple[str, tuple[str, ...]], ...]  # pairs of source and options


@dataclass(frozen=True)
class CheckSignature(Request[None]):
    workload: Workload


@dataclass(frozen=True)
class Analyse(Request[Analysis]):
    workload: Workload
    parameters: Parameters


@dataclass(frozen=True)
class MakeTemplate(Request[Template]):
    workload: Workload


@dataclass(frozen=True)
class Loaded:
    limits: dict[Code, Limits]
    unexpected: str | None  # how the output at today's size differs from the `expected` files
    all_expected: bool  # there is output, and such files cover all of it
    wall_clock: bool


@dataclass(frozen=True)
class Load(Request[Loaded]):
    """Set a workload up and run it at today's size. The requests below are about the one loaded last."""

    workload: Workload
    analysis: Analysis
    baseline: Workload | None  # an earlier version, whose arguments are the first of today's
    cold: bool
    wall_clock: bool


@dataclass(frozen=True)
class AddTestData(Request[str]):
    """Extend the output check to test data. The reply says why it could still miss a wrong size, if it could."""


@dataclass(frozen=True)
class AddBuild(Request[Limits | Failure]):
    build: Config
    binary: bytes  # if it is empty or the driver refuses it, the source is built


@dataclass(frozen=True)
class BuildVariant(Request[Limits | Failure]):
    trial: Trial


@dataclass(frozen=True)
class AddYardstick(Request[Trial]):
    pass


@dataclass(frozen=True)
class Timed:
    samples: list[Sample]
    wall_clock: bool


@dataclass(frozen=True)
class Time(Request[Timed]):
    trials: list[Trial]
    seconds: float
    one_by_one: bool


@dataclass(frozen=True)
class Verdict:
    failure: Failure | None
    wall_clock: bool


@dataclass(frozen=True)
class Verify(Request[Verdict]):
    trial: Trial


@dataclass(frozen=True)
class CodeComparison:
    difference: str | None = None
    not_compared: str | None = None  # why some of the output could not be


@dataclass(frozen=True)
class CompareWithBaseline(Request[CodeComparison]):
    analysis: Analysis  # the baseline's
