"""How often `check` cries wolf on unchanged code, and how often it catches a kernel that is 20% slower."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median

import rig
from contest_workloads import multiply, reshape, winograd
from lwstune.check import gate
from lwstune.measure.devices import choose
from lwstune.measure.session import DeviceSession
from lwstune.store.database import Store, open_store
from lwstune.suite import load_suites
from lwstune.workload.problem import Workload

# Its time is in proportion to its turns, so 120 for 100 makes it 20% slower. The output does not change.
ITERATE = """
kernel void iterate(global const float *in, global float *out)
{
    const size_t i = get_global_id(1) * get_global_size(0) + get_global_id(0);
    float x = in[i];
#pragma unroll 4
    for (int turn = 0; turn < 100 * SCALE; turn++) x = x * 0.5f + in[i];
    out[i] = x;
}
"""
LIMIT = gate.Settings().limit


def write_suite(folder: Path) -> Path:
    (folder / "iterate.cl").write_text(ITERATE)
    gpu = rig.on_gpu()
    n, shapes = (
        (8, [(512, rows) for rows in (512, 640, 768, 896, 1024)])
        if gpu
        else (1, [(64, rows) for rows in (16, 20, 24, 28, 32)])
    )
    own = [
        {
            "source": "iterate.cl",
            "kernel": "iterate",
            "options": f"-DSCALE={40 if gpu else 4}",
            "global_size": list(shape),
        }
        | {"args": [{"dtype": "f32", "shape": list(shape[::-1])}] * 2}
        for shape in shapes
    ]
    built_in = [
        multiply("f32", [n * 128, 56, 56]),
        multiply("f32", [n, 56, 56, 128], [128]),
        reshape("f32", [n * 784, 512]),
    ]
    return rig.write_suite(
        folder / "suite.toml", [*own, *built_in, reshape("f16", [n * 384, 768], True), winograd("f32", n, 28, 128)]
    )


def trial_runs(session: DeviceSession, store: Store, suite: list[Workload], runs: int) -> list[object]:
    def check(workloads: list[Workload]) -> Iterator[gate.Finding]:
        return gate.check(session, session.device, store, workloads, gate.Settings(), print)

    alarms = unclear = plain = caught = 0
    slowdowns = []
    for run in range(runs):
        # Identical source is not timed against itself, so half the kernels get a comment, to be paired.
        same = [replace(w, source=w.source + "// a remark\n") if (i + run) % 2 else w for i, w in enumerate(suite)]
        findings = list(check(same))
        alarms += gate.exit_status(findings) == 1
        unclear += any(finding.verdict == "inconclusive" for finding in findings)
        plain += any((finding.time_ratio or 0) > 1 + LIMIT for finding in findings)
        for finding in findings:
            if finding.verdict not in ("ok", "faster"):
                print(finding.config_id, finding.verdict, *finding.notes, file=sys.stderr)
        edited = suite[run % 5]
        slower = replace(edited, source=edited.source.replace("100 *", "120 *"))
        with closing(check([slower, *(w for w in suite if w is not edited)])) as stream:
            finding = next(stream)
        caught += finding.verdict == "regressed"
        slowdowns.append(finding.code_ratio)
    return [runs, alarms, unclear, plain, caught, f"{median(slowdowns):.2f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = parser.parse_args().runs
    rig.announce()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        suite = write_suite(folder)

        def cold(*command: object) -> float:
            return rig.lwstune(*command, suite, environment=rig.cold_caches(name), allowed=(0, 1, 3))[1]

        pairs = []
        for repeat in range(5 if rig.on_gpu() else 1):  # on a GPU both are mostly start-up, which varies
            database = folder / f"{repeat}.db"
            pairs.append([cold(command, "--db", database) for command in ("tune", "check")])
        seconds = map(median, zip(*pairs, strict=True))
        print("With cold caches, tune takes {:.1f} s and check {:.1f} s.\n".format(*seconds), flush=True)
        rows = []
        with DeviceSession() as session, open_store(database) as store:
            session.use(choose(session.devices(), None))
            for load, hogs in rig.loads().items():
                with rig.busy_cores(hogs):
                    rows.append([load, *trial_runs(session, store, load_suites([str(suite)]), runs)])
                print(*rows[-1], file=sys.stderr)
    rig.table(
        [
            "machine",
            "runs",
            "false alarms",
            "inconclusive",
            "stored-time gate's alarms",
            "20% slower caught",
            "as measured",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
