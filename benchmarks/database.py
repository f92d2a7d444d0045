"""What a large database costs: a long history of one launch, and many launches."""

import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import median

import msgspec

import rig
import synthetic
from lwstune import Tunings
from lwstune.families import multiply
from lwstune.store.database import open_store
from lwstune.workload.device import identify
from lwstune.workload.problem import Workload
from lwstune.workload.results import Tuning
from lwstune.workload.sizes import device_limits

C_QUERY = (
    "SELECT global_x, global_y, global_z, local_x, local_y, local_z FROM best_sizes "
    "WHERE platform = ? AND model = ? AND compute_units = ? AND config_id = ?"
)
MULTIPLY = multiply.operation("f32", [64, 56, 56]).workload
MANY = 100_000


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def history(folder: Path) -> list[list[object]]:
    """Each query opens the file anew, and the two databases take turns."""
    device = rig.queue().device
    first = synthetic.tuning_for(MULTIPLY, identify(device))
    paths = [folder / "10.db", folder / "1000.db"]
    for path in paths:
        with open_store(path, create=True) as store:
            runs = range(int(path.stem))
            store.merge(msgspec.structs.replace(first, tuned_at=f"2026-01-01T00:00:00.{n:06}Z") for n in runs)

    def c_query(path: Path) -> None:
        with closing(sqlite3.connect(path)) as db:
            assert len(db.execute(C_QUERY, [*first.device.kind, first.config_id]).fetchall()) == 1

    def lookup(path: Path) -> None:
        assert Tunings(path).lookup(device, first.config_id).status == "exact"

    rows: list[list[object]] = []
    for label, query in (("the C query", c_query), ("a first lookup", lookup)):
        pairs = [[milliseconds(lambda query=query, path=path: query(path)) for path in paths] for _ in range(300)]
        short, long = map(median, zip(*pairs, strict=True))
        rows.append([label, f"{short:.2f} ms", f"{long:.2f} ms", f"{long / short:.2f}x"])
    return rows


def shapes(count: int, seed: int) -> Iterator[Workload]:
    """Launches of one kernel, which is the hardest case for `nearest`."""
    draw = Random(seed).randrange
    for index in range(count):
        extents = draw(8, 1024), draw(8, 1024), draw(1, 256)
        yield replace(MULTIPLY, config_id=f"{MULTIPLY.config_id}_{seed}_{index}", global_size=extents)


def many_launches(folder: Path) -> list[list[object]]:
    device, path = rig.queue().device, folder / "many.db"
    first = synthetic.tuning_for(MULTIPLY, identify(device))

    def tuned(workload: Workload) -> Tuning:
        return msgspec.structs.replace(
            first, config_id=workload.config_id, global_size=workload.global_size, local_size=(32, 4, 1)
        )

    with open_store(path, create=True) as store:
        store.merge(map(tuned, shapes(MANY, 0)))
    tunings, limits = Tunings(path), device_limits(device)

    def nearest(workload: Workload) -> None:
        assert tunings.resolve(device, workload.launch, limits, workload.preferred).status == "nearest"

    answers = sorted(milliseconds(lambda workload=workload: nearest(workload)) for workload in shapes(200, 1))
    rows: list[list[object]] = [
        ["`nearest`, median and 95th percentile", f"{answers[100]:.1f} ms, {answers[190]:.1f} ms"]
    ]
    for flags in ([], ["--json"]):
        printed, seconds = rig.timed("-m", "lwstune", "list", "--db", path, *flags)
        assert printed.count("\n") >= MANY
        rows.append([f"`{' '.join(['list', *flags])}`", f"{seconds:.1f} s"])
    return rows


def main() -> None:
    rig.announce()
    with tempfile.TemporaryDirectory() as folder:
        rig.table(["", "10 rows of history", "1,000 rows", "ratio"], history(Path(folder)))
        rig.table([f"with {MANY:,} launches", "time"], many_launches(Path(folder)))


if __name__ == "__main__":
    main()
