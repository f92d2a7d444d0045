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

import simulated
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
    learning(folder / "learning")


def learning(folder):
    """On the simulated GPU, which the library learns as it would a real one."""
    folder.mkdir()
    source, driver = Path(__file__).with_name("layer_cost.c"), stand_in.HERE / "simulated.c"
    client, environment = stand_in.build(folder, native.library(), source, ["-O2"], driver_source=driver)
    (folder / "plan").write_bytes(plan_file.encode([], [(simulated.KERNEL, simulated.PROVEN)]))
    environment |= {"SIMULATED_BEST": "32"}
    bare = environment | {"LD_LIBRARY_PATH": str(folder / "driver")}
    learns = environment | {"LWSTUNE_PLAN": "plan", "LWSTUNE_LEARN": "home"}

    def run(settings, shapes, launches, repeats=1):
        command = client, str(shapes), str(launches), str(NEVER), str(repeats)
        return list(map(float, subprocess.check_output(command, env=settings, cwd=folder).split()))

    for shapes in (1, 100):
        run(learns, shapes, 10**5)
        added = median(run(learns, shapes, 10**6)[0] - run(bare, shapes, 10**6)[0] for _ in range(REPEATS))
        print(f"a launch that learning has settled, {shapes} shapes: +{added:.0f} ns")
    generous = learns | {"LWSTUNE_LEARN": "other", "LWSTUNE_ALLOWANCE_MS": str(10**8)}
    for sites in (10**5, 10**6):
        print(f"peak memory after {sites:,} sites of 3 launches: {run(generous, NEVER, 3 * sites, 3)[2]:.0f} KiB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
