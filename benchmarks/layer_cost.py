"""What the C library adds to a program, with 10,000 rows in its plan.

The driver is the tests' stand-in, which does nothing, so that a real one's microseconds of noise do not hide the
library's nanoseconds. A launch comes with eight clSetKernelArg calls. Each time is the median of alternating runs.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import stand_in
from lwstune.capture import native
from lwstune.store import plan_file

ROWS, REPEATS, NEVER = 10_000, 5, 10**9


def main(folder):
    rows = [stand_in.proven(64 * (1 + i), 32, own=4, mode=1) for i in range(ROWS)]
    (folder / "plan").write_bytes(plan_file.encode(rows))
    source = Path(__file__).with_name("layer_cost.c")
    client, environment = stand_in.build(folder, native.library(), source, ["-O2"])
    bare, planned = os.environ | {"LD_LIBRARY_PATH": str(folder / "driver")}, environment | {"LWSTUNE_PLAN": "plan"}

    def run(settings, *counts):
        start = time.perf_counter()
        printed = subprocess.check_output([client, *map(str, counts)], env=settings, cwd=folder)
        launch_ns, size, memory = map(float, printed.split())
        assert size == (32 if settings is planned else 4)
        return {"process_ms": (time.perf_counter() - start) * 1e3, "launch_ns": launch_ns, "kib": memory}

    def added(figure, *counts, repeats=REPEATS):
        return median(run(planned, *counts)[figure] - run(bare, *counts)[figure] for _ in range(repeats))

    print(f"start-up, for the whole process: +{added('process_ms', 1, 1, NEVER, repeats=51):.2f} ms")
    for name, shapes in (("one shape", 1), ("100 shapes", 100), ("all 10,000 in turn", ROWS)):
        print(f"a launch, {name}: +{added('launch_ns', shapes, 10**6, NEVER):.0f} ns")
    for launches in (10**5, 10**6):
        kib = run(planned, 100, launches, 10)["kib"]
        print(f"peak memory after {launches:,} launches and {launches // 10:,} kernel objects: {kib:.0f} KiB")
    for launches in (40_000, 80_000):
        print(f"peak memory after {launches:,} different shapes: {run(planned, NEVER, launches, 10)['kib']:.0f} KiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
