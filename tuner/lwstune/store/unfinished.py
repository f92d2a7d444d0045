"""What a search has measured so far. No lookup reads it, and it goes when the search's result is stored."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec

from lwstune.workload.key import compact_json
from lwstune.workload.results import Candidate

if TYPE_CHECKING:
    from lwstune.store.database import Store


def keep(store: "Store", search: str, candidates: Iterable[Candidate]) -> None:
    rows = [(search, compact_json(c.config), msgspec.json.encode(c).decode()) for c in candidates]
    with store.writing():
        store.connection.executemany("INSERT OR REPLACE INTO unfinished VALUES (?, ?, ?)", rows)


def kept(store: "Store", search: str) -> list[Candidate]:
    """Nothing if a row is damaged, since all of it can be measured again."""
    rows = store.connection.execute("SELECT candidate FROM unfinished WHERE search = ?", [search])
    try:
        return [msgspec.json.decode(text, type=Candidate) for (text,) in rows]
    except (msgspec.DecodeError, TypeError):
        return []


def drop(store: "Store", search: str) -> None:
    store.connection.execute("DELETE FROM unfinished WHERE search = ?", [search])
