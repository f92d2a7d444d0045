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
from lwstune.store import unfinished
from lwstune.tuning import needs
from lwstune.tuning.jobs import OUT_OF_TIME, Job, Options, Outcome
from lwstune.tuning.many_shapes import many_shapes
from lwstune.workload.device import DeviceId
from lwstune.workload.key import compact_json, digest
from lwstune.workload.problem import Workload
from lwstune.workload.results import Candidate, Failure, Source, Tuning

if TYPE_CHECKING:
    from lwstune.store.database import Store, Stored

_IMPORTED_SEEDS = 3


class SuiteRun:
    def __init__(
        self, store: "Store", device: DeviceId, workloads: Sequence[Workload], options: Options, analyse: needs.Judge
    ) -> None:
        self._store, self._device, self._options, self._analyse = store, device, options, analyse
        self._namesakes = defaultdict(list)  # two kernels of one name and shape differ only in their code
        for workload in workloads:
            self._namesakes[_without_code(workload)].append(workload)
        self.deadline = options.started + (options.total_budget or inf)
        self.order = sorted(workloads, key=self._place) if options.total_budget else list(workloads)
        # Judging each kernel of a large recording at this point would spend the budget of the first.
        found = [(each, self._need(each) if self._is_known(each) else needs.Need("search")) for each in self.order]
        self.pending = {id(each): each for each, need in found if need.work in ("search", "variant")}
        if recorded := [each for each, need in found if each.share is not None and need.work == "none"]:
            with store.writing():  # a transaction for each would take seconds, even after the budget's end
                for workload in recorded:
                    self._confirm(workload, self._history(workload))

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def _place(self, workload: Workload) -> tuple[str, float]:
        """The largest share goes first. Searches that use up a whole run's budget go last, and take turns."""
        own = [row for row, standing, *_ in self._history(workload) if standing and row.launch == workload.launch]
        stuck = [row.tuned_at for row in own if needs.outlasts_the_budget(row, self._options)]
        return max(stuck, default=""), -(1.0 if workload.share is None else workload.share)

    def _is_known(self, workload: Workload) -> bool:
        return bool(self._history(workload) or verdicts.remembered(self._subject(workload)))

    def _need(self, workload: Workload) -> needs.Need:
        return needs.need_of(workload, self._device, self._history(workload), self._options, self._judge)

    def _history(self, workload: Workload) -> list["Stored"]:
        return list(
            self._store.stored(config_id=workload.config_id, device=self._device, launch_key=workload.launch.key)
        )

    def _subject(self, workload: Workload) -> verdicts.Subject:
        return verdicts.Subject(workload.kernel, workload.launch.code, workload.default_options, self._device)

    def _judge(self, workload: Workload) -> Analysis:
        if workload.built_in:
            return self._analyse(workload)
        return verdicts.judged(self._subject(workload), lambda: self._analyse(workload))

    def next_step(self, workload: Workload) -> Job | Outcome:
        """What to measure, or the outcome if nothing needs to be.

        A search may take all that is left of the total budget. A few that finish gain more than many cut short.
        """
        if self.pending.pop(id(workload), None) and self.seconds_left <= 0:
            return self.record(workload, OUT_OF_TIME)
        history, options = self._history(workload), self._options
        work, own, _ = needs.need_of(workload, self._device, history, options, self._judge)
        if work == "none":
            served = self._confirm(workload, history)
            return Outcome(workload, self._device, "cached", served, note=served.kept_because)
        if work == "skip":
            note = verdicts.why_left_alone(workload.kernel, workload.source, self._judge(workload))
            return Outcome(workload, self._device, "skipped", note=note)
        if (left := self.seconds_left) <= 0:
            return self.record(workload, OUT_OF_TIME)
        if left < inf:
            options = replace(options, budget=min(left, options.budget or inf), total_budget=left)
        earlier = own and self._store.tuning(own.row_id, full=True)
        if work == "variant":
            return Job(workload, options, plain=earlier)
        reader, to_beat = self._store.reader, earlier or needs.row_to_beat(workload, self._device, history)
        tuned = (each for larger in (True, False) for each in reader.neighbours(workload.launch, self._device, larger))
        return Job(
            workload,
            options,
            many_shapes=many_shapes(workload, self.order, tuned),
            stored=(to_beat.config,) if to_beat else (),
            resumed=self._resumed(workload, earlier),
            imported=tuple(reader.imported_sizes(workload.config_id, None)[:_IMPORTED_SEEDS]),
            neighbours=tuple(
                (n.local_size, n.launch_size) for n in most_similar(reader, self._device, workload.launch)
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
            return Outcome(workload, self._device, "skipped" if result == OUT_OF_TIME else "failed", note=result)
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
