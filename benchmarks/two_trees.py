"""Whether checkouts read the same times from the same launches, and how long each takes to tune a suite.

Each checkout needs its C programs built. All are compared with the first. Give that one twice, to see the noise.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median

# Not the built-in kernels, which differ between releases.
SOURCE = """
kernel void scale(global const float *a, global float *b) {
    size_t i = get_global_id(1) * get_global_size(0) + get_global_id(0);
    b[i] = 2 * a[i];
}
"""
SUITE = """
[[workload]]
source = "scale.cl"
kernel = "scale"
shapes = [{n = 64}, {n = 256}, {n = 512}, {n = 1024}, {n = 2048}]
global_size = ["n", "n"]
local_size = [64, 4]
args = [{ dtype = "f32", shape = ["n", "n"] }, { dtype = "f32", shape = ["n", "n"], fill = 0 }]
"""
WORKLOADS, TURNS = 5, 10

# It times the workload whose number it reads. The checkouts take turns in milliseconds, so a drift hits all alike.
TIMER = """
import functools, json, statistics, sys
from lwstune.measure.devices import choose
from lwstune.measure.runner import WorkloadRunner
from lwstune.measure.session import DeviceSession
from lwstune.suite import load_suites

with DeviceSession() as session:
    session.use(choose(session.devices(), None))
    workloads = load_suites([sys.argv[1]])
    runner_of = functools.lru_cache(1)(lambda number: WorkloadRunner(session, workloads[number]))
    for number in map(int, sys.stdin):
        runner = runner_of(number)
        ns = statistics.median(runner.time([runner.default] * 96)[8:])
        print(json.dumps([session.device.name, workloads[number].config_id, ns]), flush=True)
"""


def as_package(tree: Path, folder: Path) -> dict[str, str]:
    """An environment that imports this checkout."""
    (package := folder / "lwstune").mkdir(parents=True)
    for path in [*(tree / "tuner" / "lwstune").iterdir(), tree / "kernels", tree / "tuning_db"]:
        (package / path.name).symlink_to(path.absolute())
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return inherited | {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}


def compare_times(environments: list[dict[str, str]], scratch: Path, rounds: int) -> None:
    """Each round has new processes, and so buffers in new places."""
    (scratch / "scale.cl").write_text(SOURCE)
    (scratch / "scale.toml").write_text(SUITE)
    command = [sys.executable, "-P", "-c", TIMER, str(scratch / "scale.toml")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    times = defaultdict(lambda: [[] for _ in environments])
    for _ in range(rounds):
        with ExitStack() as stack:
            timers = [stack.enter_context(subprocess.Popen(command, env=each, **pipes)) for each in environments]
            for number in range(WORKLOADS):
                for timer in timers:  # all load it at once, and that turn does not count
                    print(number, file=timer.stdin, flush=True)
                if not all(timer.stdout.readline() for timer in timers):
                    sys.exit("a checkout could not time the kernel")
                for side in (side for _ in range(TURNS) for side in random.sample(range(len(timers)), len(timers))):
                    print(number, file=timers[side].stdin, flush=True)
                    device, name, ns = json.loads(timers[side].stdout.readline())
                    times[name][side].append(ns)
                print(name, *(median(side[-TURNS:]) for side in times[name]), file=sys.stderr)
    print(f"{device}. Median ns by the first checkout, and each other's over that")
    ratios = {name: [median(side) / median(sides[0]) for side in sides[1:]] for name, sides in times.items()}
    for name, row in ratios.items():
        print(f"{name:22}{median(times[name][0]):10.0f}", *(f"{ratio:7.3f}" for ratio in row))
    print(f"{'Geometric mean':32}", *(f"{geometric_mean(side):7.3f}" for side in zip(*ratios.values(), strict=True)))


def tune(environment: dict[str, str], suite: str) -> str:
    """With empty caches, and then with those that it left."""
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(("POCL_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME"), folder)
        for name in "cold", "warm":
            command = [sys.executable, "-P", "-m", "lwstune", "tune", suite, "--json", "--db", f"{folder}/{name}.db"]
            began = time.perf_counter()
            done = subprocess.run(command, env=environment | caches, capture_output=True, text=True)
            seconds.append(f"{time.perf_counter() - began:.2f} s {name}")
            if done.returncode:
                sys.exit(done.stderr)
    return f"{', '.join(seconds)}, with {sum(row['candidates'] for row in json.loads(done.stdout))} sizes"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trees", nargs="+", type=Path, metavar="CHECKOUT")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--suite", help="also tune this, in each checkout")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        environments = [as_package(tree, Path(scratch, str(side))) for side, tree in enumerate(given.trees)]
        compare_times(environments, Path(scratch), given.rounds)
        for tree, environment in zip(given.trees, environments, strict=True) if given.suite else ():
            print(f"{tree}: {given.suite} in {tune(environment, given.suite)}")


if __name__ == "__main__":
    main()
