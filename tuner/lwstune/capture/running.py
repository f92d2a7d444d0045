"""`run`: a program with the stored sizes, learning those that are missing."""

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lwstune.capture import journal, native, process
from lwstune.capture.attendant import LOCK_WAIT_S, Attendant
from lwstune.capture.summary import Summary, read_summary
from lwstune.errors import LwstuneError
from lwstune.source.release import release
from lwstune.textfile import replacing
from lwstune.workload.key import digest

_CACHED_PLANS = 8
_SQLITE_HEADER_BYTES = 100  # they hold a count of the file's changes


class Options(NamedTuple):
    learn: bool = True
    keep_own_sizes: bool = False
    rebuild: bool = False


class Run(NamedTuple):
    exit_status: int  # the program's; negative for a signal
    summary: Summary
    was_seen: bool


def _derive_plan(database: str) -> bytes:
    # Here, since these take longer to import than a cached plan takes to use.
    from lwstune.store import plan
    from lwstune.store.database import read_store

    with read_store(database, LOCK_WAIT_S) as store:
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


def _plan_or_problem(database: str, spare: Path) -> tuple[Path | None, str]:
    """The program runs whatever the state of the database."""
    try:
        return _plan_for(database, spare), ""
    except FileNotFoundError:
        return None, ""
    except OSError as error:
        return None, f"{database}: {error.strerror}"
    except LwstuneError as error:
        return None, str(error)


def _settings(database: str, plan: Path | None, options: Options) -> dict[str, str]:
    settings = {"LWSTUNE_PLAN": plan and str(plan), "LWSTUNE_PLAN_OF": database}
    settings |= {"LWSTUNE_KEEP_OWN_SIZES": "1" * options.keep_own_sizes, "LWSTUNE_REBUILD": "1" * options.rebuild}
    return {name: value for name, value in settings.items() if value}


def run(command: Sequence[str], database: str, options: Options, notify: Callable[[str], None]) -> Run:
    process.require_program(command)
    with tempfile.TemporaryDirectory(prefix="lwstune-run-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        plan, problem = _plan_or_problem(database, folder / "plan")
        if problem:
            notify(f"lwstune: {problem}. No stored size is used.")
        elif plan is None and not options.learn:
            notify(f"lwstune: nothing has been tuned into {database} yet, so the program's own sizes are used.")
        attendant = Attendant(folder, database, process.name_of(command), options.learn)
        environment = native.with_library(folder, _settings(database, plan, options) | attendant.settings, command)
        with attendant.attending():
            status = process.wait_for(command, environment)
        if attendant.problem and not problem:
            notify(f"lwstune: {attendant.problem}. What was learned is kept in the cache for the next run.")
        elif attendant.has_stored:
            _plan_or_problem(
                database, folder / "plan"
            )  # all that it needs is loaded now, and would delay the next start
        if options.rebuild and status and journal.refused_binary(folder):
            notify(f"lwstune: {journal.NO_FALLBACK}")
        return Run(status, read_summary(folder, options.learn), journal.was_seen(folder))
