"""How often `check` asks to retune sizes that were just tuned, and how often it catches sizes that are bad."""

import argparse
import math
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np
from msgspec.structs import replace

import rig
from lwstune.measure.launch import concrete_launch
from lwstune.store.database import open_store
from lwstune.suite import load_suites
from lwstune.workload.config import Config
from lwstune.workload.problem import Workload
from lwstune.workload.results import Tuning

SUITE = "resnet50"
# How many times as long as the tuned size a bad size takes: at least, ideally and at most.
BANDS = ((1.2, 1.3, 1.4), (1.5, 2.0, math.inf))


def slowdowns(workloads: Sequence[Workload], tuned: Sequence[Tuning]) -> list[dict[Config, float]]:
    """Each tried size's time over the tuned one's, from passes over the suite that are spread out in time."""
    ratios = [{c.config: [] for c in tuning.candidates if c.status == "ok" and c.samples} for tuning in tuned]
    for _ in range(5):
        for workload, tuning, series in zip(workloads, tuned, ratios, strict=True):
            _, at = rig.bind(workload)
            times = rig.interleave({size: at(size) for size in series}, 12)
            for size in series:
                series[size].append(np.median(times[size] / times[tuning.config]))
    return [{size: median(passes) for size, passes in series.items()} for series in ratios]


def write_bad_databases(database: Path) -> list[tuple[Path, set[str]]]:
    """For each band, a copy with bad sizes stored, and the workloads that had a size in that band."""
    workloads = load_suites([SUITE])
    with open_store(database) as store:
        by_id = {tuning.config_id: tuning for tuning in store.tunings(full=True)}
    tuned = [by_id[workload.config_id] for workload in workloads]
    judged, copies = slowdowns(workloads, tuned), []
    for low, ideal, high in BANDS:
        bad = {}
        for workload, tuning, ratios in zip(workloads, tuned, judged, strict=True):
            if in_band := {size: abs(ratio - ideal) for size, ratio in ratios.items() if low <= ratio <= high}:
                config = min(in_band, key=in_band.get)
                launched = concrete_launch(workload, config).global_size if config.parameters else None
                bad[tuning.config_id] = replace(tuning, **config._asdict(), launch_size=launched)
        path = database.with_suffix(f".{low}.db")
        with open_store(path, create=True) as store:
            store.merge((by_id | bad).values())
        copies.append((path, set(bad)))
    return copies


def check(database: Path) -> tuple[list[dict], float]:
    return rig.lwstune("check", SUITE, "--db", database, allowed=(0, 1, 3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tunings", type=int, default=4)
    parser.add_argument("--runs", type=int, default=25, help="of each tuning")
    options = parser.parse_args()
    rig.announce()
    loads = rig.loads()
    counts, seconds, tune_seconds = {load: Counter() for load in loads}, {load: [] for load in loads}, []
    with tempfile.TemporaryDirectory() as folder:
        for repeat in range(options.tunings):
            database = Path(folder, f"{repeat}.db")
            tune_seconds.append(rig.lwstune("tune", SUITE, "--db", database)[1])
            bad_copies = write_bad_databases(database)
            for load, hogs in loads.items():
                count = counts[load]
                with rig.busy_cores(hogs):
                    for _ in range(options.runs):
                        findings, took = check(database)
                        seconds[load].append(took)
                        flagged = [finding for finding in findings if finding["verdict"] != "ok"]
                        count["alarms"] += any(finding["verdict"] != "inconclusive" for finding in flagged)
                        count["inconclusive"] += any(finding["verdict"] == "inconclusive" for finding in flagged)
                        for finding in flagged:
                            print(finding["config_id"], *finding["notes"], file=sys.stderr)
                    for band, (path, bad) in enumerate(bad_copies):
                        count["bad", band] += len(bad)
                        count.update((f["verdict"], band) for f in check(path)[0] if f["config_id"] in bad)
                print(repeat, load, dict(count), file=sys.stderr, flush=True)
    print("tune took " + ", ".join(f"{took:.1f}" for took in tune_seconds) + " s.\n")
    rig.table(
        ["machine", "runs", "false alarms", "inconclusive"]
        + [f"sizes about {ideal}x slower: caught, could not tell, passed" for _, ideal, _ in BANDS]
        + ["check, median", "longest"],
        (
            [load, len(seconds[load]), count["alarms"], count["inconclusive"]]
            + [
                f"{count['retune', band]}, {count['inconclusive', band]}, {count['ok', band]} of {count['bad', band]}"
                for band in range(len(BANDS))
            ]
            + [f"{median(seconds[load]):.1f} s", f"{max(seconds[load]):.1f} s"]
            for load, count in counts.items()
        ),
    )


if __name__ == "__main__":
    main()
