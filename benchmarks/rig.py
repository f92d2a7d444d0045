"""What the benchmarks share: a device, commands with cold caches, and a judge that is not lwstune's own timer."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyopencl as cl
import tomlkit

from lwstune import Tunings
from lwstune.measure.devices import DeviceInfo, choose
from lwstune.measure.session import DeviceSession
from lwstune.opencl.programs import compile_context, kernel_limits
from lwstune.source.access_pattern import as_built_on
from lwstune.workload.arguments import Buffer, Memory
from lwstune.workload.config import Config, Parameters
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.key import Size
from lwstune.workload.problem import Workload
from lwstune.workload.sizes import round_up

Key = TypeVar("Key", bound=Hashable)
Launcher = Callable[[], cl.Event]

_PERIOD = 99991  # elements, after which test data repeat
_SPIN = "kernel void spin(global uint *x, uint n) { uint v = *x; for (uint i = 0; i < n; i++) v = v * v + i; *x = v; }"


@cache
def device_info() -> DeviceInfo:
    """The one that lwstune would choose; PYOPENCL_CTX picks another."""
    with DeviceSession() as session:
        return choose(session.devices(), None)


@cache
def device() -> cl.Device:
    platform, index = device_info().address
    return cl.get_platforms()[platform].get_devices()[index]


@cache
def queue() -> cl.CommandQueue:
    return cl.CommandQueue(cl.Context([device()]), properties=cl.command_queue_properties.PROFILING_ENABLE)


def on_gpu() -> bool:
    return bool(queue().device.type & cl.device_type.GPU)


def announce() -> None:
    device = queue().device
    print(f"Device: {device.name}, driver {device.driver_version}, {device.max_compute_units} compute units\n")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def loads() -> dict[str, int]:
    """The states to measure the machine in, and how many cores are kept busy in each."""
    return {"idle": 0} if on_gpu() else {"idle": 0, "every core loaded": queue().device.max_compute_units}


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    hogs = [
        subprocess.Popen(
            [sys.executable, "-c", "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**5))"]
        )
        for _ in range(count)
    ]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def cold_caches(folder: str) -> dict[str, str]:
    return {name: tempfile.mkdtemp(dir=folder) for name in ("POCL_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME")}


def timed(
    *arguments: object, environment: Mapping[str, str] | None = None, allowed: Sequence[int] = (0,)
) -> tuple[str, float]:
    """A new Python process's output, and its wall time from start to exit."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **(environment or {})},
        capture_output=True,
        text=True,
    )
    if done.returncode not in allowed:
        sys.exit(f"{arguments} failed:\n{done.stdout}{done.stderr}")
    return done.stdout, time.perf_counter() - start


def lwstune(*arguments: object, **keywords: Any) -> tuple[Any, float]:
    output, seconds = timed("-m", "lwstune", *arguments, "--json", **keywords)
    return json.loads(output), seconds


def write_suite(path: Path, entries: Sequence[Mapping[str, Any]]) -> Path:
    path.write_text(tomlkit.dumps({"workload": entries}))
    return path


def host_array(memory: Memory) -> np.ndarray:
    dtype = DTYPES[memory.dtype]
    pattern = np.random.default_rng(0).uniform(0, 1 if dtype.is_float else 100, min(memory.elements, _PERIOD))
    repeats = -(-memory.elements // pattern.size)
    return np.tile(pattern.astype(dtype.numpy), repeats)[: memory.elements].reshape(memory.shape)


def device_buffer(memory: Memory) -> cl.Buffer:
    """With the contents of `host_array`. The device repeats the pattern, which saves sending gigabytes."""
    pattern = host_array(Memory(memory.dtype, (min(memory.elements, _PERIOD),)))
    buffer, filled = cl.Buffer(queue().context, cl.mem_flags.READ_WRITE, memory.nbytes), pattern.nbytes
    cl.enqueue_copy(queue(), buffer, pattern)
    while filled < memory.nbytes:
        cl.enqueue_copy(queue(), buffer, buffer, byte_count=min(filled, memory.nbytes - filled), dst_offset=filled)
        filled *= 2
    return buffer


def bind(workload: Workload) -> tuple[cl.Kernel, Callable[[Config], Launcher]]:
    """A workload's kernel on fresh buffers, and a maker of launchers for its Configs."""
    buffers = [device_buffer(memory) for memory in workload.memories]

    @cache
    def built(split: Parameters) -> tuple[cl.Kernel, Size]:
        launched = as_built_on(queue().device, workload).with_split(split)
        kernel = compile_context(queue().context).kernel(workload.source, launched.options, workload.kernel)
        kernel.set_args(*(buffers[arg.memory] if isinstance(arg, Buffer) else arg.packed for arg in workload.args))
        return kernel, launched.global_size

    def at(config: Config) -> Launcher:
        (kernel, extents), size = built(config.parameters), config.local_size
        return lambda alive=buffers: cl.enqueue_nd_range_kernel(queue(), kernel, round_up(extents, size), size)

    return built(())[0], at


def config_of(pick: Mapping[str, Any]) -> Config:
    """From the JSON of `tune`."""
    return Config(pick["local_size"] and tuple(pick["local_size"]), tuple(pick.get("parameters", {}).items()))


def guessed(workload: Workload, kernel: cl.Kernel, tunings: Tunings) -> Config:
    """What `ops` would launch a built-in with."""
    limits = kernel_limits(kernel, queue().device)
    hit = tunings.resolve(queue().device, workload.launch, limits, workload.preferred, workload.splits(limits.is_cpu))
    return Config(hit.local_size, hit.setting)


@cache
def _spinner() -> Launcher:
    kernel = compile_context(queue().context).kernel(_SPIN, (), "spin")
    state = cl.Buffer(queue().context, cl.mem_flags.READ_WRITE, 4)
    return lambda: kernel(queue(), (1,), None, state, np.uint32(250_000))


def interleave(launchers: Mapping[Key, Launcher], rounds: int) -> dict[Key, np.ndarray]:
    """Event times in ns, from shuffled rounds. A GPU finds each round already queued, as in a network."""
    times: dict[Key, list[int]] = {key: [] for key in launchers}
    for _ in range(rounds + 1):
        if on_gpu():
            _spinner()()
        events = {key: launchers[key]() for key in random.sample(list(launchers), len(launchers))}
        queue().finish()
        for key, event in events.items():
            times[key].append(event.profile.end - event.profile.start)
    return {key: np.array(series[1:]) for key, series in times.items()}


def over_best(times: Mapping[Key, np.ndarray]) -> dict[Key, float]:
    """Each one's time over the best's. Half the rounds choose the best and the other half compare with it,
    so that a lucky draw does not become the yardstick."""
    pace = np.median(list(times.values()), axis=0)
    best = min(times, key=lambda key: np.median((times[key] / pace)[::2]))
    return {key: max(1.0, float(np.median((series / times[best])[1::2]))) for key, series in times.items()}
