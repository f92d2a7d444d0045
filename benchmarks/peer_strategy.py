"""Which of Kernel Tuner's strategies does best in 24 evaluations, by replaying an exhaustive sweep through it."""

import argparse
import contextlib
import io
import json
import tempfile
import warnings
from itertools import product
from pathlib import Path
from statistics import geometric_mean

from kernel_tuner import tune_kernel

import rig
from lwstune.report.candidates import median_ns
from lwstune.store.database import open_store
from lwstune.workload.results import Tuning
from lwstune.workload.sizes import Limits
from peers import EVALUATIONS, search_space

NVIDIA = Limits(256, (1024, 1024, 64))
# Not diff_evo, which raises an IndexError on some of these spaces.
STRATEGIES = "bayes_opt random_sample genetic_algorithm pso dual_annealing simulated_annealing greedy_ils mls"


def replay(sweep: Tuning, strategy: str, folder: str) -> float:
    parameters, restrictions = search_space(sweep.global_size, NVIDIA)
    times = {candidate.local_size: median_ns(candidate) for candidate in sweep.candidates}
    cache = {
        ",".join(map(str, size)): dict(zip(parameters, size, strict=True))
        | {"time": times[size] / 1e6, "compile_time": 0, "benchmark_time": 0, "verification_time": 0}
        for size in product(*parameters.values())
        if times.get(size)
    }
    header = {"device_name": sweep.model, "kernel_name": "k", "problem_size": sweep.global_size, "objective": "time"}
    path = Path(folder) / "cache.json"
    path.write_text(
        json.dumps(header | {"tune_params_keys": list(parameters), "tune_params": parameters, "cache": cache}, indent=0)
        + "\n"
    )
    options = {"strategy": strategy, "strategy_options": {"max_fevals": EVALUATIONS}, "restrictions": restrictions}
    with contextlib.redirect_stdout(io.StringIO()):
        results, _ = tune_kernel(
            "k",
            "__kernel void k() {}",
            sweep.global_size,
            [],
            parameters,
            cache=str(path),
            simulation_mode=True,
            quiet=True,
            **options,
        )
    return min(result["time"] for result in results) / min(entry["time"] for entry in cache.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", help="the exhaustive.db that `contest.py -o` leaves after a run on a GPU")
    with (
        open_store(parser.parse_args().database) as store,
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore"),
    ):
        sweeps = list(store.tunings(served=True, full=True))
        scores = {
            name: geometric_mean(replay(sweep, name, folder) for sweep in sweeps for _ in range(2))
            for name in STRATEGIES.split()
        }
    rig.table(
        ["strategy", "time over best"],
        [(name, f"{scores[name]:.4f}") for name in sorted(scores, key=scores.__getitem__)],
    )


if __name__ == "__main__":
    main()
