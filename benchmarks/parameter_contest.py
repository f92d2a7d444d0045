"""lwstune against Kernel Tuner on suites with parameters: new processes, cold caches, then one judge."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyopencl as cl

import rig
from lwstune.report.candidates import median_ns
from lwstune.store.database import read_store
from lwstune.suite import load_suites
from lwstune.workload.arguments import Buffer
from lwstune.workload.config import Parameters, build_options
from lwstune.workload.expressions import evaluate
from lwstune.workload.problem import Workload

CLOSE = 1.02
_LAST_LEADERS = 5  # of Kernel Tuner's, that are judged; the earlier are scaled by its own timings
_KNOWN = 2  # best settings of each earlier sweep, that are judged
Record = dict[str, Any]


def peer(suite: str, workload: Workload, strategy: str, cap: float, folder: str) -> Record:
    """Kernel Tuner, until it ends or `cap` seconds have passed. Each evaluation that took the lead is kept."""
    command = sys.executable, Path(__file__).with_name("parameter_peer.py"), "run", suite, workload.config_id, strategy
    start = time.time()
    try:
        done = subprocess.run(command, env=os.environ | rig.cold_caches(folder), capture_output=True, timeout=cap)
        output, error = done.stdout, done.stderr.decode()[-500:] if done.returncode else ""
    except subprocess.TimeoutExpired as stopped:
        output, error = stopped.stdout or b"", ""
    lines, leaders = [json.loads(line) for line in output.splitlines()], []
    for line in lines:
        if not leaders or line["ms"] < leaders[-1]["ms"]:
            leaders.append(line | {"at": line["at"] - start})
    return {"seconds": time.time() - start, "evaluations": len(lines), "leaders": leaders, "error": error}


def ours(suite: str, workload: Workload, folder: str) -> Record:
    database = Path(folder) / "ours.db"
    (row,), seconds = rig.lwstune("tune", suite, "--db", database, environment=rig.cold_caches(folder))
    return {"seconds": seconds, "parameters": row["parameters"], "candidates": row["candidates"], "note": row["note"]}


def known_best(databases: list[Path], workload: Workload) -> list[Parameters]:
    found = []
    for database in databases:
        with read_store(database) as store:
            for tuning in store.tunings(config_id=workload.config_id, full=True):
                ranked = sorted(filter(median_ns, tuning.candidates), key=median_ns)
                found += [tuning.parameters, *(candidate.parameters for candidate in ranked[:_KNOWN])]
    return found


def judge(workload: Workload, settings: set[Parameters], rounds: int) -> dict[Parameters, float]:
    queue, space = rig.queue(), workload.space
    buffers = [rig.device_buffer(memory) for memory in workload.memories]

    def launcher(setting: Parameters) -> rig.Launcher:
        program = cl.Program(queue.context, workload.source).build([*workload.options, *build_options(setting)])
        kernel = cl.Kernel(program, workload.kernel)
        kernel.set_args(*(buffers[arg.memory] if isinstance(arg, Buffer) else arg.packed for arg in workload.args))
        sizes = [[evaluate(term, dict(setting)) for term in terms] for terms in (space.global_size, space.local_size)]
        return lambda: cl.enqueue_nd_range_kernel(queue, kernel, *sizes)

    with ThreadPoolExecutor(8) as threads:
        return rig.over_best(rig.interleave(dict(zip(settings, threads.map(launcher, settings), strict=True)), rounds))


def contest(suite: str, cap: float, settings: argparse.Namespace) -> Record:
    (workload,) = load_suites([suite])
    with tempfile.TemporaryDirectory() as folder:
        mine, theirs = ours(suite, workload, folder), peer(suite, workload, settings.strategy, cap, folder)
        known = known_best([*settings.known, Path(folder) / "ours.db"], workload)
    picks = [mine, *theirs["leaders"][-_LAST_LEADERS:]]
    ratios = judge(workload, {*known, *(tuple(sorted(pick["parameters"].items())) for pick in picks)}, settings.rounds)
    for pick in picks:
        pick["over_best"] = ratios[tuple(sorted(pick["parameters"].items()))]
    for leader in theirs["leaders"][:-_LAST_LEADERS]:
        leader["over_best"] = picks[1]["over_best"] * leader["ms"] / picks[1]["ms"]
    return {"kernel": workload.config_id, "device": rig.device().name, "lwstune": mine, "kernel_tuner": theirs}


def summarise(records: list[Record]) -> None:
    rows = []
    for record in records:
        mine, theirs = record["lwstune"], record["kernel_tuner"]
        reached = next((leader["at"] for leader in theirs["leaders"] if leader["over_best"] <= CLOSE), None)
        seconds, more = reached or theirs["seconds"], "" if reached else "over "
        last = f"{theirs['leaders'][-1]['over_best']:.3f}" if theirs["leaders"] else theirs["error"][-200:]
        cells = f"{mine['over_best']:.3f}", mine["candidates"], f"{mine['seconds']:.1f}"
        stopped = f"{last} after {theirs['evaluations']} in {theirs['seconds']:.0f} s"
        rows.append(
            [record["kernel"], *cells, stopped, f"{more}{seconds:.1f}", f"{more}{seconds / mine['seconds']:.1f}x"]
        )
    headings = "lwstune over best", "settings", "s to exit", "Kernel Tuner over best", "s until within 2%", "sooner"
    rig.table(["kernel", *headings], rows)


def plot(records: list[Record], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2.3 * len(records), 2.8), layout="constrained")
    for axes, record in zip(figure.subplots(1, len(records), sharey=True, squeeze=False)[0], records, strict=True):
        mine, theirs = record["lwstune"], record["kernel_tuner"]
        steps = [(leader["at"], leader["over_best"]) for leader in theirs["leaders"]]
        steps += [(theirs["seconds"], ratio) for _, ratio in steps[-1:]]
        axes.step(*zip(*steps, strict=True), where="post", color="#b3541e", label="Kernel Tuner, best so far")
        axes.plot(mine["seconds"], mine["over_best"], "o", color="#2563a8", label="lwstune, at exit")
        axes.axhline(CLOSE, color="#666666", linewidth=0.8, linestyle=":", label="2% over best")
        axes.set(title=record["kernel"], xlabel="wall time (s)", xlim=(0, None), ylim=(0.95, 2))
    figure.axes[0].set_ylabel("kernel time over best")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entries", nargs="+", metavar="SUITE:SECONDS", help="one workload, and Kernel Tuner's time")
    parser.add_argument("--strategy", default="bayes_opt", help="Kernel Tuner's; `parameter_peer.py rank` ranks them")
    parser.add_argument("--known", type=Path, nargs="*", default=[], help="databases of earlier sweeps")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("-o", "--output", type=Path, help="a .json file for the results; a .png goes beside it")
    settings = parser.parse_args()
    rig.announce()
    records = []
    for suite, _, cap in (entry.rpartition(":") for entry in settings.entries):
        records.append(contest(suite, float(cap), settings))
        if settings.output:
            settings.output.write_text(json.dumps(records))
    summarise(records)
    if settings.output:
        plot(records, settings.output.with_suffix(".png"))


if __name__ == "__main__":
    main()
