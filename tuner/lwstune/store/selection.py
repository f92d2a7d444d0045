"""Choosing stored tunings by device and suite, and grouping them by launch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from lwstune.runtime.serving import Standing
from lwstune.store.database import Store, Stored
from lwstune.workload.acl import split_acl_key
from lwstune.workload.device import DeviceId
from lwstune.workload.key import Scalars
from lwstune.workload.names import Namer, namer
from lwstune.workload.problem import Workload
from lwstune.workload.results import AclRow, Program, Tuning


@dataclass(frozen=True)
class Selection:
    device: str | None = None  # part of a platform's or model's name
    workloads: Sequence[Workload] | None = None  # with any code, so that a baseline can be exported after an edit

    @cached_property
    def _launches(self) -> dict[tuple[str, str], list[Scalars]]:
        launches = defaultdict(list)
        for workload in self.workloads or ():
            launches[workload.config_id, workload.launch.key].append(workload.launch.scalars)
        return launches

    def _has(self, device: Tuning | DeviceId) -> bool:
        return self.device is None or self.device.lower() in f"{device.platform} {device.model}".lower()

    def __call__(self, tuning: Tuning) -> bool:
        if not self._has(tuning):
            return False
        if self.workloads is None:
            return True
        key = tuning.launch.problem
        return any(map(key.allows, self._launches.get((tuning.config_id, key.launch), ())))

    def acl_rows(self, store: Store) -> list[AclRow]:
        """ACL's rows name no device, so a selection by device has none."""
        config_ids = {config_id for config_id, _ in self._launches}
        rows = [] if self.device else store.acl_rows()
        return [row for row in rows if self.workloads is None or split_acl_key(row.key)[0] in config_ids]

    def programs(self, store: Store) -> dict[int, Program]:
        """By their rows' ids."""
        names = {workload.program for workload in self.workloads or ()}
        return {
            number: program
            for number, program in store.programs()
            if (self.device is None or any(map(self._has, program.devices)))
            and (self.workloads is None or program.name in names)
        }

    def histories(
        self, store: Store, *, config_id: str | None = None, listed: bool = False, full: bool = False
    ) -> Iterator["History"]:
        """`listed` leaves out the runs that others have superseded."""
        stored = store.stored(config_id=config_id, served=listed, unwarranted_too=True, full=full)
        return by_launch(found for found in stored if self(found.tuning))


class History(NamedTuple):
    """The tunings of one launch on one device, across drivers and code."""

    runs: list[Stored]  # oldest first

    @property
    def served(self) -> list[Stored]:
        """Those that a program can get, first the one that its config_id alone gets."""
        served = (run for run in self.runs if run.standing != Standing.HISTORY)
        return sorted(served, key=lambda run: (run.standing, run.wanted_at), reverse=True)

    @property
    def listed(self) -> list[Stored]:
        """With none served, the last run that lacks only a warrant."""
        return self.served or [run for run in self.runs if not (run.tuning.warrant or run.tuning.withdrawn)][-1:]

    def served_to(self, run: Stored) -> str:
        """Who gets a listed tuning that the config_id alone does not find. Empty for one that it does."""
        if run.standing == Standing.CURRENT:
            return ""
        if run.standing == Standing.HISTORY:
            return "history: no warrant, so tune it again"
        first = self.served[0].tuning
        differences = {
            f"for code {run.tuning.code[:8]}": run.tuning.code != first.code,
            "for another driver": run.tuning.driver != first.driver,
            "for other shared memory or scalars": (run.tuning.sharing, run.tuning.checked)
            != (first.sharing, first.checked),
            f"if {'' if run.tuning.guarded else 'not '}guarded": run.tuning.guarded != first.guarded,
        }
        return " ".join(text for text, differs in differences.items() if differs) or "for these integers only"


def namer_of(histories: Iterable[History]) -> Namer:
    """A row for earlier code or another driver is no further launch."""
    return namer(run.tuning for history in histories for run in history.listed if run.standing != Standing.SERVED)


def by_launch(stored: Iterable[Stored]) -> Iterator[History]:
    """`stored` is in the store's order."""
    for _, runs in groupby(
        stored, lambda s: (s.tuning.device.kind, s.tuning.config_id, s.launch_key, s.tuning.scalars)
    ):
        yield History(list(runs))
