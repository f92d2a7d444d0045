"""The contest: every tuner on the same kernels, each in a new process with cold caches, then one judge."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any, NamedTuple

import numpy as np

import rig
from contest_workloads import UNSEEN_KERNELS, contest_entries
from lwstune import Tunings
from lwstune.report.candidates import median_ns
from lwstune.store.database import open_store
from lwstune.suite import load_suites
from lwstune.workload.config import Config
from lwstune.workload.problem import Workload
from lwstune.workload.results import Tuning

LABELS = {
    "default": "driver's choice",
    "rule": "lwstune rule, empty database",
    "nearest": "lwstune nearest, left out",
    "rapid": "lwstune rapid",
    "normal": "lwstune normal",
    "exhaustive": "lwstune exhaustive",
    "acl_rapid": "ACL rapid (re-implemented)",
    "acl_normal": "ACL normal (re-implemented)",
    "kernel_tuner": "Kernel Tuner, 24 evaluations",
    "brute_force": "Kernel Tuner, brute force",
}
MODES = ("rapid", "normal", "exhaustive")
TOP = 20


class Run(NamedTuple):
    picks: list[dict[str, Any]]
    seconds: float


def enter(name: str, entries: list[Any], folder: Path, settings: argparse.Namespace) -> Run:
    suite = rig.write_suite(
        folder / f"{name}.toml", entries[: settings.brute_force] if name == "brute_force" else entries
    )
    cold = rig.cold_caches(str(folder))
    if name in MODES:
        budget = ["--budget", settings.sweep_budget] if name == "exhaustive" and settings.sweep_budget else []
        return Run(
            *rig.lwstune("tune", suite, "--mode", name, "--db", folder / f"{name}.db", *budget, environment=cold)
        )
    strategy = name if name == "brute_force" else settings.strategy
    output, seconds = rig.timed(Path(__file__).with_name("peers.py"), name, suite, strategy, environment=cold)
    return Run(json.loads(output), seconds)


def stored(path: Path) -> dict[str, Tuning]:
    if not path.exists():
        return {}
    with open_store(path) as store:
        return {tuning.launch.key: tuning for tuning in store.tunings(full=True)}


def left_out(folder: Path, workload: Workload) -> Tunings:
    """The normal run's database without this workload."""
    with open_store(shutil.copy(folder / "normal.db", folder / "left-out.db")) as store:
        store.delete(store.tunings(config_id=workload.config_id))
        return Tunings(store.path)


