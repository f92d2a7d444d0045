"""`run`: a program with the stored sizes."""

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lwstune.capture import journal, native, process
from lwstune.capture.summary import Summary, read_summary
from lwstune.errors import LwstuneError
from lwstune.source.release import release
from lwstune.textfile import replacing
from lwstune.workload.key import digest

_CACHED_PLANS = 8
_SQLITE_HEADER_BYTES = 100  # they hold a count of the file's changes


class Run(NamedTuple):
    exit_status: int  # the program's; negative for a signal
    summary: Summary
    was_seen: bool


def _derive_plan(database: str) -> bytes:
    # Here, since these take longer to import than a cached plan takes to use.
    from lwstune.store import plan
    from lwstune.store.database import read_store

    with read_store(database) as store:
        return plan.for_run(store)


def _stamp(database: str) -> str:
    """Changes with the database, and with the installed lwstune."""
    with open(database, "rb") as file:
        files = os.fstat(file.fileno()), native.LIBRARY.stat()
        states = [(state.st_ino, state.st_size, state.st_ctime_ns) for state in files]
        return digest(repr((database, states, release(), file.read(_SQLITE_HEADER_BYTES))))


def _plan_for(database: str, spare: Path) -> Path:
    """In the cache if possible, where a process that outlives `run` still finds it."""
    cached = native.user_cache().absolute() / "lwstune" / "plans" / _stamp(database)
    with suppress(OSError):
        os.utime(cached)
        return cached
    plan = _derive_plan(database)
    with suppress(OSError, LwstuneError):
        cached.parent.mkdir(parents=True, exist_ok=True)
        for old in sorted(cached.parent.iterdir(), key=os.path.getmtime)[:-_CACHED_PLANS]:
            old.unlink()
        with replacing(cached) as draft:
            draft.write_bytes(plan)
        return cached
    spare.write_bytes(plan)
    return spare


def _plan_or_empty(database: str, spare: Path, notify: Callable[[str], None]) -> Path:
    """The program runs whatever the state of the database."""
    try:
        return _plan_for(database, spare)
    except FileNotFoundError:
        notify(f"lwstune: nothing has been tuned into {database} yet, so the program's own sizes are used.")
    except OSError as error:
        notify(f"lwstune: {database}: {error.strerror}. The program's own sizes are used.")
    except LwstuneError as error:
        notify(f"lwstune: {error}. The program's own sizes are used.")
    from lwstune.store import plan_file

    spare.write_bytes(plan_file.encode([]))
    return spare


def run(command: Sequence[str], database: str, keep_own_sizes: bool, notify: Callable[[str], None]) -> Run:
    process.require_program(command)
    with tempfile.TemporaryDirectory(prefix="lwstune-run-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        plan = _plan_or_empty(database, folder / "plan", notify)
        environment = native.with_library(folder, {"LWSTUNE_PLAN": str(plan), "LWSTUNE_PLAN_OF": database}, command)
        if keep_own_sizes:
            environment["LWSTUNE_KEEP_OWN_SIZES"] = "1"
        status = process.wait_for(command, environment)
        return Run(status, read_summary(folder), journal.was_seen(folder))
