"""What lwstune costs a running program: importing, looking up and launching."""

import tempfile
import time
import timeit
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pyopencl.cltypes

import lwstune
import rig
import synthetic
from lwstune.families import multiply
from lwstune.store.database import open_store
from lwstune.workload.arguments import Buffer
from lwstune.workload.device import identify
from lwstune.workload.dtypes import DTYPES

SOURCE = """
kernel void axpy(global float *x, global float *y, float a, int n) { y[get_global_id(0)] = a * x[get_global_id(0)]; }
"""
STARTING = """
import sys, time, types
device = types.SimpleNamespace(**{device}, platform=types.SimpleNamespace(**{platform}))
start = time.perf_counter()
{statement}
print(time.perf_counter() - start)
"""
OPENING = """import lwstune
assert lwstune.Tunings({path!r}).lookup(device, "synthetic_7").status == "exact"
assert not {{"numpy", "pyopencl", "sqlite_utils"}} & set(sys.modules)"""


def start_up(path: Path) -> list[object]:
    device = rig.queue().device
    names = "name version driver_version max_compute_units max_work_group_size max_work_item_sizes type"
    copy = {
        "device": {name: getattr(device, name) for name in names.split()},
        "platform": {"name": device.platform.name, "version": device.platform.version},
    }
    statements = OPENING.format(path=str(path)), "import pyopencl"
    pairs = [[float(rig.timed("-c", STARTING.format(statement=s, **copy))[0]) for s in statements] for _ in range(15)]
    ours, theirs = np.median(pairs, axis=0) * 1e3
    return [
        "import, open and first lookup",
        f"{ours:.1f} ms",
        f"`import pyopencl`: {theirs:.0f} ms",
        f"{ours / theirs:.2f}x",
    ]


def microseconds(calls: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """The host's time for one call, in alternating bursts. The device is held back, so that it takes no core."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(150):
        for name, call in calls.items():
            gate = cl.UserEvent(rig.queue().context)
            cl.enqueue_barrier(rig.queue(), wait_for=[gate])
            start = time.perf_counter()
            for _ in range(100):
                call()
            times[name].append((time.perf_counter() - start) * 1e4)
            gate.set_status(cl.command_execution_status.COMPLETE)
            rig.queue().finish()
    return {name: median(series) for name, series in times.items()}


def launches(path: Path) -> list[list[object]]:
    queue = rig.queue()
    x, y, out = (cl_array.zeros(queue, 256, np.float32) for _ in range(3))
    bound = lwstune.ops.bind(lwstune.ops.pixelwise_mul, x, y, out=out, tunings=path)
    workload = multiply.operation("f32", [256]).workload
    same = rig.bind(workload)[0]
    types, values = [], []
    for arg in workload.args:
        if isinstance(arg, Buffer):
            types.append(None)
            values.append((x, y, out)[arg.memory].data)
        else:
            types.append(cl.cltypes.uint4 if isinstance(arg.value, tuple) else DTYPES[arg.dtype].numpy)
            values.append(np.frombuffer(arg.packed, types[-1])[0] if isinstance(arg.value, tuple) else arg.value)
    same.set_scalar_arg_dtypes(types)

    own, arguments = lwstune.Kernel(queue.context, SOURCE, "axpy", tunings=path), (x.data, y.data, 2.0, 256)
    size = own.tune(queue, (256,), *arguments, mode="rapid").local_size
    axpy = cl.Program(queue.context, SOURCE).build().axpy
    axpy.set_scalar_arg_dtypes([None, None, np.float32, np.int32])
    us = microseconds(
        {
            "same": lambda: same(queue, bound.hit.global_size, bound.hit.local_size, *values),
            "bare": lambda: axpy(queue, (256,), size, *arguments),
            "bound": lambda: bound(),
            "own": lambda: own(queue, (256,), *arguments),
            "unbound": lambda: lwstune.ops.pixelwise_mul(x, y, out=out, tunings=path),
            "default": lambda: lwstune.ops.pixelwise_mul(x, y, out=out),
        }
    )

    # Last, because the hooks stay.
    plain_call, applier = cl.Kernel.__call__, lwstune.apply(path, report=False)
    seen = cl.Program(queue.context, SOURCE).build().axpy
    seen.set_scalar_arg_dtypes([None, None, np.float32, np.int32])
    hooked = microseconds(
        {
            "bare": lambda: plain_call(seen, queue, (256,), size, *arguments),
            "run": lambda: seen(queue, (256,), None, *arguments),
        }
    )
    assert applier.hits and not applier.misses

    def row(label: str, ours: float, beside: str, theirs: float) -> list[object]:
        return [label, f"{ours:.1f} us", f"{beside}: {theirs:.1f} us", f"{ours / theirs:.2f}x"]

    return [
        row("bound operator", us["bound"], "bare call of the same kernel", us["same"]),
        row("bound operator", us["bound"], "bare call with 4 arguments", us["bare"]),
        row("`ops.pixelwise_mul`, not bound", us["unbound"], "bare call of the same kernel", us["same"]),
        row("the same, with the default database", us["default"], "bare call of the same kernel", us["same"]),
        row("`Kernel` call", us["own"], "bare call of the same kernel", us["bare"]),
        [
            *row("launch under `apply()`", hooked["run"], "bare call", hooked["bare"])[:3],
            f"+{hooked['run'] - hooked['bare']:.1f} us",
        ],
    ]


def main() -> None:
    rig.announce()
    device = rig.queue().device
    with tempfile.TemporaryDirectory() as folder:
        timers = []
        for count in (100, 100_000):
            with open_store(path := Path(folder) / f"{count}.db", create=True) as store:
                store.merge(synthetic.tunings(count, identify(device)))
            tunings = lwstune.Tunings(path)
            assert tunings.lookup(device, "synthetic_7").status == "exact"
            timers.append(timeit.Timer("t.lookup(d, 'synthetic_7')", globals={"t": tunings, "d": device}))
        small, large = np.median([[timer.timeit(10**4) * 100 for timer in timers] for _ in range(50)], axis=0)
        lookup = [
            "repeated lookup, 100,000 stored",
            f"{large:.2f} us",
            f"100 stored: {small:.2f} us",
            f"{large / small:.2f}x",
        ]
        rig.table(["what", "cost", "beside", "ratio"], [start_up(path), lookup, *launches(path)])


if __name__ == "__main__":
    main()
