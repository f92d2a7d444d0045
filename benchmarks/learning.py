"""What `lwstune run` does for any command, by wall time from outside.

    python benchmarks/learning.py [--first 3] [--later 5] [--cold] [--specialize] -- COMMAND...

Each run under `run` stands between two runs alone, and is compared with their mean. A first run has a new database and
an empty cache of lwstune's; with --cold, it and the runs beside it have empty driver caches too. Later runs follow
when a run makes no more trials. The command must print the same every time. `run`'s start-up is that of `run -- true`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median, stdev

MOST_RUNS_TO_SETTLE = 4


def main(folder, options):
    printed = set()

    def timed(command, environment):
        start = time.perf_counter()
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, errors="replace")
        if done.returncode:
            sys.exit(f"{command} failed: {done.stderr}")
        seconds = time.perf_counter() - start
        if command[-1] != "true":
            printed.add(done.stdout)
            print(f"{seconds:.3f} s {done.stderr}" * options.verbose, end="", flush=True)
        return seconds

    def drivers(cold):
        return {name: tempfile.mkdtemp(dir=folder) for name in ("POCL_CACHE_DIR", "CUDA_CACHE_PATH")} if cold else warm

    def under_run(home, command, cold=False):
        run = "run", "--db", f"{home}/db", "--summary", f"{home}/summary", *["--specialize"] * options.specialize
        seconds = timed(
            [sys.executable, "-m", "lwstune", *run, "--", *command], drivers(cold) | {"XDG_CACHE_HOME": home}
        )
        return seconds, json.loads(Path(home, "summary").read_text())

    def between_runs_alone(homes, cold):
        before = timed(options.command, drivers(cold))
        for home in homes:
            seconds, counts = under_run(home, options.command, cold)
            after = timed(options.command, drivers(cold))
            yield (before + after) / 2, seconds - start_up, counts
            before = after

    warm = drivers(cold=True)
    timed(options.command, warm)
    homes = [tempfile.mkdtemp(dir=folder) for _ in range(options.first + 1)]
    start_up = median(under_run(homes[0], ["true"])[0] for _ in range(3))
    print(f"start-up of run: {start_up:.2f} s, left out below")
    added = []
    for alone, seconds, counts in between_runs_alone(homes[1:], options.cold):
        allowance = 1 + 0.1 * seconds if options.specialize else 0.5 + 0.03 * seconds
        print(f"first run: {seconds:.2f} s, alone {alone:.2f} s, allowance {allowance:.2f} s; {counts}", flush=True)
        added.append(seconds - alone)
    if len(added) > 1:
        print(f"first runs: {mean(added):+.2f} s in the mean, standard error {stdev(added) / len(added) ** 0.5:.2f} s")
    if options.later:
        more = next(
            (n for n in range(MOST_RUNS_TO_SETTLE) if not under_run(homes[-1], options.command)[1]["trials"]), None
        )
        print("it never settled" if more is None else f"{more} more runs made trials")
        ratios = sorted(alone / seconds for alone, seconds, _ in between_runs_alone(homes[-1:] * options.later, False))
        print(f"later runs: {median(ratios):.3f}x, from {ratios[0]:.3f} to {ratios[-1]:.3f}")
    if len(printed) > 1:
        sys.exit(f"the outputs differ: {printed}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--first", type=int, default=3)
    parser.add_argument("--later", type=int, default=5)
    for flag in ("--cold", "--specialize", "--verbose"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("command", nargs="+")
    with tempfile.TemporaryDirectory() as name:
        main(name, parser.parse_args())
