"""The analysis of a kernel from the source at hand, remembered in the user's cache. No database has a say in it."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from platformdirs import user_cache_path

from lwstune.errors import LwstuneError
from lwstune.source.analysis import analyse
from lwstune.source.binary import binary_of
from lwstune.source.estimates import on_platform
from lwstune.source.facts import Analysis, Macro, Target
from lwstune.source.options import FAST_MATH, forced_options
from lwstune.source.release import release
from lwstune.textfile import replacing
from lwstune.workload.device import DeviceId, identify
from lwstune.workload.key import compact_json, digest

if TYPE_CHECKING:
    import pyopencl as cl

    from lwstune.workload.results import Macros

_LEFT_ALONE = "`run` leaves it alone, as "
_IF_RIGHT = "If any size that passes the output check is right for it"


class Subject(NamedTuple):
    """What a verdict is about."""

    kernel: str
    code: str
    options: tuple[str, ...]
    device: DeviceId | None = None  # whose compiler reads it

    @property
    def platform(self) -> str:
        return self.device.platform if self.device else ""


def _path(subject: Subject, holds_anywhere: bool) -> Path:
    about = release(), subject._replace(device=None) if holds_anywhere else subject, forced_options(subject.platform)[0]
    return user_cache_path("lwstune", appauthor=False) / "verdicts" / digest(compact_json(about))


def remembered(subject: Subject) -> Analysis | None:
    for holds_anywhere in (True, False):
        with suppress(OSError, msgspec.DecodeError):
            verdict = msgspec.json.decode(_path(subject, holds_anywhere).read_bytes(), type=Analysis)
            return on_platform(verdict, subject.platform)
    return None


def judged(subject: Subject, judge: Callable[[], Analysis]) -> Analysis:
    """`judge` must read text that is known to have the subject's code. What it leaves in doubt is asked again."""
    if verdict := remembered(subject):
        return verdict
    verdict = judge()
    if verdict.group_blind or verdict.deciding is not None:
        path = _path(subject, holds_anywhere=verdict.group_blind and not verdict.premises)
        with suppress(OSError, LwstuneError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(msgspec.json.encode(verdict))
    return verdict


@cache
def context_on(wanted: DeviceId) -> "cl.Context | None":
    import pyopencl as cl

    with suppress(cl.Error):
        for platform in cl.get_platforms():
            for device in platform.get_devices():
                if identify(device) == wanted:
                    return cl.Context([device])
    return None


def analyse_unasked(subject: Subject, source: str) -> Analysis:
    """Without a compiler. Of what the environment adds to a build, the subject's options lack only fast math."""
    fast = sorted(FAST_MATH.intersection(forced_options(subject.platform)[0]))
    return on_platform(analyse(source, (*subject.options, *fast), subject.kernel), subject.platform)


def needs_device(subject: Subject, source: str) -> bool:
    """Only the device knows its own macros. Opening it takes long, so it is asked only if the verdict needs that."""
    verdict = analyse_unasked(subject, source)
    is_sure = verdict.judged and not verdict.premises and (verdict.group_blind or verdict.deciding is not None)
    return not is_sure and binary_of(source) is None


def context_to_ask(subject: Subject, source: str) -> "cl.Context | None":
    return context_on(subject.device) if needs_device(subject, source) and subject.device else None


def analyse_here(subject: Subject, source: str) -> Analysis:
    if not (context := context_to_ask(subject, source)):
        return analyse_unasked(subject, source)
    from lwstune.opencl.programs import analyse_on

    return analyse_on(context, source, subject.options, subject.kernel)


def analyse_elsewhere(subject: Subject, source: str, macros: "Macros") -> Analysis:
    """For a device that cannot be asked, with the answers that a row has kept. Nothing remembers the result."""
    target = Target(macros=tuple(Macro(*each) for each in macros))
    return on_platform(analyse(source, subject.options, subject.kernel, target), subject.platform)


def why_left_alone(kernel: str, source: str, verdict: Analysis) -> str:
    """With the way to declare it, unless it may require its size. Of a binary, nothing says that it does not."""
    text = f"{_LEFT_ALONE}it is not group-blind: {verdict.reason}"
    text += "; `run --specialize` may speed it up" * bool(verdict.grouping)
    if "reqd_" in (verdict.reason if verdict.judged else source) or binary_of(source) is not None:
        return text
    return f"{text}. {_IF_RIGHT}, declare that with --override {quote(kernel)}, or with `override = true` in its entry"


def reason_and_cure(why: str) -> dict[str, str]:
    """Of what `why_left_alone` said, for a list in which the cure stands once."""
    reason, found, cure = why.removeprefix(_LEFT_ALONE).partition(f". {_IF_RIGHT}")
    return {"reason": reason, "cure": found and _IF_RIGHT + cure}
