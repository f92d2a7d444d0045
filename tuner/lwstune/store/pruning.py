"""Removing tunings without changing what the others serve."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import msgspec

from lwstune.errors import InputError
from lwstune.runtime.serving import Standing
from lwstune.store.database import Store, Stored
from lwstune.store.selection import Selection
from lwstune.workload.results import TIMESTAMP_FORMAT, Tuning


@dataclass(frozen=True)
class Pruning:
    selection: Selection
    older_than_days: float | None = None
    up_to: Standing = Standing.HISTORY  # the highest standing that goes

    def __post_init__(self) -> None:
        if self.older_than_days is not None and not 0 <= self.older_than_days <= 36500:
            raise InputError(f"--older-than: {self.older_than_days} is not a number of days from 0 to 36500")

    @property
    def cutoff(self) -> str | None:
        if not self.older_than_days:
            return None
        return (datetime.now(UTC) - timedelta(days=self.older_than_days)).strftime(TIMESTAMP_FORMAT)

    def doomed(self, store: Store) -> list[Tuning]:
        cutoff = self.cutoff
        return [
            tuning
            for tuning, standing, *_ in store.stored()
            # A withdrawn row stays, or importing an earlier export would serve its size again.
            if (Standing.CURRENT if tuning.withdrawn else standing) <= self.up_to
            and self.selection(tuning)
            and (cutoff is None or tuning.tuned_at < cutoff)
        ]


def self_contained(store: Store, served: Stored) -> Tuning:
    """A served tuning with all that the serving rule takes from its history, so that the history can go."""
    tuning = served.tuning
    sensitive = tuning.size_sensitive or store.reader.size_sensitive(tuning.kernel, tuning.code)
    confirmed_at = None if served.wanted_at == tuning.tuned_at and not tuning.confirmed_at else served.wanted_at
    return msgspec.structs.replace(tuning, size_sensitive=sensitive, confirmed_at=confirmed_at)


def _changed_by_losing_history(store: Store) -> Iterator[Tuning]:
    for served in store.stored(served=True):
        if (whole := self_contained(store, served)) != served.tuning:
            yield whole


def prune(store: Store, pruning: Pruning) -> int:
    """Returns how many tunings went."""
    with store.writing():  # so that a tuning stored meanwhile cannot change which rows are history
        if doomed := pruning.doomed(store):
            store.merge(list(_changed_by_losing_history(store)))
            store.delete(doomed)
        for number, program in pruning.selection.programs(store).items() if pruning.up_to == Standing.CURRENT else ():
            if pruning.cutoff is None or program.seen_at < pruning.cutoff:
                store.connection.execute("DELETE FROM programs WHERE rowid = ?", [number])
    if doomed:
        store.db.vacuum()
    return len(doomed)
