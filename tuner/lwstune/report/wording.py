"""A tuning's figures and verdicts, as people read them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from lwstune.workload.config import Config, show_parameters
from lwstune.workload.key import digest
from lwstune.workload.results import Tuning
from lwstune.workload.sizes import divides, show

if TYPE_CHECKING:
    from lwstune.store.database import Stored

_DRIVER_WIDTH = 40


def duration(ns: float) -> str:
    unit, scale = ("s", 1e9) if ns >= 1e9 else ("ms", 1e6) if ns >= 1e6 else ("us", 1e3)
    return f"{ns / scale:.{2 if ns < 10 * scale else 1}f} {unit}"


def speedup(tuning: Tuning) -> str:
    return "-" if tuning.kept_default else f"{tuning.speedup:.2f}x"


def gigabytes_per_second(tuning: Tuning) -> float | None:
    """Learning does not note the sizes of buffers."""
    return tuning.bytes_moved / tuning.time_ns or None


def copy_share(tuning: Tuning) -> float | None:
    """Its bandwidth over that of a plain copy of as many bytes, timed just after it."""
    return tuning.yardstick_ns and tuning.yardstick_ns / tuning.time_ns


def faster_than_copy(tuning: Tuning) -> str:
    if round(copy_share(tuning) or 0, 2) <= 1:
        return ""
    return "Over 100% of copy: it touches only part of a buffer, its data stay in the cache, or it is very short."


def caveats(tuning: Tuning) -> Sequence[str]:
    stored = tuning.stored_variant
    only = ", not under `run`" if tuning.specialized and tuning.specialized.kernel_only else ""
    notes = {
        "cut short by the budget": tuning.cut_short,
        "imported without its source": tuning.warrant == "claimed",
        "earlier kernel: tune again": tuning.built_in and not tuning.warrant,
        "non-uniform groups": bool(tuning.non_uniform_ways) and not divides(tuning.local_size, tuning.global_size),
        f"variant {stored.gain:.2f}x{only}" if stored else "": stored is not None,
        "wall clock": tuning.timer == "wall",
        "cold cache": tuning.cache == "cold",
    }
    return [note for note, applies in notes.items() if applies]


def global_size(tuning: Tuning) -> str:
    """With parameters the stored one is the default's, and a guarded kernel's is rounded up."""
    given, launched = show(tuning.global_size), show(tuning.global_to_launch)
    return given if given == launched else f"{given} (the winner is launched over {launched})"


def options_and_integers(tuning: Tuning) -> str:
    """What tells apart launches that share a config_id."""
    if tuning.built_in:
        return tuning.details
    integers = ", ".join(f"argument {position} is {value}" for position, value in tuning.scalars)
    return "; ".join(filter(None, [f"built with {' '.join(tuning.options)}" if tuning.options else "", integers]))


def _any_of(argument: str) -> str:
    """An argument whose value is no part of the key, from its text there."""
    kind, _, size = argument.partition(" ")
    return {"scalar": f"any {size}-byte value", "buffer": f"a buffer of {size} bytes"}.get(kind, argument)


def _traits(tuning: Tuning) -> dict[str, str]:
    values, arguments = dict(tuning.scalars), enumerate(tuning.arguments)
    shared = " and ".join(f"{first}, {second} (at {offset})" for first, second, offset in tuning.sharing)
    checked = "; ".join(", ".join(f"argument {at} is 0x{value}" for at, value in each) for each in tuning.checked[:3])
    return {
        "kernel": f"kernel {tuning.kernel}",
        "options": f"built with {' '.join(tuning.options) or 'no options'}",
        "global": f"global size {show(tuning.global_size)}",
        "own": f"your size {show(tuning.default_size)}" if tuning.default_size else "no size given",
        "offset": f"offset {show(tuning.global_offset)}" if tuning.global_offset else "no offset",
        **{str(at): f"argument {at} is {values.get(at, _any_of(kind))}" for at, kind in arguments},
        "sharing": f"arguments {shared} share memory" if shared else "no memory is shared",
        "checked": f"checked where {checked}" if checked else "",
        "guarded": "guarded" if tuning.guarded else "not guarded",
        "space": f"parameters {digest(tuning.space)[:6]}" if tuning.space else "no parameters",
        "code": f"code {tuning.code[:8]}",
    }


def differing(namesakes: Sequence[Tuning]) -> set[str]:
    """The traits in which launches of one config_id differ, for `apart`."""
    first, *others = map(_traits, namesakes)
    return {name for other in others for name in first.keys() | other.keys() if first.get(name) != other.get(name)}


def apart(tuning: Tuning, traits: set[str]) -> str:
    return ", ".join(text for name, text in _traits(tuning).items() if text and name in traits) if traits else ""


def result(tuning: Tuning) -> str:
    today = "the driver's choice" if tuning.default_size is None else f"your size {show(tuning.default_size)}"
    if tuning.space and tuning.parameters:
        today = f"the default, {tuning.default_config},"
    before = f"{today} takes {duration(tuning.default_time_ns)}"
    if tuning.kept_default:
        return f"{before[0].upper()}{before[1:]}, and stays."
    return f"The winner, {tuning.config}, takes {duration(tuning.time_ns)}; {before}."


def named(config: Config) -> str:
    """A build that failed never had a local size."""
    return show_parameters(config.parameters) if config.parameters and not config.local_size else str(config)


def output_check(tuning: Tuning) -> str:
    """How outputs were compared, where that was not simply for equality."""
    if tuning.kept_because:
        return ""
    ways = [f"outputs were compared with: {tuning.comparison}"] * bool(tuning.comparison)
    if tuning.space and tuning.parameters and "tolerance" not in tuning.comparison:
        ways.append("between settings, floats may differ by rounding, element by element (a relative 1e-4 for f32)")
    return "; ".join(ways)


def unchecked_losers(tuning: Tuning) -> str:
    """Empty where every size is right, or none lost."""
    if tuning.built_in or (tuning.group_blind and not tuning.parameters) or len(tuning.candidates) < 2:
        return ""
    return "A time does not mean that the output is right: those that lost may never have been checked."


def rejections(tuning: Tuning) -> list[tuple[str, str, str]]:
    """The Configs, status and reason, once for each reason."""
    names = defaultdict(list)
    for candidate in tuning.rejected:
        names[candidate.status, candidate.reason].append(named(candidate.config))
    return [(", ".join(configs), status, reason) for (status, reason), configs in names.items()]


def driver(tuning: Tuning) -> str:
    """The driver's own version, which comes first, and a hash that tells apart what follows it."""
    return f"{tuning.driver.partition(' | ')[0][:_DRIVER_WIDTH]} #{digest(tuning.driver)[:4]}"


def standing(run: "Stored") -> str:
    return (
        "served" if run.standing else "withdrawn" if run.tuning.withdrawn else "no warrant" * (not run.tuning.warrant)
    )


def group_verdict(tuning: Tuning) -> str:
    """Empty for a built-in, which is right at every size."""
    if tuning.built_in:
        return ""
    if tuning.group_blind:
        verdict = "group-blind: it cannot see its work-group, so any legal size is right"
    else:
        verdict = f"not group-blind: {tuning.group_reason or 'it was not judged'}"
    return verdict if tuning.warrant else f"{verdict}; this row has no warrant here, so no program gets its size"
