"""What a workload needs, and what its result means for earlier rows. It reads no database and no device."""

from collections.abc import Callable, Iterator, Sequence
from math import inf
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec.structs import replace

from lwstune.runtime.serving import Standing
from lwstune.runtime.warrant import Situation, why_no_stored_size
from lwstune.search.modes import MODES
from lwstune.source.facts import Analysis
from lwstune.tuning.jobs import Options
from lwstune.workload.device import DeviceId
from lwstune.workload.problem import Workload
from lwstune.workload.results import Tuning, now_after

if TYPE_CHECKING:
    from lwstune.store.database import Stored

History = Sequence["Stored"]  # the rows of one config_id and launch on one kind of device, with any code and integers
Judge = Callable[[Workload], Analysis]


class Need(NamedTuple):
    work: Literal["none", "skip", "variant", "search"]
    own: "Stored | None" = None  # the served row that was tuned for just this workload on this driver
    reason: str = ""  # for a skip


def own_row(workload: Workload, device: DeviceId, history: History, judge: Judge) -> "Stored | None":
    """It must be one that the workload's launch would get, at each value of its scalars."""
    launch = workload.launch
    for found in sorted(history, key=lambda found: (found.tuning.effort, found.tuning.tuned_at), reverse=True):
        tuning = found.tuning
        is_same = found.standing and tuning.launch == launch and tuning.device == device
        if is_same and (workload.built_in or _is_served(tuning, workload, judge(workload))):
            return found
    return None


def _is_served(tuning: Tuning, workload: Workload, verdict: Analysis) -> bool:
    if tuning.warrant != "declared" and not verdict.group_blind:
        return False
    turns = (Situation(verdict, workload.sharing, each.values) for each in (workload, *workload.at_other_values()))
    return not any(why_no_stored_size(tuning, workload.launch, turn, tuning.driver) for turn in turns)


def need_of(workload: Workload, device: DeviceId, history: History, options: Options, judge: Judge) -> Need:
    own = own_row(workload, device, history, judge)
    if own and not options.force and _was_searched(workload, own.tuning, history, options):
        found = own.tuning.specialized
        lacks_variant = found is None or found.cut_short or found.tolerance != workload.tolerance
        return Need("variant" if options.specialize and lacks_variant else "none", own)
    if not (workload.is_declared or options.unchangeable_too or (verdict := judge(workload)).group_blind):
        return Need("skip", own, verdict.reason)
    return Need("search", own)


def _was_searched(workload: Workload, own: Tuning, history: History, options: Options) -> bool:
    """Whether searching again as the options ask would add nothing."""
    if own.mode == "live":
        return options.trust_learned
    if workload.override and own.kept_because and not own.override:
        return False  # it may now be given another size
    wanted = MODES[options.mode].effort

    def suffices(tuning: Tuning) -> bool:
        if tuning.mode == "live" or tuning.withdrawn or not tuning.warrant:
            return False
        as_patient = MODES[tuning.mode].effort >= wanted and (tuning.budget_s or inf) >= (options.budget or inf)
        same_way = (tuning.comparison, tuning.cache == "cold") == (workload.comparison, options.cold_cache)
        return same_way and (tuning.effort >= wanted or as_patient)

    same = own.launch, own.driver, own.sharing, own.checked
    return any(suffices(t) for t, *_ in history if (t.launch, t.driver, t.sharing, t.checked) == same)


def outlasts_the_budget(tuning: Tuning, options: Options) -> bool:
    """Whether its search starts over in each run, and had most of a total budget like this one without finishing."""
    if options.specialize and tuning.specialized and tuning.specialized.cut_short:
        return True
    return tuning.cut_short and 2 * (tuning.budget_s or 0) > (options.total_budget or inf)


def row_to_beat(workload: Workload, device: DeviceId, history: History) -> Tuning | None:
    """With none for this code, it is that of the code before an edit."""
    key = workload.launch.problem

    def likeness(found: "Stored") -> tuple[object, ...]:
        tuning = found.tuning
        return tuning.code == key.code, found.standing > 0, tuning.device == device, found.wanted_at, tuning.tuned_at

    rows = [each for each in history if not each.tuning.withdrawn and each.tuning.launch.problem.allows(key.scalars)]
    return max(rows, key=likeness).tuning if rows else None


def confirmations(workload: Workload, wanted: Sequence[tuple[Workload, "Stored"]], history: History) -> list[Tuning]:
    """What makes the `wanted` rows the ones that their config_id finds, as after an edit is reverted."""
    noted = {own.row_id: _with_notes(own.tuning, each) for each, own in wanted}
    key = workload.launch.problem
    current = [each for each in history if each.standing == Standing.CURRENT and key.allows(each.tuning.scalars)]
    if {each.row_id: each.tuning for each in current} == noted:
        return []
    # Later than any rival, even one from a machine whose clock is ahead. Namesakes share the moment.
    when = now_after(*(each.wanted_at for each in current))
    return [replace(tuning, confirmed_at=when) for tuning in noted.values()]


def _with_notes(tuning: Tuning, workload: Workload) -> Tuning:
    """An imported claim is served to a workload only once its source has borne it out."""
    notes = {name: getattr(workload, name) for name in ("override", "program", "share", "source_name")}
    return replace(tuning, **notes, **({"warrant": "proven", "macros": None} if tuning.warrant == "claimed" else {}))


def withdrawals(result: Tuning, earlier: Sequence[Tuning]) -> Iterator[Tuning]:
    """The other rows of its problem, under any name or driver, that this measurement has shown to be wrong."""
    wrong = {candidate.config for candidate in result.rejected if candidate.status in ("wrong_output", "crashed")}
    key = result.launch.problem
    for tuning in earlier:
        same_problem = key.allows(tuning.scalars) or tuning.launch.problem.allows(key.scalars)
        same_conditions = (tuning.sharing, tuning.checked or result.checked) == (result.sharing, result.checked)
        order_matters = tuning.group_blind and tuning.reordered and wrong and not result.reordered
        if same_problem and same_conditions and (tuning.config in wrong or order_matters) and tuning.uid != result.uid:
            yield replace(tuning, withdrawn=True)
