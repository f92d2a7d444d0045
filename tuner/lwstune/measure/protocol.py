"""What the search and the gate ask of a workload on a device, and what they are told."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from lwstune.source.facts import Analysis
from lwstune.workload.config import Config
from lwstune.workload.problem import Workload
from lwstune.workload.results import Failure
from lwstune.workload.sizes import Limits

# Today's kernel; an earlier one; today's with some of its work left out; a plain copy of as many bytes.
Code = Literal["subject", "baseline", "partial", "yardstick"]
Sample = int | Failure
Verifier = Callable[[list[Any], list[Any]], object]  # of the wanted arrays and those that a launch gave


class Trial(NamedTuple):
    """One launch: of which code, with which config."""

    code: Code
    config: Config


YARDSTICK = Trial("yardstick", Config())


class Setup(NamedTuple):
    workload: Workload
    analysis: Analysis
    baseline: Workload | None  # an earlier version, whose arguments are the first of today's
    cold: bool


class Loaded(NamedTuple):
    limits: dict[Code, Limits]
    unexpected: str | None  # how the output at today's size differs from the `expected` files
    all_expected: bool  # there is output, and such files cover all of it


class CodeComparison(NamedTuple):
    difference: str | None = None
    not_compared: str | None = None  # why some of the output could not be
