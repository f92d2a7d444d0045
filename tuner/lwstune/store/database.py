"""The database, for commands: they refuse a file that they cannot use, and leave it alone."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import msgspec

from lwstune.errors import CannotRun, InputError
from lwstune.runtime import dbfile, schema
from lwstune.runtime.reader import Reader
from lwstune.runtime.serving import Standing
from lwstune.runtime.standings import Group, update_standings
from lwstune.store import program_rows, rows
from lwstune.textfile import create_whole, write_error
from lwstune.workload.acl import spell_config_id
from lwstune.workload.device import DeviceId
from lwstune.workload.results import NOTES, AclRow, Entry, Program, Source, Tuning, Warrant

if TYPE_CHECKING:
    from sqlite_utils import Database

LOCK_WAIT_S = 120.0

_TUNINGS = "SELECT t.*, platform, model, compute_units FROM tunings t JOIN devices d ON d.id = device_id"
_ORDER = "platform, model, compute_units, config_id, launch_key, scalars, tuned_at, uid"
_ONCE_TRUE = ("size_sensitive", "withdrawn", "reordered")
_MACHINE_ERRORS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


class Stored(NamedTuple):
    """A tuning, with what the serving rule makes of it."""

    tuning: Tuning
    standing: Standing
    wanted_at: str
    launch_key: str
    row_id: int


class Store:
    def __init__(self, path: str, connection: sqlite3.Connection) -> None:
        self.path = path
        self.connection = connection
        self.reader = Reader(connection)

    @cached_property
    def db(self) -> "Database":
        """Its import takes longer than all else that `run` adds to a program, so adding and reading rows do without."""
        from sqlite_utils import Database

        return Database(self.connection, execute_plugins=False)

    def _query(self, query: str, values: Sequence[object] = ()) -> Iterator[rows.Row]:
        cursor = self.connection.execute(query, values)
        names = [column[0] for column in cursor.description]
        return (dict(zip(names, row, strict=True)) for row in cursor)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction. It takes the write lock first: upgrading a read lock fails under other writers."""
        if self.connection.in_transaction:
            yield
            return
        self.connection.execute("BEGIN IMMEDIATE")
        with self.connection:
            yield

    def merge(self, entries: Iterable[Entry]) -> int:
        """Add entries, all or none, and count the new sizes. The result does not depend on their order."""
        added = 0
        device_ids: dict[tuple[str, str, int], int] = {}
        with self.writing():
            # In a table, so that memory stays level however long the import is.
            self.connection.execute("CREATE TEMP TABLE changed (c, d, l, PRIMARY KEY (c, d, l)) WITHOUT ROWID")
            for entry in entries:
                if isinstance(entry, Source):
                    self._insert("sources", [msgspec.structs.asdict(entry)])
                elif isinstance(entry, AclRow):
                    added += self._merge_acl_row(entry)
                elif isinstance(entry, Program):
                    program_rows.put(self.connection, msgspec.to_builtins(entry), if_later=True)
                else:
                    kind = entry.device.kind
                    if kind not in device_ids:
                        columns = dict(zip(("platform", "model", "compute_units"), kind, strict=True))
                        self._insert("devices", [columns])
                        query = "SELECT id FROM devices WHERE (platform, model, compute_units) = (?, ?, ?)"
                        (device_ids[kind],) = self.connection.execute(query, kind).fetchone()
                    added += self._merge_tuning(entry, device_ids[kind])
            update_standings(self.connection, self.connection.execute("SELECT * FROM changed"))
            self.connection.execute("DROP TABLE changed")
        return added

    def _merge_tuning(self, tuning: Tuning, device_id: int) -> int:
        row = rows.tuning_row(tuning, device_id)
        added = self._insert("tunings", [row])
        if not added:
            self._merge_notes(row)
        if tuning.candidates:  # even for a known tuning, which may have come in its slim form
            (tuning_id,) = self.connection.execute("SELECT id FROM tunings WHERE uid = ?", [row["uid"]]).fetchone()
            self._insert("candidates", [rows.candidate_row(c, tuning_id, i) for i, c in enumerate(tuning.candidates)])
        group: Group = tuning.config_id, device_id, row["launch_key"]
        self.connection.execute("INSERT OR IGNORE INTO changed VALUES (?, ?, ?)", group)
        return added

    def _merge_notes(self, new: rows.Row) -> None:
        """Of two copies of a tuning, the one confirmed later has the notes. A warning or warrant in either stays."""

        def freshness(row: rows.Row) -> tuple[object, ...]:
            texts = (row[name] or "" for name in ("confirmed_at", "group_reason", "program", "source_name", "macros"))
            return row["group_blind"] is not None, *texts, row["group_blind"] or 0, row["override"], row["share"] or 0

        (old,) = self._query(f"SELECT {', '.join(NOTES)} FROM tunings WHERE uid = ?", [new["uid"]])
        notes = {name: max(old, new, key=freshness)[name] for name in NOTES}
        notes |= {name: old[name] or new[name] for name in _ONCE_TRUE}
        notes["warrant"] = max(old["warrant"], new["warrant"], key=get_args(Warrant).index)
        notes["confirmed_at"] = max(old["confirmed_at"] or "", new["confirmed_at"] or "") or None
        if notes != old:
            columns = ", ".join(f"{name} = ?" for name in notes)
            self.connection.execute(f"UPDATE tunings SET {columns} WHERE uid = ?", [*notes.values(), new["uid"]])

    def _merge_acl_row(self, row: AclRow) -> int:
        def contents(row: AclRow) -> tuple[Any, ...]:
            return row.local_size, row.wbsm is not None, row.wbsm or 0, row.headed

        old = next(map(rows.acl_from, self._query("SELECT * FROM acl_rows WHERE key = ?", [row.key])), None)
        if old is not None and (old.saved_at, contents(old)) >= (row.saved_at, contents(row)):
            return 0
        self._insert("acl_rows", [rows.acl_row(row)], on_conflict="REPLACE")
        return old is None or contents(old) != contents(row)

    def _insert(self, table: str, records: list[rows.Row], on_conflict: str = "IGNORE") -> int:
        # Table.insert inspects the schema on every call, which would be most of an import's time.
        columns, marks = ", ".join(records[0]), ", ".join("?" * len(records[0]))
        statement = f"INSERT OR {on_conflict} INTO {table} ({columns}) VALUES ({marks})"
        return self.connection.executemany(statement, [tuple(record.values()) for record in records]).rowcount

    def stored(
        self,
        *,
        config_id: str | None = None,
        device: DeviceId | None = None,
        launch_key: str | None = None,
        served: bool = False,
        unwarranted_too: bool = False,
        full: bool = False,
    ) -> Iterator[Stored]:
        """In a stable order: launch by launch, oldest first. `served` leaves out history; `full` brings candidates."""
        wanted = "(+standing > 0 OR warrant = '')" if unwarranted_too else "+standing > 0"
        conditions: dict[str, Sequence[Any]] = {wanted if served else "1": ()}
        if config_id is not None:
            conditions["config_id = ?"] = [spell_config_id(config_id)]
        if device is not None:
            conditions["platform = ? AND model = ? AND compute_units = ?"] = device.kind
        if launch_key is not None:
            conditions["launch_key = ?"] = [launch_key]
        values = [value for values in conditions.values() for value in values]
        for row in self._query(f"{_TUNINGS} WHERE {' AND '.join(conditions)} ORDER BY {_ORDER}", values):
            yield Stored(
                self._tuning(row, full), Standing(row["standing"]), row["wanted_at"], row["launch_key"], row["id"]
            )

    def tunings(
        self, *, config_id: str | None = None, device: DeviceId | None = None, served: bool = False, full: bool = False
    ) -> Iterator[Tuning]:
        return (found.tuning for found in self.stored(config_id=config_id, device=device, served=served, full=full))

    def tuning(self, row_id: int, full: bool = False) -> Tuning:
        """The whole record of a row that `reader` found."""
        (row,) = self._query(f"{_TUNINGS} WHERE t.id = ?", [row_id])
        return self._tuning(row, full)

    def _tuning(self, row: rows.Row, full: bool) -> Tuning:
        query = "SELECT * FROM candidates WHERE tuning_id = ? ORDER BY position"
        try:
            return rows.tuning_from(row, list(self._query(query, [row["id"]])) if full else [])
        except (ValueError, TypeError) as error:
            raise dbfile.Unusable(f"row {row['id']} of tunings is damaged ({error})") from None

    def source(self, code: str) -> Source | None:
        row = self.connection.execute("SELECT text FROM sources WHERE code = ?", [code]).fetchone()
        try:
            return row and Source(code, row[0])
        except (ValueError, TypeError, AttributeError):
            raise dbfile.Unusable(f"source {code} was edited") from None

    def acl_rows(self) -> Iterator[AclRow]:
        for row in self._query("SELECT * FROM acl_rows ORDER BY key"):
            try:
                yield rows.acl_from(row)
            except ValueError as error:
                raise dbfile.Unusable(f"row {row['key']!r} of acl_rows is damaged ({error})") from None

    def programs(self) -> Iterator[tuple[int, Program]]:
        """Each with its row's id."""
        for number, record in self.connection.execute(
            "SELECT rowid, record FROM programs ORDER BY name, devices, kind"
        ):
            try:
                yield number, msgspec.json.decode(record, type=Program)
            except (ValueError, TypeError) as error:
                raise dbfile.Unusable(f"row {number} of programs is damaged ({error})") from None

    def delete(self, tunings: Iterable[Tuning]) -> None:
        """Remove tunings and whatever only they used."""
        with self.writing():
            groups: set[Group] = set()
            for code, *uid in [(tuning.code, tuning.uid) for tuning in tunings]:
                self.connection.execute("DELETE FROM proven_kernels WHERE code = ?", [code])
                groups.update(
                    self.connection.execute("SELECT config_id, device_id, launch_key FROM tunings WHERE uid = ?", uid)
                )
                self.connection.execute("DELETE FROM tunings WHERE uid = ?", uid)
            update_standings(self.connection, groups)
            self.db.table("candidates").delete_where("tuning_id NOT IN (SELECT id FROM tunings)")
            self.db.table("sources").delete_where(
                "code NOT IN (SELECT code FROM tunings UNION SELECT code FROM proven_kernels)"
            )
            self.db.table("devices").delete_where("id NOT IN (SELECT device_id FROM tunings)")

    def migrate(self) -> None:
        if schema.needs_migration(self.connection):
            with self.writing():
                schema.migrate(self.connection)


