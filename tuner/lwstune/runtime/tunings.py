"""The read-only lookup that programs use at launch."""

import os
import sqlite3
import time
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from lwstune.errors import TuningWarning
from lwstune.runtime import dbfile, matching
from lwstune.runtime.matching import Hit
from lwstune.workload import sizes
from lwstune.workload.device import DeviceId, identify
from lwstune.workload.key import Launch, Size
from lwstune.workload.sizes import Limits

T = TypeVar("T")

LOCK_WAIT_S = 0.5
RETRY_LOCKED_S = 5.0
MEMO_LIMIT = 1 << 17


class Tunings:
    """Stored local sizes. Answers are remembered; `refresh` sees what was tuned since.

    `nearest=False`, or LWSTUNE_NEAREST=0, serves measured sizes only.
    """

    def __init__(self, path: dbfile.PathLike | None = None, *, nearest: bool | None = None) -> None:
        self.path = dbfile.database_path(path)
        self.nearest = os.environ.get("LWSTUNE_NEAREST") != "0" if nearest is None else nearest
        # Callers that cache on top of us keep their entries here too, so that they are dropped with ours.
        self.memo: dict[Any, Any] = {}
        self._warned: set[str] = set()
        self._locked_until = 0.0

    def refresh(self) -> None:
        self.memo.clear()
        self._locked_until = 0.0

    def lookup(self, device: Any, config_id: str, global_size: Sequence[int] | None = None) -> Hit:
        """The size stored under a config_id for a pyopencl device. Never raises over the database."""
        try:
            return self.memo[device, config_id, global_size]  # type: ignore[no-any-return]
        except KeyError:
            key: object = device, config_id, global_size
        except TypeError:
            key = None
        identity = identify(device)
        extent = None if global_size is None else tuple(map(int, global_size))
        key = key or (identity, config_id, extent)
        limits = sizes.device_limits(device)

        def find(db: sqlite3.Connection) -> Hit:
            hit = matching.by_config_id(db, identity, limits, config_id, extent)
            if hit.status != "miss" or not self.nearest or hit.reason.startswith("ambiguous"):
                return hit
            return _imported(db, identity, limits, config_id, extent) or hit

        hit: Hit = self.memo.get(key) or self._answer(find, extent)
        return self.remember(key, hit)

    def resolve(self, device: Any, launch: Launch, limits: Limits, preferred_width: int | None = None) -> Hit:
        """The size for a whole identity. A guarded launch that was never tuned gets the nearest one."""
        key = device, launch, limits
        if known := self.memo.get(key):
            return known  # type: ignore[no-any-return]
        identity = identify(device)
        guessing = self.nearest and launch.guarded

        def find(db: sqlite3.Connection) -> Hit:
            hit = matching.by_launch(db, identity, limits, launch)
            if hit.status != "miss" or not guessing:
                return hit
            if imported := _imported(db, identity, limits, launch.config_id, launch.global_size):
                return imported
            models = matching.neighbours(db, identity, launch)
            if not models:
                return hit
            scores = [sizes.resemble(*model, launch.global_size, limits) for model in models]
            scores += [sizes.rule(launch.global_size, limits, preferred_width)] if preferred_width else []
            reason = f"fitted from the tuning at global size {sizes.show(models[0][1])}; {hit.reason}"
            return _fitted("nearest", launch, limits, scores, reason)

        hit = self._answer(find, launch.global_size)
        if hit.status == "miss" and guessing and preferred_width:
            scores = [sizes.rule(launch.global_size, limits, preferred_width)]
            hit = _fitted("miss", launch, limits, scores, f"{hit.reason}; using the built-in rule")
        return self.remember(key, hit)

    def keyed_positions(self, kernel: str, code: str) -> tuple[int, ...]:
        """The integer arguments whose values some stored tuning of this code depends on."""
        key = kernel, code
        if (known := self.memo.get(key)) is not None:
            return known  # type: ignore[no-any-return]
        found = self._read(lambda db: matching.keyed_positions(db, kernel, code))
        return self.remember(key, () if isinstance(found, str) else found)

    def remember(self, key: object, value: T) -> T:
        """Memoise, unless a writer's lock has just hidden the true answer."""
        if len(self.memo) >= MEMO_LIMIT:
            self.memo.clear()
        if not self.locked:
            self.memo[key] = value
        return value

    @property
    def locked(self) -> bool:
        return time.monotonic() < self._locked_until

    def _answer(self, find: Callable[[sqlite3.Connection], Hit], global_size: Size | None) -> Hit:
        hit = self._read(find)
        if isinstance(hit, str):
            return Hit("miss", None, global_size, hit)
        if hit.status == "stale":
            self._warn_once(f"{self.path}: {hit.reason}. The old sizes are used; run `lwstune tune` again.")
        return hit._replace(global_size=hit.global_size or global_size, reason=f"{hit.reason} (read {self.path})")

    def _read(self, query: Callable[[sqlite3.Connection], T]) -> T | str:
        """Run `query`, or say why not. A connection for each keeps threads, forks and replaced files simple."""
        if self.locked:
            return f"{self.path} is locked by a writer"
        if not os.path.exists(self.path):
            return f"there is no database at {self.path}"
        try:
            db = dbfile.connect(self.path, LOCK_WAIT_S)
            try:
                db.execute("PRAGMA query_only = 1")
                db.execute("BEGIN")
                dbfile.format_version(db, self.path)
                db.row_factory = sqlite3.Row
                return query(db)
            finally:
                db.close()
        # The last three are how a row with damaged contents shows.
        except (sqlite3.Error, dbfile.Unusable, OSError, ValueError, TypeError, ArithmeticError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                self._locked_until = time.monotonic() + RETRY_LOCKED_S
            problem = f"{self.path} cannot be used: {error}"
            self._warn_once(f"{problem}. Default local sizes are used.")
            return problem

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, TuningWarning, stacklevel=5)


def _fitted(status: str, launch: Launch, limits: Limits, scores: list[Callable[[Size], float]], reason: str) -> Hit:
    local_size = sizes.best_fit(sizes.candidates(launch.global_size, True, limits), scores)
    return Hit(status, local_size, sizes.round_up(launch.global_size, local_size), reason)


def _imported(
    db: sqlite3.Connection, device: DeviceId, limits: Limits, config_id: str | None, global_size: Size | None
) -> Hit | None:
    reason = "imported from ACL's tuner and unmeasured here"
    extent = global_size and (*global_size, 1, 1)[:3]
    for size in matching.imported_sizes(db, config_id, device):
        if size == (0, 0, 0):
            return Hit("nearest", None, extent, reason)
        if not sizes.why_illegal(size, extent or size, True, limits):
            return Hit("nearest", size, extent and sizes.round_up(extent, size), reason)
    return None


def open_tunings(tunings: Tunings | dbfile.PathLike | None) -> Tunings:
    """What a `tunings=` argument means. Callers that name one file share one Tunings."""
    if isinstance(tunings, Tunings):
        return tunings
    return _shared(os.fspath(tunings or os.environ.get("LWSTUNE_DB", "")))


@cache
def _shared(path: str) -> Tunings:
    return Tunings(path)
