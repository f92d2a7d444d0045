"""Record, tune and run unmodified third-party code, then re-time each kernel beside a sweep of all divisors."""

import argparse
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import rig
from lwstune.measure.protocol import Trial
from lwstune.measure.runner import WorkloadRunner
from lwstune.measure.session import DeviceSession
from lwstune.search.rounds import time_in_rounds
from lwstune.suite import load_suites
from lwstune.workload import sizes
from lwstune.workload.config import Config
from lwstune.workload.key import Size
from lwstune.workload.problem import Workload


def retime(session: DeviceSession, workload: Workload, pick: Size | None, sweep: bool) -> tuple[float, float, float]:
    """The times in ns of the driver's choice, of the pick, and of the best divisor."""
    runner = WorkloadRunner(session, workload)

    def interleave(choices: object, rounds: int) -> dict[Size | None, np.ndarray]:
        trials = [Trial("subject", Config(size)) for size in choices]
        series = time_in_rounds(runner.time, trials, rounds + 1, random.Random()).series
        return {trial.config.local_size: np.array(times[1:]) for trial, times in series.items()}

    swept = interleave(sizes.candidates(workload.global_size, False, runner.limits["subject"]), 3) if sweep else {}
    times = interleave({None, pick, *sorted(swept, key=lambda size: np.median(swept[size]))[:20]}, 100)
    before, after = float(np.median(times[None])), float(np.median(times[pick]))
    return before, after, after / rig.over_best(times)[pick]


def main() -> None:
    gpu = rig.on_gpu()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=2048 if gpu else 256, help="of the test picture")
    app = [Path(__file__).with_name("third_party_app.py"), parser.parse_args().side]
    rig.announce()
    with tempfile.TemporaryDirectory() as folder, DeviceSession() as session:
        session.use(rig.device_info())
        plain, _ = rig.timed(*app)
        recorded, _ = rig.timed("-m", "lwstune", "record", "-o", folder, "--", sys.executable, *app)
        picks, seconds = rig.lwstune("tune", folder, "--db", f"{folder}/tunings.db")
        command = [
            sys.executable,
            "-m",
            "lwstune",
            "run",
            "--db",
            f"{folder}/tunings.db",
            "--",
            sys.executable,
            *map(str, app),
        ]
        tuned = subprocess.run(command, capture_output=True, text=True, check=True)
        assert plain == recorded == tuned.stdout, "the results changed"
        print(f"The same results, bit for bit. Tuning {len(picks)} launches took {seconds:.1f} s.")
        print(tuned.stderr[tuned.stderr.index("lwstune:") :].replace(folder, "."))
        rows, gains = [], []
        for workload, pick in zip(load_suites([folder]), picks, strict=True):
            if workload.default_size is None:  # `run` leaves the others alone
                size = pick["local_size"] and tuple(pick["local_size"])
                before, after, best = retime(session, workload, size, sweep=gpu)
                gains.append(before / after)
                figures = (
                    f"{before / 1e3:.1f}",
                    f"{after / 1e3:.1f}",
                    f"{gains[-1]:.2f}x",
                    f"{before / best:.2f}x" if gpu else "-",
                )
                rows.append([workload.config_id, sizes.show(size), *figures])
    rig.table(["kernel", "local size", "before (us)", "after (us)", "gain", "gain of a full sweep"], rows)
    print(f"Geometric mean gain: {geometric_mean(gains):.2f}x")


if __name__ == "__main__":
    main()
