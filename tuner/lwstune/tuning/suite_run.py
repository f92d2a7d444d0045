"""One run of `tune` on one kind of device: what the database answers already, and what to store."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING

import msgspec

from lwstune.runtime.matching import rows_for
from lwstune.runtime.nearest import most_similar
from lwstune.runtime.serving import Row
from lwstune.search.modes import MODES
from lwstune.source.facts import Analysis
from lwstune.store import programs, unfinished
from lwstune.tuning.jobs import Job, Options, Outcome, now_after
from lwstune.workload.device import DeviceId
from lwstune.workload.gains import run_may_change, why_size_stays
from lwstune.workload.key import compact_json, digest
from lwstune.workload.problem import Workload
from lwstune.workload.results import Candidate, Failure, Source, Tuning

if TYPE_CHECKING:
    from lwstune.store.database import Store

Analyser = Callable[[Workload], Analysis]

_IMPORTED_SEEDS = 3
_USEFUL_BUDGET_S = 3.0  # under a total budget, a few searches that can finish beat many that cannot


class SuiteRun:
    def __init__(
        self, store: "Store", device: DeviceId, workloads: Sequence[Workload], options: Options, analyse: Analyser
    ) -> None:
        self._store, self._device, self._options, self._analyse = store, device, options, analyse
        self._namesakes = defaultdict(list)  # two kernels of one name and shape differ only in their code
        for workload in workloads:
            self._namesakes[_without_code(workload)].append(workload)
        self.order = list(workloads)
        if options.total_budget:
            self.order.sort(key=lambda workload: (self._variant_cut_short_at(workload), -_weight(workload)))
        self._weight_left = sum(map(_weight, workloads))
        self.start_clock()

    def start_clock(self) -> None:
        """The total budget runs from now."""
        self._deadline = time.monotonic() + (self._options.total_budget or inf)

    def needs_measuring(self, workload: Workload) -> bool:
        return not (self._is_cached(workload) or self._why_pointless(workload))

    def _why_pointless(self, workload: Workload) -> str | None:
        if workload.share is None or self._options.unchangeable_too or run_may_change(workload, group_blind=False):
            return None
        if (analysis := self._analyse(workload)).group_blind:
            return None
        return (
            f"`run` keeps the program's own size, as the kernel is not group-blind: {analysis.reason}. "
            "Give `override = true` to let a checked size replace it, or tune it anyway with --all"
        )

    def _is_cached(self, workload: Workload) -> bool:
        """Whether measuring again as the options ask would add nothing."""
        return self._has_sizes(workload) and not self._lacks_variant(workload)

    def _lacks_variant(self, workload: Workload) -> bool:
        if not self._options.specialize or (own := self._own_row(workload)) is None:
            return False
        specialized = self._store.tuning(own.id).specialized
        return specialized is None or specialized.cut_short or specialized.tolerance != workload.tolerance

    def _variant_cut_short_at(self, workload: Workload) -> str:
        """Such searches start over, and may use up every run's budget. So they go last, and take turns."""
        if not self._options.specialize or (own := self._own_row(workload)) is None:
            return ""
        tuning = self._store.tuning(own.id)
        return tuning.tuned_at if tuning.specialized and tuning.specialized.cut_short else ""

    def _has_sizes(self, workload: Workload) -> bool:
        options = self._options
        if options.force or (own := self._own_row(workload)) is None:
            return False
        if workload.override and (kept := self._store.tuning(own.id)).kept_because and not kept.override:
            return False  # it may now be given another size
        # Release 0.1's output check could miss a wrong size, which only a group-blind kernel cannot have.
        if not own.judged and not self._analyse(workload).group_blind:
            return False
        wanted = MODES[options.mode].effort
        for tuning in self._store.tunings(config_id=workload.config_id, device=self._device):
            if tuning.launch != workload.launch or tuning.driver != self._device.driver or tuning.withdrawn:
                continue
            if (tuning.group_blind is None and own.judged) or tuning.comparison != workload.comparison:
                continue
            as_patient = MODES[tuning.mode].effort >= wanted and (tuning.budget_s or inf) >= (options.budget or inf)
            if (tuning.cache == "cold") == options.cold_cache and (tuning.effort >= wanted or as_patient):
                return True
        return False

    def next_step(self, workload: Workload) -> Job | Outcome:
        """What to measure, or the outcome if nothing needs to be. Call it once for each workload, in `order`."""
        share_of_rest = _weight(workload) / max(self._weight_left, _weight(workload))
        self._weight_left -= _weight(workload)
        cached = self._is_cached(workload)
        reason = None if cached else self._why_pointless(workload)
        why_skipped = why_size_stays(workload.kernel, self._analyse(workload).reason) if reason else ""
        programs.note(self._store, self._device, workload, why_skipped)
        if cached:
            self._confirm(workload)
            served = self._served(workload)
            return Outcome(workload, self._device, "cached", served, note=served.kept_because)
        if reason:
            return Outcome(workload, self._device, "skipped", note=reason)
        options = self._options
        if (seconds_left := self._deadline - time.monotonic()) <= 0:
            return Outcome(
                workload,
                self._device,
                "skipped",
                note="the total budget was spent; run again to go on",
                out_of_time=True,
            )
        if seconds_left < inf:
            budget = min(max(seconds_left * share_of_rest, _USEFUL_BUDGET_S), seconds_left, options.budget or inf)
            options = replace(options, budget=budget)
        if self._has_sizes(workload) and (own := self._own_row(workload)) and own.judged:
            return Job(workload, options, plain=self._store.tuning(own.id, full=True))
        reader, launch = self._store.reader, workload.launch
        # With none for this code, the size of the code before an edit is the one to beat.
        earlier = self._rows(workload) or [row for row in self._current(workload) if row.key.scalars == launch.scalars]
        return Job(
            workload,
            options,
            stored=tuple(row.config for row in earlier[:1]),
            resumed=self._resumed(workload),
            imported=tuple(reader.imported_sizes(workload.config_id, None)[:_IMPORTED_SEEDS]),
            neighbours=tuple(model[:2] for model in most_similar(launch, reader.neighbours(launch, self._device))),
        )

    def keep(self, workload: Workload, candidates: Sequence[Candidate]) -> None:
        """Save part of a search, for the next run to go on from if this one is interrupted."""
        unfinished.keep(self._store, self._search_name(workload), candidates)

    def _search_name(self, workload: Workload) -> str:
        parts = self._device, workload.launch.problem, workload.guarded, workload.comparison, self._options.cold_cache
        return digest(compact_json(parts))

    def _resumed(self, workload: Workload) -> tuple[Candidate, ...]:
        if not workload.default_parameters:
            return ()
        found = unfinished.kept(self._store, self._search_name(workload))
        if not self._options.force and (own := self._own_row(workload)):
            earlier = self._store.tuning(own.id, full=True)
            if (earlier.comparison, earlier.cache == "cold") == (workload.comparison, self._options.cold_cache):
                found = [*earlier.candidates, *found]
        # This run may be more patient, or have another function to verify with.
        doubtful = ("timeout", "wrong_output") if workload.caller_verifies else ("timeout",)
        return tuple({c.config: c for c in found if c.status not in doubtful}.values())

    def record(self, workload: Workload, result: Tuning | str) -> Outcome:
        """Store a result, or the reason why there is none, in one transaction."""
        if isinstance(result, str):
            return Outcome(workload, self._device, "failed", note=result)
        with self._store.writing():
            self._store.merge([Source(result.code, workload.source), result])
            unfinished.drop(self._store, self._search_name(workload))
            self._correct_earlier(workload, result)
            self._confirm(workload)
            served = self._served(workload)
        note = result.kept_because
        if served.uid != result.uid:
            note = (
                f"this run chose {result.config}, but the more thorough {served.mode} result stays; "
                f"replace it with --force --mode {served.mode}"
            )
        rejected = tuple((c.config, Failure(c.status, c.reason)) for c in result.rejected)
        return Outcome(workload, self._device, "tuned", served, len(result.candidates), rejected, note)

    def _rows(self, workload: Workload) -> list[Row]:
        launch = workload.launch
        return rows_for(self._store.reader, self._device, launch.problem, launch.config_id, launch.guarded)

    def _served(self, workload: Workload) -> Tuning:
        return self._store.tuning(self._rows(workload)[0].id)

    def _own_row(self, workload: Workload) -> Row | None:
        """The served row that was tuned for just this workload on this driver."""
        wanted = self._device, workload.launch.problem, workload.guarded
        return next((row for row in self._rows(workload) if (row.device, row.key, row.guarded) == wanted), None)

    def _current(self, workload: Workload) -> list[Row]:
        """What the workload's config_id finds for its launch, with any code and integers."""
        rows = self._store.reader.current(workload.config_id)
        return [row for row in rows if row.device.kind == self._device.kind and row.key.launch == workload.launch.key]

    def _confirm(self, workload: Workload) -> None:
        """Make the workload's row the one that its config_id finds, as after an edit is reverted."""
        tuned = [(each, row) for each in self._namesakes[_without_code(workload)] if (row := self._own_row(each))]
        wanted = {row.id: self._with_notes(each, row) for each, row in tuned}
        current = [row for row in self._current(workload) if workload.launch.problem.allows(row.key.scalars)]
        if {row.id: self._store.tuning(row.id) for row in current} == wanted:
            return
        # Later than any rival, even one from a machine whose clock is ahead. Namesakes share the moment.
        when = now_after(*(row.wanted_at for row in current))
        self._store.merge(msgspec.structs.replace(tuning, confirmed_at=when) for tuning in wanted.values())

    def _with_notes(self, workload: Workload, row: Row) -> Tuning:
        notes = {name: getattr(workload, name) for name in ("override", "program", "share", "source_name")}
        if not row.judged and self._analyse(workload).group_blind:
            notes["group_blind"] = True
        return msgspec.structs.replace(self._store.tuning(row.id), **notes)

    def _correct_earlier(self, workload: Workload, result: Tuning) -> None:
        """Bring what this measurement showed to the other rows of its problem, under any name or driver."""
        wrong = {candidate.config for candidate in result.rejected if candidate.status in ("wrong_output", "crashed")}
        key, corrected = workload.launch.problem, []
        for row in self._store.reader.with_history(key.launch, key.code, self._device):
            if not (row.key.allows(key.scalars) or key.allows(row.key.scalars)) or row.withdrawn:
                continue
            tuning = self._store.tuning(row.id)
            unproven = not row.judged and result.kept_because and not result.group_blind and not tuning.kept_default
            if row.uid != result.uid and (row.config in wrong or unproven):
                corrected.append(msgspec.structs.replace(tuning, withdrawn=True))
        self._store.merge(corrected)


def _without_code(workload: Workload) -> tuple[object, ...]:
    return workload.config_id, workload.launch.key, workload.launch.scalars


def _weight(workload: Workload) -> float:
    return 1.0 if workload.share is None else max(workload.share, 1e-6)
