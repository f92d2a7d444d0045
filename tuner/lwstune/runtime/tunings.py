"""The read-only lookup that programs use at launch."""

import os
import sqlite3
import time
import warnings
from _thread import RLock  # `threading` would add a tenth to the time of our import
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Protocol, TypeVar
from weakref import ref

from lwstune.errors import TuningWarning
from lwstune.runtime import dbfile, matching, nearest
from lwstune.runtime.hit import Hit, miss
from lwstune.runtime.reader import Reader
from lwstune.runtime.warrant import Situation
from lwstune.workload import sizes
from lwstune.workload.acl import spell_config_id
from lwstune.workload.config import Splits
from lwstune.workload.device import identify
from lwstune.workload.fitting import Group
from lwstune.workload.key import Launch, Scalars, Size
from lwstune.workload.sizes import Limits

T = TypeVar("T")

LOCK_WAIT_S = 0.5
RETRY_LOCKED_S = 5.0
MEMO_LIMIT = 1 << 17

# A child forked while another thread is inside SQLite would inherit its mutexes, locked for good.
_reading = RLock()
os.register_at_fork(before=_reading.acquire, after_in_parent=_reading.release, after_in_child=_reading.release)


class Dependent(Protocol):
    """Something that remembers our answers."""

    def forget(self) -> None: ...


