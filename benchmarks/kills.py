"""Kills programs that learn, and `run` itself, at random moments, three at a time on one database.

    python benchmarks/kills.py [KILLS]

The programs run on the tests' simulated GPU. After each round, every row that was ever seen must still be there.
"""

import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import stand_in
from lwstune.capture import native

AT_ONCE = 3


def rows_in(database):
    if not database.exists():
        return set()
    with closing(sqlite3.connect(database, timeout=30)) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        return {uid for (uid,) in db.execute("SELECT uid FROM tunings")}


def main(folder, kills):
    program, driver = stand_in.HERE / "learner.c", stand_in.HERE / "simulated.c"
    client, environment = stand_in.build(folder, native.library(), program, driver_source=driver)
    environment |= {"SIMULATED_DRIVER": str(folder / "driver" / "libOpenCL.so.1"), "SIMULATED_BEST": "64"}
    environment |= {"XDG_CACHE_HOME": str(folder), "TMPDIR": str(folder), "CLIENT_SOURCE": stand_in.REAL_SOURCE}
    database, seen, dice = folder / "tunings.db", set(), random.Random(0)

    def start(number):
        program = client, "1", "100000000", str(256 * number), "3", "200"
        command = sys.executable, "-m", "lwstune", "run", "--db", database, "--", *program
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(command, env=environment, **quiet)

    for first in range(1, kills + 1, AT_ONCE):
        runs = [start(first + index) for index in range(AT_ONCE)]
        time.sleep(dice.uniform(0.2, 1.2) if seen else 3)
        for run in runs:  # the program first, so that `run` may die while it stores
            while not (programs := [each for each in psutil.Process(run.pid).children() if each.name() == "client"]):
                time.sleep(0.01)
            programs[0].kill()
        for run in runs[1:]:
            time.sleep(dice.uniform(0, 0.3))
            run.kill()
        for run in runs:
            run.wait()
        now = rows_in(database)
        if seen - now:
            sys.exit(f"{len(seen - now)} rows were lost after {first + AT_ONCE - 1} kills")
        seen = now
    print(f"{first + AT_ONCE - 1} programs were killed, and two in three of their `run`s; {len(seen)} rows, none lost")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        main(Path(name), int(sys.argv[1]) if sys.argv[1:] else 200)
