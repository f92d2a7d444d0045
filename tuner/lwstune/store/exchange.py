"""Choosing what leaves a database, and reading what enters one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

from lwstune.errors import InputError
from lwstune.store import acl, jsonl
from lwstune.store.database import Store, open_store
from lwstune.store.rows import split_acl_key
from lwstune.workload.problem import Workload
from lwstune.workload.results import AclRow, Entry, Tuning


@dataclass(frozen=True)
class Selection:
    device: str | None = None  # part of a platform's or model's name
    workloads: Sequence[Workload] | None = None

    @cached_property
    def _launches(self) -> set[tuple[str, str]]:
        return {(workload.config_id, workload.launch.key) for workload in self.workloads or ()}

    def __call__(self, tuning: Tuning) -> bool:
        on_device = self.device is None or self.device.lower() in f"{tuning.platform} {tuning.model}".lower()
        return on_device and (self.workloads is None or (tuning.config_id, tuning.launch.key) in self._launches)

    def acl_rows(self, store: Store) -> list[AclRow]:
        """ACL's rows name no device, so a selection by device has none."""
        config_ids = {config_id for config_id, _ in self._launches}
        rows = [] if self.device else store.acl_rows()
        return [row for row in rows if self.workloads is None or split_acl_key(row.key)[0] in config_ids]


def by_launch(tunings: Iterable[Tuning]) -> Iterator[list[Tuning]]:
    """The history of each launch on each device, oldest first, given tunings in the store's order."""
    return (
        list(history)
        for _, history in groupby(tunings, lambda t: (t.device.kind, t.config_id, t.launch.key, t.scalars))
    )


def served(history: Sequence[Tuning]) -> Tuning:
    """As the best_sizes view decides: the best of the newest driver and code."""
    newest = max(history, key=lambda tuning: tuning.rank[1:])
    return max((t for t in history if (t.driver, t.code) == (newest.driver, newest.code)), key=lambda t: t.rank)


def entries(store: Store, selection: Selection, slim: bool = False) -> Iterator[Entry]:
    """`slim` keeps what lookups need: for each driver the served tuning, with no samples or source."""
    tunings = filter(selection, store.tunings(full=not slim))
    if slim:
        for history in by_launch(tunings):
            for driver in sorted({tuning.driver for tuning in history}):
                yield served([tuning for tuning in history if tuning.driver == driver])
    else:
        yield from with_sources(tunings, store)
    yield from selection.acl_rows(store)


def with_sources(tunings: Iterable[Tuning], store: Store) -> Iterator[Entry]:
    codes = set()
    for tuning in tunings:
        codes.add(tuning.code)
        yield tuning
    yield from filter(None, map(store.source, sorted(codes)))


def read(path: Path) -> Iterator[Entry]:
    """The entries of an export, another database or an ACL file, told apart by how they begin."""
    try:
        with path.open("rb") as file:
            start = file.read(1024)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    if start.startswith(b"SQLite format 3"):
        with open_store(path) as other:
            yield from entries(other, Selection())
    else:
        yield from (jsonl.read(path) if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") else acl.read(path))


def prunable(store: Store, is_old: Callable[[Tuning], bool], served_too: bool) -> list[Tuning]:
    return [
        tuning
        for history in by_launch(store.tunings())
        for kept in [None if served_too else served(history)]
        for tuning in history
        if tuning is not kept and is_old(tuning)
    ]