class Tunings:
    """Stored local sizes. Answers are remembered; `refresh` sees what was tuned since.

    `nearest=False`, or LWSTUNE_NEAREST=0, serves measured sizes only.
    """

    def __init__(self, path: dbfile.PathLike | None = None, *, nearest: bool | None = None) -> None:
        self.path = dbfile.database_path(path)
        self.nearest = os.environ.get("LWSTUNE_NEAREST") != "0" if nearest is None else nearest
        self._dependents: set[ref[Dependent]] = set()
        self._memo: dict[Any, Any] = {}
        self._warned: set[str] = set()
        self._locked_until = 0.0
        self._converted: tuple[object, sqlite3.Connection] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy for another process remembers nothing."""
        return {"path": self.path, "nearest": self.nearest}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Tunings.__init__(self, **state)

    def refresh(self) -> None:
        self._memo.clear()
        self._locked_until = 0.0
        for reference in self._dependents.copy():  # other threads may add to it meanwhile
            if dependent := reference():
                dependent.forget()

    def on_refresh(self, dependent: Dependent) -> None:
        """Have `refresh` make it forget too, without keeping it alive."""
        self._dependents.add(ref(dependent, self._dependents.discard))

    def lookup(
        self, device: Any, config_id: str, global_size: Sequence[int] | None = None, parameters: bool = False
    ) -> Hit:
        """The size stored under a config_id for a pyopencl device. Never raises over the database.

        `parameters=True` promises to build with `hit.parameters` and to launch with `hit.global_size`.
        Without it, a tuning that needs either is a miss.
        """
        try:
            return self._memo[device, config_id, global_size, parameters]  # type: ignore[no-any-return]
        except KeyError:
            key: object = device, config_id, global_size, parameters
        except TypeError:
            key = None
        identity = identify(device)
        extent = None if global_size is None else tuple(map(int, global_size))
        key = key or (identity, config_id, extent, parameters)
        limits, name = sizes.device_limits(device), spell_config_id(config_id)

        def find(reader: Reader) -> Hit:
            hit, tuned_here = matching.by_config_id(reader, identity, limits, name, extent, parameters)
            if tuned_here or not self.nearest:
                return hit
            return nearest.imported(reader, identity, limits, name, extent) or hit

        hit: Hit = self._memo.get(key) or self._answer(find, extent)
        return self._remember(key, hit)

    def resolve(
        self, device: Any, launch: Launch, limits: Limits, preferred: Group | None = None, splits: Splits | None = None
    ) -> Hit:
        """The split and size for a built-in. An untuned launch gets the nearest or, given a group, the rule's."""
        splits = splits or {(): launch.global_size}
        key = device, launch, limits, *splits
        if known := self._memo.get(key):
            return known  # type: ignore[no-any-return]
        identity = identify(device)

        def find(reader: Reader) -> Hit:
            hit = matching.by_launch(reader, identity, limits, launch, None, builds=True)
            if hit.status != "miss" and hit.setting not in splits:
                hit = miss("the stored split of work cannot be used here")
            return self._or_nearest(
                hit, lambda: nearest.for_built_in(reader, identity, limits, launch, preferred, splits)
            )

        hit = self._answer(find, launch.global_size)
        if hit.status == "miss" and self.nearest and preferred:
            hit = nearest.by_rule(limits, preferred, splits, hit)
        return self._remember(key, hit)

    def choose(self, device: Any, launch: Launch, limits: Limits, situation: Situation) -> Hit:
        """The size for a launch of any other kernel, if it has a warrant. An unedited program gets no parameters."""
        identity = identify(device)

        def find(reader: Reader) -> Hit:
            hit = matching.by_launch(reader, identity, limits, launch, situation, not situation.unedited)
            if launch.space:
                return hit
            return self._or_nearest(hit, lambda: nearest.for_own_kernel(reader, identity, limits, launch, situation))

        return self._answer(find, launch.global_size)

    def _or_nearest(self, hit: Hit, guess: Callable[[], Hit | None]) -> Hit:
        guessed = guess() if hit.status == "miss" and self.nearest else None
        return guessed._replace(reason=f"{guessed.reason}; {hit.reason}") if guessed else hit

    def about_code(self, query: Callable[[Reader, str, str], T], kernel: str, code: str) -> T | None:
        """The remembered answer to one of the Reader's questions about a kernel. None if there is no database."""
        if (key := (query, kernel, code)) in self._memo:
            return self._memo.get(key)
        found = self._read(lambda reader: query(reader, kernel, code))
        return self._remember(key, None if isinstance(found, str) else found)

    def specialized(self, row_id: int) -> tuple[str, Scalars] | None:
        """What came of a row's search for variants, as JSON, and the integers that the row pins."""

        def find(reader: Reader) -> tuple[str, Scalars] | None:
            rows = reader.rows("t.id = ?", [row_id])
            return (text, rows[0].scalars) if rows and (text := reader.specialized(row_id)) else None

        found = self._read(find)
        return None if isinstance(found, str) else found

    @property
    def locked(self) -> bool:
        """Whether a writer's lock has just hidden the true answers, so that none may be remembered."""
        return time.monotonic() < self._locked_until

    def _remember(self, key: object, value: T) -> T:
        if len(self._memo) >= MEMO_LIMIT:
            self._memo.clear()
        if not self.locked:
            self._memo[key] = value
        return value

    def _answer(self, find: Callable[[Reader], Hit], global_size: Size | None) -> Hit:
        hit = self._read(find)
        if isinstance(hit, str):
            return Hit("miss", None, global_size, hit)
        if hit.status == "stale":
            self._warn_once(f"{self.path}: {hit.reason}. The old sizes are used; run `lwstune tune` again.")
        return hit._replace(global_size=hit.global_size or global_size, reason=f"{hit.reason} (read {self.path})")

    def _read(self, query: Callable[[Reader], T]) -> T | str:
        """Run `query`, or say why not. A connection for each keeps threads, forks and replaced files simple."""
        if not os.path.exists(self.path):
            return f"there is no database at {self.path}"
        with _reading:
            if self.locked:
                return f"{self.path} is locked by a writer"
            try:
                db = dbfile.connect(self.path, LOCK_WAIT_S)
                try:
                    db.execute("PRAGMA query_only = 1")
                    db.execute("BEGIN")
                    is_current = dbfile.format_version(db, self.path) == dbfile.FORMAT_VERSION
                    return query(Reader(db if is_current else self._in_this_format(db)))
                finally:
                    db.close()
            # The last three are how a row with damaged contents shows.
            except (sqlite3.Error, dbfile.Unusable, OSError, ValueError, TypeError, ArithmeticError) as error:
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                    self._locked_until = time.monotonic() + RETRY_LOCKED_S
                problem = f"{self.path} cannot be used: {error}"
        self._warn_once(f"{problem}. No stored size is used.")
        return problem

    def _in_this_format(self, db: sqlite3.Connection) -> sqlite3.Connection:
        """A lookup never writes, so a file of an older format is read through a copy, until it changes."""
        from lwstune.runtime.schema import private_copy

        status = os.stat(self.path)
        state = status.st_ino, status.st_size, status.st_ctime_ns
        if self._converted is None or self._converted[0] != state:
            self._converted = state, private_copy(db)
        return self._converted[1]

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, TuningWarning, stacklevel=5)


def open_tunings(tunings: Tunings | dbfile.PathLike | None) -> Tunings:
    """What a `tunings=` argument means. Callers that name one file share one Tunings."""
    if isinstance(tunings, Tunings):
        return tunings
    return _shared(os.fspath(tunings or os.environ.get("LWSTUNE_DB", "")))


@cache
def _shared(path: str) -> Tunings:
    return Tunings(path)