@contextmanager
def _connected(file: str, wait_s: float | None = None) -> Iterator[sqlite3.Connection]:
    """A connection to one of our databases. Whatever goes wrong with the file meanwhile becomes a message."""
    if not os.path.exists(file):
        raise InputError(f"{file}: no such database; check --db or LWSTUNE_DB, or run `lwstune tune` first")
    try:
        with closing(dbfile.connect(file, wait_s or LOCK_WAIT_S)) as connection:
            connection.execute("BEGIN")
            with connection:
                dbfile.format_version(connection, file)
            yield connection
    except (sqlite3.DatabaseError, dbfile.Unusable) as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _MACHINE_ERRORS:
            cure = "check that its disk and the temporary folder have room, and that no other program holds it"
            raise CannotRun(f"{file}: {error}; {cure}") from None
        raise InputError(f"{file} cannot be used: {error}. It was left as it is; name another file") from None


@contextmanager
def open_store(path: dbfile.PathLike | None, *, create: bool = False, wait_s: float | None = None) -> Iterator[Store]:
    """Open a database to change it, bringing it up to this release's format."""
    file = dbfile.database_path(path)
    if create and not os.path.exists(file):
        _create(Path(file).resolve())
    with _connected(file, wait_s) as connection:
        if not (os.access(file, os.W_OK) and os.access(os.path.dirname(os.path.realpath(file)), os.W_OK)):
            raise InputError(f"{file}: it or its folder is read-only; choose another file with --db")
        store = Store(file, connection)
        store.migrate()
        yield store


@contextmanager
def read_store(path: dbfile.PathLike | None, wait_s: float | None = None) -> Iterator[Store]:
    """A private copy of a database as it is now.

    However slowly it is read, no writer waits for it. A file of an older format stays as its own release wrote it.
    """
    file = dbfile.database_path(path)
    with _connected(file, wait_s) as connection, closing(schema.private_copy(connection)) as copy:
        yield Store(file, copy)


def refuse_unusable(path: dbfile.PathLike | None) -> None:
    """Raise over a file that the runtime would only warn about."""
    if os.path.exists(file := dbfile.database_path(path)):
        with _connected(file):
            pass


@contextmanager
def scratch_store(name: str) -> Iterator[Store]:
    """A database in memory, for asking questions of a text file."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        store = Store(name, connection)
        store.migrate()
        yield store


def _create(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch_store(str(path)) as empty:
            create_whole(path, empty.connection.serialize())
    except OSError as error:
        raise write_error(path, error, "choose another file with --db") from None
