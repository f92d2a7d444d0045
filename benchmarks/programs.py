"""What `optimize` does for any command, measured from outside the tuner.

    python benchmarks/programs.py [--repeats 5] [--wall-seconds 0] [--total-budget 60] [--specialize] [--json FILE]
        -- COMMAND...

Device time comes from stopwatch.c, a layer beneath lwstune's, so it needs a loader that has layers. Wall time comes
from other runs, without the stopwatch. Runs before and after alternate, and each figure is a median,
but for the one run under `lwstune run`. The gain in wall time is the median over pairs of runs, with its 95% interval.
With --specialize, device time is that of a long run, with every variant built (LWSTUNE_VARIANTS=now). Wall time is
that of the command as it is, which gets only each variant once it is built. The same plan is also run with
LWSTUNE_VARIANTS=0, which gives the gain from sizes alone. The first run with the plan has empty driver caches, as
has the run beside it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

LWSTUNE = sys.executable, "-m", "lwstune"


def lwstune(*words):
    return subprocess.run([*LWSTUNE, *map(str, words)], check=True, stdout=subprocess.PIPE).stdout


def timed(command, settings):
    start = time.perf_counter()
    done = subprocess.run(command, env=os.environ | settings, check=True, capture_output=True)
    return time.perf_counter() - start, done.stdout


def wall_pairs(command, planned, repeats, seconds):
    """Pairs of runs, without the plan and with it. Each side goes first in turn."""
    pairs, end = [], time.perf_counter() + seconds
    while len(pairs) < repeats or time.perf_counter() < end:
        step = -1 if len(pairs) % 2 else 1
        pairs.append([timed(command, settings) for settings in ({}, planned)[::step]][::step])
    return pairs


def wall_gain(pairs):
    """The median gain and the ends of its 95% interval, by bootstrap."""
    gains = [plain / planned for (plain, _), (planned, _) in pairs]
    medians = np.median(np.random.default_rng(0).choice(gains, (2000, len(gains))), axis=1)
    return [median(gains), *np.quantile(medians, [0.025, 0.975]).tolist()]


def cold(folder):
    return {name: tempfile.mkdtemp(dir=folder) for name in ("POCL_CACHE_DIR", "CUDA_CACHE_PATH")}


def device_times(command, settings, folder):
    """For each launch, its kernel object and its nanoseconds. An object is its place among the others, and its name."""
    log = folder / "times"
    log.write_text("")
    layers = ":".join(filter(None, [str(folder / "stopwatch.so"), settings.get("OPENCL_LAYERS")]))
    timed(command, settings | {"OPENCL_LAYERS": layers, "STOPWATCH": str(log)})
    places, objects, times = {}, count(), []
    for kind, handle, *launch in map(str.split, log.read_text().splitlines()):
        if kind == "kernel":
            places.pop(handle, None)
        else:
            times.append(((places.setdefault(handle, next(objects)), launch[0]), int(launch[1])))
    return times


def by_kernel(plain, planned):
    """Launches are paired by their order, since a variant is another kernel object."""
    before, after = Counter(), Counter()
    for (kernel, plain_ns), (_, planned_ns) in zip(plain, planned, strict=True):
        before[kernel] += plain_ns
        after[kernel] += planned_ns
    return before, after


def compare_device_times(runs, blind):
    before, after = ({key: median(run[key] for run in side) for key in side[0]} for side in zip(*runs, strict=True))
    return {
        "device_ms": [sum(before.values()) / 1e6, sum(after.values()) / 1e6],
        "blind_speedups": [[name, ns / after[place, name]] for (place, name), ns in before.items() if name in blind],
    }


def measure(command, repeats, wall_seconds, tuning_flags, folder):
    os.environ["LWSTUNE_DB"] = str(folder / "tunings.db")
    compile_stopwatch = (
        "cc",
        "-w",
        "-shared",
        "-fPIC",
        Path(__file__).with_name("stopwatch.c"),
        "-o",
        folder / "stopwatch.so",
    )
    subprocess.run(compile_stopwatch, check=True)
    _, wanted = timed(command, {})  # it also fills the program's caches, as a user's would be
    start = time.perf_counter()
    outputs = [lwstune("optimize", *tuning_flags, "--", *command)]
    result = {"command": command, "optimize_s": time.perf_counter() - start}
    if not (folder / "tunings.db").exists():
        sys.exit("Nothing was tuned, so there is nothing to compare.")
    rows = [row for row in map(json.loads, lwstune("export", "--slim").splitlines()) if row.get("type") == "tuning"]
    lwstune("export", "-o", folder / "app.plan")
    library, drop_in = (lwstune("layer", *flag).decode().strip() for flag in ([], ["--drop-in"]))
    search_path = ":".join(filter(None, [drop_in, os.environ.get("LD_LIBRARY_PATH")]))
    planned = {"LWSTUNE_PLAN": str(folder / "app.plan"), "OPENCL_LAYERS": library, "LD_LIBRARY_PATH": search_path}

    run = [*LWSTUNE, "run", "--summary", str(folder / "summary.json"), "--", *command]
    run_s, output = timed(run, {})
    outputs.append(output)
    walls = wall_pairs(command, planned, repeats, wall_seconds)
    outputs += [output for _, *tuned in walls for _, output in tuned]
    repeatable = all(output == wanted for (_, output), *_ in walls)
    sides = {"sizes alone": planned | {"LWSTUNE_VARIANTS": "0"}}
    if "--specialize" in tuning_flags:
        sides["with variants"] = planned | {"LWSTUNE_VARIANTS": "now"}
    outputs += [timed(command, settings)[1] for settings in sides.values()]
    runs = {side: [] for side in sides}
    for _ in range(repeats):
        plain = device_times(command, {}, folder)
        for side, settings in sides.items():
            runs[side].append(by_kernel(plain, device_times(command, settings, folder)))
    blind = {row["kernel"] for row in rows if row.get("group_blind")}
    return result | {
        "tuned": len(rows),
        "first_run_s": [timed(command, settings | cold(folder))[0] for settings in ({}, planned)],
        "device": rows[0]["model"],
        "launches": json.loads((folder / "summary.json").read_text()),
        "same_output": all(output == wanted for output in outputs) if repeatable else "it varies without lwstune too",
        "wall_s": [median(seconds for seconds, _ in side) for side in zip(*walls, strict=True)] + [run_s],
        "wall_pairs": len(walls),
        "wall_gain": wall_gain(walls),
        "gains": {side: compare_device_times(pairs, blind) for side, pairs in runs.items()},
    }


def report(result):
    plain, planned, run = result["wall_s"]
    print(f"{' '.join(result['command'])} on {result['device']}")
    print(f"  optimize took {result['optimize_s']:.1f} s for {result['tuned']} launches")
    print(f"  {result['launches']}; same output: {result['same_output']}")
    print(f"  wall time {plain:.3f} s, with a plan {planned:.3f} s, under `run` {run:.3f} s")
    print("    gain over {} pairs: {:.3f}x ({:.3f}x to {:.3f}x)".format(result["wall_pairs"], *result["wall_gain"]))
    print("  first run {:.3f} s, with a plan {:.3f} s".format(*result["first_run_s"]))
    for side, gains in result["gains"].items():
        before, after = gains["device_ms"]
        if not after:
            print("  device time: not measured, as the program's loader has no layers")
            return
        print(f"  {side}: device time {before:.3f} ms, with a plan {after:.3f} ms ({before / after:.2f}x)")
        if speedups := [speedup for _, speedup in gains["blind_speedups"]]:
            spread = f"{min(speedups):.2f}x to {max(speedups):.2f}x"
            print(f"    {len(speedups)} group-blind kernels: geometric mean {geometric_mean(speedups):.2f}x, {spread}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--wall-seconds", type=float, default=0, help="Go on timing pairs of runs for this long.")
    parser.add_argument("--total-budget", type=float, default=60)
    parser.add_argument("--specialize", action="store_true")
    parser.add_argument("--json", type=Path, help="Append the figures to this file, as one line.")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        flags = ["--total-budget", arguments.total_budget, *["--specialize"] * arguments.specialize]
        result = measure(arguments.command, arguments.repeats, arguments.wall_seconds, flags, Path(name))
    report(result)
    if arguments.json:
        with arguments.json.open("a") as file:
            print(json.dumps(result), file=file)