def judge(
    index: int, workload: Workload, runs: dict[str, Run], sweep: Tuning | None, folder: Path, rounds: int
) -> dict[str, Any]:
    kernel, at = rig.bind(workload)
    picks = {name: rig.config_of(run.picks[index]) for name, run in runs.items() if index < len(run.picks)}
    picks["default"] = Config()
    for name, tunings in (("rule", Tunings(folder / "absent.db")), ("nearest", left_out(folder, workload))):
        picks[name] = rig.guessed(workload, kernel, tunings)
    swept = sorted((c for c in sweep.candidates if median_ns(c)), key=median_ns) if sweep else []
    field = {*picks.values(), *(candidate.config for candidate in swept[:TOP])}
    if sweep and sweep.cut_short and "acl_normal" in runs:  # the widest other sweep there is
        field |= {Config(size and tuple(size)) for size in runs["acl_normal"].picks[index]["top"][: TOP // 2]}
    times = rig.interleave({size: at(size) for size in field}, rounds)
    ratios = rig.over_best(times)
    claim = runs["normal"].picks[index]
    return {
        "config_id": workload.config_id,
        "best": min(ratios, key=ratios.__getitem__),
        "best_ns": min(float(np.median(series)) for series in times.values()),
        "picks": picks,
        "ratios": {name: ratios[size] for name, size in picks.items()},
        "speedup": float(np.median(times[Config()] / times[picks["normal"]])),
        "claimed": claim["default_time_ns"] / claim["time_ns"],
    }


def summarise(verdicts: list[dict[str, Any]], runs: dict[str, Run], developed: int) -> dict[str, dict[str, float]]:
    summary, rows = {}, []
    ours = runs["normal"].seconds / len(verdicts)
    for name, label in LABELS.items():
        if not (ratios := [verdict["ratios"][name] for verdict in verdicts if name in verdict["ratios"]]):
            continue
        seconds = runs[name].seconds / len(ratios) if name in runs else 0.0
        summary[label] = {"ratio": geometric_mean(ratios), "seconds": seconds}
        groups = ratios[developed : 2 * developed], ratios[2 * developed :]
        unseen = [f"{geometric_mean(group):.3f}" if group else "-" for group in groups]
        cost = (
            [f"{mean(p['candidates'] for p in runs[name].picks):.0f}", f"{seconds:.3g}", f"{seconds / ours:.1f}x"]
            if name in runs
            else ["-"] * 3
        )
        if name.startswith("acl"):  # their wall time is that of our re-implementation, and says nothing of ACL
            cost[1:], summary[label]["seconds"] = ["-", "-"], 0.0
        rows.append([label, len(ratios), f"{geometric_mean(ratios):.3f}", *unseen, f"{max(ratios):.2f}", *cost])
    rig.table(
        [
            "tuner",
            "workloads",
            "time over best",
            "held-out shapes",
            f"{len(UNSEEN_KERNELS)} other kernels",
            "worst",
            "sizes",
            "s a workload",
            "wall over normal's",
        ],
        rows,
    )
    errors = [abs(verdict["claimed"] / verdict["speedup"] - 1) for verdict in verdicts]
    print(f"normal against the driver's choice, at worst: {1 / min(v['speedup'] for v in verdicts):.3f}x its time")
    print(f"claimed against re-measured speed-up: {mean(errors):.1%} apart on average, {max(errors):.1%} at worst")
    return summary


def plot(summary: dict[str, dict[str, float]], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    axes.set(
        xscale="log", title=title, xlabel="tuning time for each workload (s)", ylabel="kernel time over the best size's"
    )
    for (label, point), marker in zip(summary.items(), "o..osDv^P*X", strict=False):
        colour = "#2563a8" if label.startswith("lwstune") else "#b3541e" if point["seconds"] else "#666666"
        if point["seconds"]:
            axes.plot(point["seconds"], point["ratio"], marker, color=colour, markersize=8, label=label)
        else:
            axes.axhline(
                point["ratio"],
                color=colour,
                linewidth=0.8,
                linestyle=":" if "rule" in label or "normal" in label else "--",
                label=label,
            )
    figure.legend(loc="outside right center", frameon=False, fontsize=8)
    figure.savefig(path, dpi=110)


def main() -> None:
    gpu = rig.on_gpu()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without", nargs="*", default=[], choices=list(LABELS), help="contestants to leave out")
    parser.add_argument("--developed-only", action="store_true", help="keep the held-out half unseen")
    parser.add_argument("--others-only", action="store_true", help="leave out the built-in kernels")
    parser.add_argument("--strategy", default="bayes_opt", help="Kernel Tuner's; peer_strategy.py ranks them")
    parser.add_argument(
        "--brute-force", type=int, default=2 if gpu else 1, help="workloads for Kernel Tuner's brute force"
    )
    parser.add_argument(
        "--sweep-budget", type=float, default=None if gpu else 20, help="seconds of exhaustive search each"
    )
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("-o", "--output", type=Path, help="a folder for contest.png, contest.json and the sweep")
    settings = parser.parse_args()
    if settings.output:
        settings.output.mkdir(parents=True, exist_ok=True)
    rig.announce()
    entries, developed = contest_entries(gpu, settings.developed_only), len(contest_entries(gpu, True))
    if settings.others_only:
        entries, developed = entries[2 * developed :], 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        runs = {}
        for contestant in list(LABELS)[3:]:
            if contestant == "normal" or contestant not in settings.without:
                runs[contestant] = enter(contestant, entries, folder, settings)
                print(f"{contestant}: {runs[contestant].seconds:.1f} s", file=sys.stderr)
        sweeps = stored(folder / "exhaustive.db")
        workloads = load_suites([str(folder / "normal.toml")])
        verdicts = [
            judge(i, w, runs, sweeps.get(w.launch.key), folder, settings.rounds) for i, w in enumerate(workloads)
        ]
        summary = summarise(verdicts, runs, developed)
        if settings.output:
            (settings.output / "contest.json").write_text(json.dumps({"summary": summary, "workloads": verdicts}))
            plot(summary, rig.queue().device.name, settings.output / "contest.png")
            for database in {"exhaustive", "normal"} & set(runs):
                shutil.copy(folder / f"{database}.db", settings.output)


if __name__ == "__main__":
    main()
