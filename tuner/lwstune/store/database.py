"""The database, for commands: they refuse a file that they cannot use, and leave it alone."""

import os
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import msgspec
from sqlite_utils import Database

from lwstune.errors import CannotRun, InputError
from lwstune.runtime import dbfile
from lwstune.runtime.matching import TUNINGS
from lwstune.store import rows
from lwstune.store.schema import migrations
from lwstune.textfile import replace_text
from lwstune.workload.device import DeviceId
from lwstune.workload.results import AclRow, Entry, Source, Tuning

LOCK_WAIT_S = 120.0


class Store:
    def __init__(self, path: str, connection: sqlite3.Connection) -> None:
        self.path = path
        self.connection = connection
        self.db = Database(connection, execute_plugins=False)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction. It takes the write lock first: upgrading a read lock fails under other writers."""
        self.connection.execute("BEGIN IMMEDIATE")
        with self.connection:
            yield

    def require_writable(self) -> None:
        if not (os.access(self.path, os.W_OK) and os.access(os.path.dirname(self.path), os.W_OK)):
            raise InputError(f"{self.path}: it or its folder is read-only; choose another file with --db")

    def output(self, path: Path) -> AbstractContextManager[TextIO]:
        """A text file made from this database, and never over it."""
        if path.exists() and path.samefile(self.path):
            raise InputError(f"{path}: is the database itself; name another file with -o")
        return replace_text(path)

    def merge(self, entries: Iterable[Entry]) -> int:
        """Add entries, all or none, and count the new sizes. The result does not depend on their order."""
        added = 0
        device_ids: dict[tuple[str, str, int], int] = {}
        with self.writing():
            for entry in entries:
                if isinstance(entry, Source):
                    self._insert("sources", [msgspec.structs.asdict(entry)])
                elif isinstance(entry, AclRow):
                    added += self._merge_acl_row(entry)
                else:
                    kind = entry.device.kind
                    if kind not in device_ids:
                        columns = dict(zip(("platform", "model", "compute_units"), kind, strict=True))
                        device_ids[kind] = self.db.table("devices").lookup(columns)
                    added += self._merge_tuning(entry, device_ids[kind])
        return added

    def _merge_tuning(self, tuning: Tuning, device_id: int) -> int:
        row = rows.tuning_row(tuning, device_id)
        added = self._insert("tunings", [row])
        if tuning.candidates:  # even for a known tuning, which may have come in its slim form
            (tuning_id,) = self.db.execute("SELECT id FROM tunings WHERE uid = ?", [row["uid"]]).fetchone()
            self._insert("candidates", [rows.candidate_row(c, tuning_id, i) for i, c in enumerate(tuning.candidates)])
        return added

    def _merge_acl_row(self, row: AclRow) -> int:
        def contents(row: AclRow) -> tuple[Any, ...]:
            return row.local_size, row.wbsm is not None, row.wbsm or 0, row.headed

        old = next(map(rows.acl_from, self.db.query("SELECT * FROM acl_rows WHERE key = ?", [row.key])), None)
        if old is not None and (old.saved_at, contents(old)) >= (row.saved_at, contents(row)):
            return 0
        self._insert("acl_rows", [rows.acl_row(row)], on_conflict="REPLACE")
        return old is None or contents(old) != contents(row)

    def _insert(self, table: str, records: list[rows.Row], on_conflict: str = "IGNORE") -> int:
        # Table.insert inspects the schema on every call, which would be most of an import's time.
        columns, marks = ", ".join(records[0]), ", ".join("?" * len(records[0]))
        statement = f"INSERT OR {on_conflict} INTO {table} ({columns}) VALUES ({marks})"
        return self.connection.executemany(statement, [tuple(record.values()) for record in records]).rowcount

    def tunings(
        self, *, config_id: str | None = None, device: DeviceId | None = None, served: bool = False, full: bool = False
    ) -> Iterator[Tuning]:
        """Tunings in a stable order. `served` leaves out history; `full` brings the candidates."""
        conditions: dict[str, Sequence[Any]] = {"1": ()}
        if config_id is not None:
            conditions["config_id = ?"] = [config_id]
        if device is not None:
            conditions["platform = ? AND model = ? AND compute_units = ?"] = device.kind
        if served:
            conditions["EXISTS (SELECT 1 FROM best_sizes WHERE tuning_id = t.id)"] = ()
        order = "platform, model, compute_units, config_id, launch_key, scalars, tuned_at, uid"
        parameters = [value for values in conditions.values() for value in values]
        for row in self.db.query(f"{TUNINGS} WHERE {' AND '.join(conditions)} ORDER BY {order}", parameters):
            query = "SELECT * FROM candidates WHERE tuning_id = ? ORDER BY position"
            try:
                yield rows.tuning_from(row, list(self.db.query(query, [row["id"]])) if full else [])
            except (ValueError, TypeError) as error:
                raise dbfile.Unusable(f"row {row['id']} of tunings is damaged ({error})") from None

    def source(self, code: str) -> Source | None:
        row = self.db.execute("SELECT text FROM sources WHERE code = ?", [code]).fetchone()
        try:
            return row and Source(code, row[0])
        except ValueError:
            raise dbfile.Unusable(f"source {code} was edited") from None

    def acl_rows(self) -> Iterator[AclRow]:
        return map(rows.acl_from, self.db.query("SELECT * FROM acl_rows ORDER BY key"))

    def delete(self, tunings: Iterable[Tuning]) -> None:
        """Remove tunings and whatever only they used, and give the space back."""
        uids = [(tuning.uid,) for tuning in tunings]
        with self.writing():
            self.connection.executemany("DELETE FROM tunings WHERE uid = ?", uids)
            self.db.table("candidates").delete_where("tuning_id NOT IN (SELECT id FROM tunings)")
            self.db.table("sources").delete_where("code NOT IN (SELECT code FROM tunings)")
            self.db.table("devices").delete_where("id NOT IN (SELECT device_id FROM tunings)")
        self.db.vacuum()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """The connection as lwstune.matching wants it."""
        self.connection.row_factory = sqlite3.Row
        try:
            yield self.connection
        finally:
            self.connection.row_factory = None


@contextmanager
def open_store(path: dbfile.PathLike | None, *, create: bool = False) -> Iterator[Store]:
    """Open a database, bringing it up to this release's format."""
    file = dbfile.database_path(path)
    if not os.path.exists(file):
        if not create:
            raise InputError(f"{file}: no such database; check --db or LWSTUNE_DB, or run `lwstune tune` first")
        _create(Path(file).resolve())
    try:
        with closing(dbfile.connect(file, LOCK_WAIT_S)) as connection:
            connection.execute("BEGIN")
            with connection:
                version = dbfile.format_version(connection, file)
            store = Store(file, connection)
            if version < dbfile.FORMAT_VERSION:
                with store.writing():
                    migrations.apply(store.db)
            if create:
                store.require_writable()
            yield store
    except (sqlite3.DatabaseError, dbfile.Unusable) as error:
        if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL):
            raise CannotRun(f"{file}: {error}; try again when that is over") from None
        raise InputError(f"{file} cannot be used: {error}. It was left as it is; name another file") from None


@contextmanager
def scratch_store(name: str) -> Iterator[Store]:
    """A database in memory, for asking questions of a text file."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        store = Store(name, connection)
        migrations.apply(store.db)
        yield store


def _create(path: Path) -> None:
    """Make the file appear whole, so that nobody ever meets an empty one, and never replace another's."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
            draft = Path(folder) / path.name
            with closing(Database(draft, execute_plugins=False)) as db:
                migrations.apply(db)
            with suppress(FileExistsError):
                os.link(draft, path)
    except OSError as error:
        raise InputError(f"{path}: cannot be created ({error.strerror}); choose another file with --db") from None
