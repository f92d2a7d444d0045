"""What leaves a database, and what enters one."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from lwstune.runtime.dbfile import PathLike
from lwstune.store import acl_file, jsonl, warrants
from lwstune.store.database import Store, open_store, read_store
from lwstune.store.lines import InputFile, input_file
from lwstune.store.pruning import self_contained
from lwstune.store.selection import Selection
from lwstune.workload.results import Entry, Tuning


def entries(store: Store, selection: Selection, slim: bool = False) -> Iterator[Entry]:
    """`slim` keeps what lookups need: the served tunings, with no samples, source or programs."""
    if slim:
        for found in store.stored():
            # A withdrawn row goes too, to correct a database that got its size earlier.
            if (found.standing or found.tuning.withdrawn) and selection(found.tuning):
                yield self_contained(store, found) if found.standing else found.tuning
    else:
        yield from with_sources(filter(selection, store.tunings(full=True)), store)
        yield from selection.programs(store).values()
    yield from selection.acl_rows(store)


def with_sources(tunings: Iterable[Tuning], store: Store) -> Iterator[Entry]:
    codes = set()
    for tuning in tunings:
        codes.add(tuning.code)
        yield tuning
    yield from filter(None, map(store.source, sorted(codes)))


def read(path: Path) -> Iterator[Entry]:
    with input_file(path) as file:
        yield from _parse(file)


def _parse(file: InputFile) -> Iterator[Entry]:
    """The entries of an export, another database or an ACL file, told apart by how they begin."""
    start = file.start()
    if start.startswith("SQLite format 3"):
        with read_store(file.path) as other:
            for entry in entries(other, Selection()):
                if isinstance(entry, Tuning) and not entry.withdrawn:
                    jsonl.refuse_unfit(entry, f"{file}: {entry.config_id}", "remove it there with `lwstune prune`")
                yield entry
    elif any(line.lstrip().startswith("{") for line in start.splitlines()):
        yield from jsonl.parse(file)
    else:
        yield from acl_file.parse(file)


def import_files(
    paths: Sequence[Path], database: PathLike | None, overrides: Sequence[str] = ()
) -> tuple[int, set[str]]:
    """All of them or, if one is malformed, none. Returns how many sizes were new, and the kernels with no warrant."""
    with ExitStack() as stack:
        files = [stack.enter_context(input_file(path)) for path in paths]
        # A bad file is refused before a database is created or locked.
        codes = {entry.code for entry in chain.from_iterable(map(_parse, files)) if isinstance(entry, Tuning)}
        with open_store(database, create=True) as store:
            found = chain.from_iterable(_parse(file) for file in files if not file.path.samefile(store.path))
            added = store.merge(warrants.as_imported(e, overrides) if isinstance(e, Tuning) else e for e in found)
            warrants.judge_claims(store)
            query = "SELECT kernel, code FROM tunings GROUP BY 1, 2 HAVING min(warrant IN ('', 'claimed'))"
            return added, {kernel for kernel, code in store.connection.execute(query) if code in codes}
