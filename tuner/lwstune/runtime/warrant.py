"""The one rule for whether a launch may be changed. docs/trust.md gives it in words.

tuner/layer/serve/warrant.c is the same rule in C, and tests/fixtures/choice-vectors.jsonl holds the two together.
Each function answers with a reason against the change, which is empty if there is none.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from lwstune.runtime.serving import Row
from lwstune.workload.key import Launch, Sharing, Size
from lwstune.workload.sizes import divides

if TYPE_CHECKING:
    from lwstune.source.facts import Analysis
    from lwstune.workload.results import Tuning

SEE_GLOBAL_SIZE = frozenset({"get_global_size", "get_global_linear_id"})


class Situation(NamedTuple):
    """What the rule knows of a launch beyond its key."""

    verdict: "Analysis"  # from the source at hand, and never from a stored row
    sharing: Sharing
    values: Mapping[int, bytes]  # of all its scalars, by position
    unedited: bool = False  # its program knows nothing of lwstune


def why_may_race(launch: Launch, situation: Situation) -> str:
    """Whether a work-item of a group-blind kernel may write what another one reads or writes."""
    races = situation.verdict.races
    if races.reason:
        return races.reason
    for first, second, distance in situation.sharing:
        one, other = (races.access[at : at + 1] or "*" for at in (first, second))
        is_written = any(way == "*" or way.isupper() for way in (one, other))
        in_step = distance == 0 and one.isalpha() and one.lower() == other.lower()
        if is_written and not in_step and "-" not in (one, other):
            return f"arguments {first} and {second} share memory"
    extents, offsets = (*launch.global_size, 1, 1), (*(launch.global_offset or ()), 0, 0, 0)
    for bound in races.bounds:
        limit = bound.constant if bound.other_axis is None else extents[bound.other_axis]
        if bound.position is not None:
            limit = int.from_bytes(situation.values.get(bound.position, b""), "little", signed=True)
        if offsets[bound.axis] + extents[bound.axis] > limit:
            return f"work-items along {'xyz'[bound.axis]} may reach the same elements"
    return ""


def sees_rounding(guarded: bool, verdict: "Analysis") -> bool:
    """Whether it could tell that its global size was rounded up, which checking its bounds does not make up for."""
    return guarded and bool(verdict.built_ins & SEE_GLOBAL_SIZE)


def proof_covers(verdict: "Analysis", stands_alone: bool, guarded: bool, global_size: Size, size: Size | None) -> bool:
    """It covers the local size, and neither parameters nor other sizes that follow from it."""
    return verdict.group_blind and stands_alone and (divides(size, global_size) or not sees_rounding(guarded, verdict))


def why_no_fitted_size(launch: Launch, situation: Situation) -> str:
    """A size that was never checked for this launch needs a proof that covers everything."""
    verdict = situation.verdict
    if not verdict.group_blind:
        return f"it is not group-blind: {verdict.reason}"
    if sees_rounding(launch.guarded, verdict):
        return "it would see that its global size is rounded up"
    return why_may_race(launch, situation)


def is_declared(row: "Row | Tuning", unedited: bool) -> bool:
    """Tuning a kernel by hand does not yet speak for a recorded program, nor against a size that a program chose."""
    return row.warrant == "declared" and (not unedited or row.override or not (row.program or row.default_size))


def unchecked_scalars(row: "Row | Tuning", verdict: "Analysis") -> list[int]:
    """The positions of those that may decide whether its size is right, and whose values the row does not hold."""
    held = {at for at, value in row.scalars if not (isinstance(value, tuple) and None in value)}
    held.update(at for values in row.checked[:1] for at, _ in values)
    scalars = [at for at, signature in enumerate(row.arguments) if signature.startswith("scalar ")]
    return [at for at in scalars if at not in held and (verdict.deciding is None or at in verdict.deciding)]


def was_reordered(row: "Row | Tuning", verdict: "Analysis") -> bool:
    """Whether it was checked for a race, and holds every value that could bring one about."""
    return row.reordered and not unchecked_scalars(row, verdict)


def why_no_stored_size(row: "Row | Tuning", launch: Launch, situation: Situation, driver: str) -> str:
    """For a row whose key the launch has."""
    if row.checked and not any(all(situation.values[at].hex() == v for at, v in values) for values in row.checked):
        positions = ", ".join(str(at) for at, _ in row.checked[0])
        return f"its size was checked with other values of arguments {positions}, which steer it; tune this launch too"
    if row.stands_alone and row.local_size == row.default_size:
        return ""
    return _why_no_change(row, launch, situation, driver)


def may_get_variant(row: Row, launch: Launch, situation: Situation, driver: str) -> bool:
    """For a row that the launch gets. A variant groups the work-items anew, even where the row keeps the default."""
    return situation.verdict.group_blind and row.driver == driver and not _why_no_change(row, launch, situation, driver)


def _why_no_change(row: "Row | Tuning", launch: Launch, situation: Situation, driver: str) -> str:
    verdict = situation.verdict
    if proof_covers(verdict, row.stands_alone, launch.guarded, launch.global_size, row.local_size):
        race = why_may_race(launch, situation)
        if race and not (was_reordered(row, verdict) and row.driver == driver and row.sharing == situation.sharing):
            return f"it may have a data race or the like ({race}), and was not checked for it; tune this launch"
        return ""
    if not is_declared(row, situation.unedited):
        if verdict.group_blind:
            return "its tuning changes more than the local size, and nobody has declared that here; tune it"
        return f"it is not group-blind ({verdict.reason}), and nobody has declared that its size may change"
    if row.driver != driver:
        return "its size was checked only on another driver; tune it again"
    if row.sharing != situation.sharing:
        return "its size was checked with other arguments sharing memory; tune this launch too"
    if unchecked := unchecked_scalars(row, verdict):
        return f"the value of argument {unchecked[0]} that its size was checked with is not known; tune it again"
    return ""


def why_not_by_name(row: Row, driver: str) -> str:
    """A reader that knows only a config_id shows neither its source nor its arguments."""
    if row.warrant == "claimed":
        return "it was imported without a source that shows it group-blind; tune it here, or import it with --override"
    if row.checked:
        return "its size is right only for some values of its scalars, which lwstune.Kernel sees and a lookup does not"
    if row.driver != driver and not (
        row.built_in or (row.warrant == "proven" and row.macros == () and not row.reordered)
    ):
        return "driver differs: its size is known to be right only on the one that it was tuned on; tune it again"
    return ""
