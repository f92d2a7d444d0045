"""Kernel Tuner on a suite's space.

`run SUITE CONFIG_ID STRATEGY` tunes on the device, and prints a line of JSON after each evaluation.
`rank DATABASE` replays exhaustive sweeps through each strategy, to find the one that needs the fewest evaluations.
"""

import contextlib
import io
import json
import random
import sys
import tempfile
import time
import warnings
from math import prod
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import pyopencl as cl
from kernel_tuner import tune_kernel

import rig
from lwstune.report.candidates import median_ns
from lwstune.store.database import read_store
from lwstune.suite import load_suites
from lwstune.workload.arguments import Buffer
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.expressions import evaluate
from lwstune.workload.results import Tuning
from lwstune.workload.space import Space

# Not greedy_ils, whose replay of these spaces does not end.
STRATEGIES = "bayes_opt", "genetic_algorithm", "pso", "random_sample"
CLOSE = 1.02
_MOST_REPLAYED, _SEEDS = 150, 5


def space_arguments(space: Space) -> dict[str, Any]:
    """Each extent of the local size must be one parameter, as Kernel Tuner has it."""

    def groups(values: dict[str, int]) -> tuple[int, ...]:
        extents = zip(space.global_size, space.local_size, strict=True)
        return tuple(evaluate(extent, values) // values[local] for extent, local in extents)

    return {
        "problem_size": groups,
        "tune_params": {name: list(values) for name, values in space.parameters},
        "restrictions": [*space.restrictions, f"{' * '.join(space.local_size)} <= 1024"],
        "block_size_names": list(space.local_size),
        **{f"grid_div_{axis}": [] for axis in "xyz"},
        "quiet": True,
    }


def run(suite: str, config_id: str, strategy: str) -> None:
    """It checks no output, which only makes it faster."""
    (workload,) = [each for each in load_suites([suite]) if each.config_id == config_id]
    arguments = [
        rig.host_array(workload.memories[arg.memory])
        if isinstance(arg, Buffer)
        else np.frombuffer(arg.packed, DTYPES[arg.dtype].numpy)[0]
        for arg in workload.args
    ]

    def log(result: dict[str, Any]) -> int:
        setting = {name: int(result[name]) for name, _ in workload.space.parameters}
        print(
            json.dumps({"at": time.time(), "parameters": setting, "ms": result["time"]}),
            file=sys.__stdout__,
            flush=True,
        )
        return 0

    with contextlib.redirect_stdout(sys.stderr):
        device = rig.device()
        tune_kernel(
            workload.kernel,
            workload.source,
            arguments=arguments,
            lang="OpenCL",
            compiler_options=list(workload.options),
            platform=cl.get_platforms().index(device.platform),
            device=device.platform.get_devices().index(device),
            strategy=strategy,
            strategy_options={"max_fevals": prod(len(values) for _, values in workload.space.parameters)},
            metrics={"logged": log},
            **space_arguments(workload.space),
        )


def evaluations_needed(sweep: Tuning, strategy: str, folder: str) -> int:
    arguments = space_arguments(sweep.read_space()) | {"problem_size": 1}
    costs = {"compile_time": 0, "benchmark_time": 0, "verification_time": 0}
    cache = {
        ",".join(str(value) for _, value in c.parameters): dict(c.parameters)
        | costs
        | {"time": ns / 1e6 if (ns := median_ns(c)) else "CompilationFailedConfig"}
        for c in sweep.candidates
    }
    header = {"device_name": sweep.model, "kernel_name": "k", "problem_size": 1, "objective": "time"}
    header |= {"tune_params_keys": list(arguments["tune_params"]), "tune_params": arguments["tune_params"]}
    path = Path(folder) / "cache.json"
    path.write_text(json.dumps(header | {"cache": cache}, indent=0) + "\n")
    options = {"strategy": strategy, "strategy_options": {"max_fevals": min(_MOST_REPLAYED, len(cache))}}
    with contextlib.redirect_stdout(io.StringIO()):
        results, _ = tune_kernel(
            "k", "__kernel void k() {}", arguments=[], cache=str(path), simulation_mode=True, **options, **arguments
        )
    bar = CLOSE * min(filter(None, map(median_ns, sweep.candidates))) / 1e6
    times = {
        tuple(result[name] for name in arguments["tune_params"]): result.get("time") for result in results
    }.values()
    return next((count for count, ms in enumerate(times, 1) if isinstance(ms, float) and ms <= bar), 2 * _MOST_REPLAYED)


def rank(database: str) -> None:
    with read_store(database) as store, tempfile.TemporaryDirectory() as folder:
        sweeps = [t for t in store.tunings(served=True, full=True) if t.space and not t.cut_short]
        print(f"Evaluations until within 2%, median of {_SEEDS}; {2 * _MOST_REPLAYED} stands for over {_MOST_REPLAYED}")
        rows = []
        for strategy in STRATEGIES:
            counts = [median(evaluations_needed(sweep, strategy, folder) for _ in range(_SEEDS)) for sweep in sweeps]
            rows.append([strategy, *counts, f"{geometric_mean(counts):.0f}"])
        rig.table(["strategy", *(sweep.config_id for sweep in sweeps), "geometric mean"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    random.seed(0)
    np.random.seed(0)
    {"run": run, "rank": rank}[sys.argv[1]](*sys.argv[2:])
