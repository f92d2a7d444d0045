"""Building the stand-in driver with a program on top of it, and making plans for them."""

import os
import subprocess
from itertools import combinations
from pathlib import Path

from lwstune.store.plan_file import PlanRow
from lwstune.workload.device import DeviceId
from lwstune.workload.key import code_of
from lwstune.workload.results import Tuning
from records import BLIND, NOT_BLIND

HERE = Path(__file__).parent / "layer"
LAYER = HERE.parent.parent / "tuner" / "layer"
SOURCES = [*LAYER.glob("*/*.c"), *LAYER.parent.glob("common/*.c")]
DEVICE = DeviceId("Stand-in", "Stand-in device", 2, "1 | 1 | 1")
# With the parameters that client.h passes, for the analysis to judge.
REAL_SOURCE = """typedef struct { float values[6]; } Rest;
kernel void k(global int *a, global int *b, global int *c, global int *d, int x, int y, int z, Rest rest) {
    a[get_global_id(0)] = x;
}"""


def compile_c(output, *words, compiler="cc"):
    folders = (f"-I{folder}" for folder in (LAYER, LAYER.parent, HERE))
    subprocess.run([compiler, "-D_GNU_SOURCE", *folders, *words, "-o", output], check=True)
    return output


def build(folder, library, program=HERE / "client.c", flags=(), compiler="cc", driver_source=HERE / "stand_in.c"):
    """Returns the program, and the environment in which `library` is its drop-in."""
    for name in ("driver", "drop-in"):
        (folder / name).mkdir()
    driver = folder / "driver" / "libOpenCL.so.1"
    shared = "-shared", "-fPIC", "-Wl,-soname,libOpenCL.so.1"
    compile_c(driver, driver_source, *shared, *flags, compiler=compiler)
    (folder / "drop-in" / driver.name).symlink_to(library)
    client = compile_c(folder / "client", program, driver, "-pthread", *flags, compiler=compiler)
    return client, os.environ | {"LD_LIBRARY_PATH": f"{folder / 'drop-in'}:{driver.parent}"}


def tuning(global_size, local_size, own=None, mode=None, **changes):
    """A tuning of the launch in client.h. With a `mode`, it holds only for that value, and for part of the struct."""
    fields = {
        **DEVICE._asdict(),
        "config_id": f"k_{global_size}",
        "kernel": "k",
        "code": code_of("kernel void k() {}"),
        "options": ("-DN=1",),
        "arguments": ("buffer 64",) * 4 + ("scalar 4",) * 3 + ("scalar 24",),
        "scalars": () if mode is None else ((4, mode), (5, mode), (6, mode), (7, (-1, None, 3, 0, 0, 0))),
        "global_size": (global_size,),
        "local_size": local_size and (local_size,),
        "default_size": own and (own,),
        "time_ns": 1000,
        "default_time_ns": 2000,
        "mode": "normal",
        "effort": 20,
        "tuned_at": "2026-01-01T00:00:00.000000Z",
        "group_blind": False,
        "warrant": "proven" if changes.get("group_blind") else "declared",
        "sharing": tuple((first, second, 0) for first, second in combinations(range(4), 2)),
    }
    return Tuning(**fields | changes)


def declared(*launch, **changes):
    return PlanRow(tuning(*launch, **changes), NOT_BLIND, declared=True)


def proven(*launch, **changes):
    return PlanRow(tuning(*launch, group_blind=True, **changes), BLIND, is_model=True)


def mixed_rows():
    """Rows that take every path through the library; MIXED_LAUNCHES says what they give."""
    by_mode = [proven(960, 2 * mode, mode=mode)._replace(is_model=False) for mode in range(1, 7)]
    return [*by_mode, proven(4096, 64, own=4), proven(26, 13)._replace(is_model=False)]


MIXED_LAUNCHES = {"960,0,1": 2, "960,0,5": 10, "4096,4,0": 64, "8192,2,0": 64, "26,0,0": 0, "4099,1,0": 1}
