"""One run of `tune` on one kind of device: what the database answers already, and what to store."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING

from lwstune.opencl import verdicts
from lwstune.runtime.nearest import most_similar
from lwstune.source.facts import Analysis
from lwstune.store import programs, unfinished
from lwstune.tuning import needs
from lwstune.tuning.jobs import Job, Options, Outcome
from lwstune.workload.device import DeviceId
from lwstune.workload.gains import why_left_alone, why_size_stays
from lwstune.workload.key import compact_json, digest
from lwstune.workload.problem import Workload
from lwstune.workload.results import Candidate, Failure, Source, Tuning

if TYPE_CHECKING:
    from lwstune.store.database import Store, Stored

_IMPORTED_SEEDS = 3
_USEFUL_BUDGET_S = 3.0  # under a total budget, a few searches that can finish beat many that cannot


class SuiteRun:
    def __init__(
        self, store: "Store", device: DeviceId, workloads: Sequence[Workload], options: Options, analyse: needs.Judge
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
        return self._need(workload, self._history(workload)).work in ("search", "variant")

    def _history(self, workload: Workload) -> list["Stored"]:
        return list(
            self._store.stored(config_id=workload.config_id, device=self._device, launch_key=workload.launch.key)
        )

    def _judge(self, workload: Workload) -> Analysis:
        subject = verdicts.Subject(workload.kernel, workload.launch.code, workload.default_options, self._device)
        return (
            self._analyse(workload) if workload.built_in else verdicts.judged(subject, lambda: self._analyse(workload))
        )

    def _need(self, workload: Workload, history: needs.History) -> needs.Need:
        return needs.need_of(workload, self._device, history, self._options, self._judge)

    def _variant_cut_short_at(self, workload: Workload) -> str:
        """Such searches start over, and may use up every run's budget. So they go last, and take turns."""
        if not self._options.specialize:
            return ""
        own = needs.own_row(workload, self._device, self._history(workload), self._judge)
        return own.tuning.tuned_at if own and own.tuning.specialized and own.tuning.specialized.cut_short else ""

    def next_step(self, workload: Workload) -> Job | Outcome:
        """What to measure, or the outcome if nothing needs to be. Call it once for each workload, in `order`."""
        share_of_rest = _weight(workload) / max(self._weight_left, _weight(workload))
        self._weight_left -= _weight(workload)
        history = self._history(workload)
        work, own, reason = self._need(workload, history)
        programs.note(self._store, self._device, workload, reason and why_size_stays(workload.kernel, reason))
        if work == "none":
            served = self._confirm(workload, history)
            return Outcome(workload, self._device, "cached", served, note=served.kept_because)
        if work == "skip":
            return Outcome(workload, self._device, "skipped", note=why_left_alone(workload.kernel, reason))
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
        earlier = own and self._store.tuning(own.row_id, full=True)
        if work == "variant":
            return Job(workload, options, plain=earlier)
        reader, to_beat = self._store.reader, earlier or needs.row_to_beat(workload, self._device, history)
        return Job(
            workload,
            options,
            stored=(to_beat.config,) if to_beat else (),
            resumed=self._resumed(workload, earlier),
            imported=tuple(reader.imported_sizes(workload.config_id, None)[:_IMPORTED_SEEDS]),
            neighbours=tuple(
                (n.local_size, n.global_size) for n in most_similar(reader, self._device, workload.launch)
            ),
        )

    def keep(self, workload: Workload, candidates: Sequence[Candidate]) -> None:
        """Save part of a search, for the next run to go on from if this one is interrupted."""
        unfinished.keep(self._store, self._search_name(workload), candidates)

    def _search_name(self, workload: Workload) -> str:
        parts = self._device, workload.launch.problem, workload.guarded, workload.comparison, self._options.cold_cache
        return digest(compact_json((*parts, *workload.sharing)))

    def _resumed(self, workload: Workload, earlier: Tuning | None) -> tuple[Candidate, ...]:
        if not workload.default_parameters:
            return ()
        found = unfinished.kept(self._store, self._search_name(workload))
        way = workload.comparison, self._options.cold_cache
        if earlier and not self._options.force and (earlier.comparison, earlier.cache == "cold") == way:
            found = [*earlier.candidates, *found]
        # This run may be more patient, or have another function to verify with.
        doubtful = ("timeout", "wrong_output") if workload.caller_verifies else ("timeout",)
        return tuple({c.config: c for c in found if c.status not in doubtful}.values())

    def record(self, workload: Workload, result: Tuning | str) -> Outcome:
        """Store a result, or the reason why there is none, in one transaction."""
        if isinstance(result, str):
            return Outcome(workload, self._device, "failed", note=result)
        store, key = self._store, workload.launch.problem
        self._judge(workload)  # which may take long, and so must not wait until the database is locked
        with store.writing():
            earlier = [store.tuning(row.id) for row in store.reader.with_history(key.launch, key.code, self._device)]
            store.merge([Source(result.code, workload.source), result, *needs.withdrawals(result, earlier)])
            unfinished.drop(store, self._search_name(workload))
            served = self._confirm(workload, self._history(workload), result)
        note = result.kept_because
        if served.uid != result.uid:
            note = (
                f"this run chose {result.config}, but the more thorough {served.mode} result stays; "
                f"replace it with --force --mode {served.mode}"
            )
        rejected = tuple((c.config, Failure(c.status, c.reason)) for c in result.rejected)
        return Outcome(workload, self._device, "tuned", served, len(result.candidates), rejected, note)

    def _confirm(self, workload: Workload, history: needs.History, result: Tuning | None = None) -> Tuning:
        """Returns the workload's row, which is then the one that its config_id finds."""
        namesakes = dict.fromkeys([*self._namesakes[_without_code(workload)], workload])
        owns = {each: own for each in namesakes if (own := needs.own_row(each, self._device, history, self._judge))}
        if changed := needs.confirmations(workload, list(owns.items()), history):
            self._store.merge(changed)
        if result and workload not in owns:  # a fleet's worker knows more of its device than we do
            return result.slim()
        return self._store.tuning(owns[workload].row_id)


def _without_code(workload: Workload) -> tuple[object, ...]:
    return workload.config_id, workload.launch.key, workload.launch.scalars


def _weight(workload: Workload) -> float:
    return 1.0 if workload.share is None else max(workload.share, 1e-6)
