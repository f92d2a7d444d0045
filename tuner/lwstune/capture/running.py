"""`run`: a program with the stored sizes, learning those that are missing."""

import os
import sqlite3
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from lwstune.capture import journal, native, process
from lwstune.capture.attendant import LOCK_WAIT_S, Attendant, home_for
from lwstune.capture.pace import Pace
from lwstune.capture.summary import Summary, read_summary
from lwstune.errors import LwstuneError
from lwstune.runtime import dbfile
from lwstune.source.release import release
from lwstune.store import program_rows
from lwstune.textfile import replacing
from lwstune.workload.key import digest

_CACHED_PLANS = 8
_SQLITE_HEADER_BYTES = 100  # they hold a count of the file's changes
_CHANGES = slice(24, 28)
_NOTE_WAIT_S = 0.25  # a run's figures are not worth more of a wait


class Options(NamedTuple):
    learn: bool = True
    keep_own_sizes: bool = False
    rebuild: bool = False
    on: str = ""  # the TARGET that the program is on
    specialize: bool = False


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


def _stamp(database: str) -> tuple[str, int]:
    """It changes with the database, and with the installed lwstune. With it, the count of the database's changes."""
    with open(database, "rb") as file:
        files = os.fstat(file.fileno()), native.LIBRARY.stat()
        states = [(state.st_ino, state.st_size, state.st_ctime_ns) for state in files]
        header = file.read(_SQLITE_HEADER_BYTES)
    return digest(repr((database, states, release(), header))), int.from_bytes(header[_CHANGES])


def _plan_name(stamp: str, home: Path) -> str:
    """That of an earlier state, if only runs' figures were noted since."""
    with suppress(OSError, ValueError):
        noted, name = (home / "plan-name").read_text().split()
        if noted == stamp and name.isalnum():
            return name
    return stamp


def _note(program: dict[str, Any], database: str, home: Path) -> None:
    """For the report. The plan stays good, and a file that an earlier release can still read is left so."""
    before, changes = _stamp(database)
    with closing(dbfile.connect(database, _NOTE_WAIT_S)) as connection, connection:
        connection.execute("BEGIN IMMEDIATE")
        if dbfile.format_version(connection, database) == dbfile.FORMAT_VERSION:
            program_rows.put(connection, program)
    after, changes_now = _stamp(database)
    if changes_now == changes + 1:  # so nobody else wrote meanwhile
        with replacing(home / "plan-name") as draft:
            draft.write_text(f"{after} {_plan_name(before, home)}")


def _remember(name: str, summary: Summary, database: str, home: Path) -> None:
    program = {"name": name, "devices": summary.devices, "kind": "learning" if summary.run.trials else "run"}
    seen_at = datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
    figures = {"seen_at": seen_at, "parts": list(map(asdict, summary.parts)), "run": asdict(summary.run)}
    with suppress(OSError, LwstuneError, sqlite3.Error, dbfile.Unusable):  # the terminal has the figures too
        if not os.path.exists(database):
            from lwstune.store.database import open_store

            with open_store(database, create=True):
                pass
        _note(program | figures, database, home)


def _plan_for(database: str, spare: Path, home: Path) -> Path:
    """In the cache if possible, where a process that outlives `run` still finds it."""
    cached = native.user_cache().absolute() / "lwstune" / "plans" / _plan_name(_stamp(database)[0], home)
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


def _plan_or_problem(database: str, spare: Path, home: Path) -> tuple[Path | None, str]:
    """The program runs whatever the state of the database."""
    try:
        return _plan_for(database, spare, home), ""
    except FileNotFoundError:
        return None, ""
    except OSError as error:
        return None, f"{database}: {error.strerror}"
    except LwstuneError as error:
        return None, str(error)


def _settings(database: str, plan: Path | None, options: Options) -> dict[str, str]:
    settings = {"LWSTUNE_PLAN": plan and str(plan), "LWSTUNE_PLAN_OF": database}
    settings |= {"LWSTUNE_KEEP_OWN_SIZES": "1" * options.keep_own_sizes, "LWSTUNE_REBUILD": "1" * options.rebuild}
    settings["LWSTUNE_SPECIALIZE"] = "1" * options.specialize
    return {name: value for name, value in settings.items() if value}


def _say_if_no_variants(notify: Callable[[str], None]) -> None:
    from lwstune.opencl import variant_cache

    if forced := variant_cache.forced_by():
        notify(f"lwstune: {forced} changes every build, so no variant is used; unset it")
    elif not variant_cache.is_writable():
        folder = variant_cache.folder()
        notify(f"lwstune: the cache {folder} cannot be written, so no variant is learned; set XDG_CACHE_HOME")


def run(command: Sequence[str], database: str, options: Options, notify: Callable[[str], None]) -> Run:
    process.require_program(command, options.on)
    with tempfile.TemporaryDirectory(prefix="lwstune-run-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        home = home_for(database, folder)
        plan, problem = _plan_or_problem(database, folder / "plan", home)
        if problem:
            notify(f"lwstune: {problem}. No stored size is used.")
        elif plan is None and not options.learn:
            notify(f"lwstune: nothing has been tuned into {database} yet, so the program's own sizes are used.")
        if options.specialize:
            _say_if_no_variants(notify)
        attendant = Attendant(folder, database, process.name_of(command), options.learn, options.on)
        settings = _settings(database, plan, options) | attendant.settings
        pace = Pace(folder)
        with attendant.attending(), pace.watching():
            status = native.wait_for(command, folder, settings, options.on)
        summary = read_summary(folder)
        if options.learn and summary.parts and not (problem or attendant.problem):
            points = () if options.on else tuple(pace.points)  # a device's counters come home only at the end
            timed = replace(summary.run, seconds=pace.points[-1][0], pace=points)
            _remember(process.name_of(command), summary._replace(run=timed), database, home)
        if attendant.problem and not problem:
            notify(f"lwstune: {attendant.problem}. What was learned is kept in the cache for the next run.")
        elif attendant.has_stored:  # all that the plan needs is loaded now, and would delay the next start
            _plan_or_problem(database, folder / "plan", home)
        if options.rebuild and status and journal.refused_binary(folder):
            notify(f"lwstune: {journal.NO_FALLBACK}")
        return Run(status, summary, journal.was_seen(folder))
