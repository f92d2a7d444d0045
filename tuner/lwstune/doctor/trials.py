"""What `doctor` tries. Each trial returns a remark, or raises if what it tries does not work."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lwstune.device.agent import DriverError
from lwstune.device.wire import Fact, Op
from lwstune.errors import BuildError, CannotRun, LwstuneError
from lwstune.families import multiply, reference, reshape, winograd
from lwstune.families.operation import Operation
from lwstune.measure.data_sets import given_data
from lwstune.measure.device_queue import DeviceQueue
from lwstune.measure.launcher import Launcher
from lwstune.measure.roles import find_roles
from lwstune.source.facts import Analysis
from lwstune.workload import non_uniform
from lwstune.workload.dtypes import DTYPES

_SOURCE = "kernel void count(global int *out) { out[get_global_id(0)] = get_global_id(0); }"
_PRIME = 61


def _build(queue: DeviceQueue) -> str:
    facts = queue.driver.kernel(_SOURCE, (), "count").facts
    signature = "reports" if facts.signature else "does not report"
    return f"up to {facts.max_items} work-items; the driver {signature} signatures"


def launch(queue: DeviceQueue, options: tuple[str, ...] = (), local_size: tuple[int] | None = None) -> str:
    driver = queue.driver
    kernel, out = driver.kernel(_SOURCE, options, "count").number, driver.buffer(4 * _PRIME)
    driver.fill(out, bytes(4), 0, 4 * _PRIME)
    driver.set_argument(kernel, 0, out)
    driver.launch(kernel, (_PRIME,), local_size, trial=0)
    _await(queue)
    return _compare(np.frombuffer(driver.read(out, 4 * _PRIME), np.int32), np.arange(_PRIME), 0)


def _clock(queue: DeviceQueue) -> str:
    return f"the wall clock is used, as {problem}" if (problem := queue.why_events_lie) else "event times are used"


def _non_uniform(queue: DeviceQueue) -> str:
    remark = "the device does not allow them"
    for option in "", "-cl-std=CL2.0", "-cl-std=CL3.0", non_uniform.ARM_OPTION:
        options = tuple(option.split())
        expected = non_uniform.allowed(options, queue.device)
        try:
            launch(queue, options, (4,))
        except BuildError:
            continue
        except CannotRun:
            raise
        except LwstuneError as error:
            if expected:
                raise LwstuneError(f"the device claims them, but with {option}: {error}") from None
            continue
        if expected:
            return f"they are used for kernels that are built with {option}"
        remark = " with ".join(["they are not used, although the device allows them", *options])
    return remark


def _analysis(queue: DeviceQueue) -> str:
    if not (analysis := queue.analyse(_SOURCE, (), "count")).group_blind:
        raise LwstuneError(analysis.reason)
    return ""


def _multiply(queue: DeviceQueue) -> str:
    a, b, product = _run(queue, multiply.operation("f32", (2, 13, 27), other_shape=(27,)), 2)
    return _compare(product, reference.multiply(a, b, np.float32), 1e-5)


def _reshape(queue: DeviceQueue) -> str:
    for dtype, k0, transpose in ("f32", 4, False), ("s8", 16, True):  # narrow elements travel in words
        order: dict[str, Any] = {"m0": 4, "k0": k0, "v0": 2, "transpose": transpose, "interleave": True}
        a, blocks = _run(queue, reshape.operation(dtype, (37, 61), **order), 1)
        _compare(blocks, reference.reshape_lhs(a, **order), 0, f" in {a.dtype}")
    return ""


def _winograd(queue: DeviceQueue) -> str:
    for layout, dtype, tolerance in ("nhwc", "f32", 5e-4), ("nchw", "f16", 0.26):
        for channels in 5, 19:  # one build, but from 16 up a CPU takes them in blocks
            shape = (1, 7, 9, channels) if layout == "nhwc" else (1, channels, 7, 9)
            x, tiles = _run(queue, winograd.operation(dtype, shape, layout=layout), 1)
            wanted = reference.winograd_output(x, shape, "4x4_3x3", layout)
            _compare(tiles, wanted, tolerance, f" in {x.dtype} {layout} with {channels} channels")
    return ""


def _loader(queue: DeviceQueue) -> str:
    return queue.driver.agent.fact(Fact.LOADER).text() or "not found"


def _await(queue: DeviceQueue) -> None:
    if status := queue.driver.wait().result().timings[0].status:
        raise LwstuneError(f"the launch was refused: {DriverError(Op.LAUNCH, status).name}")


def _run(queue: DeviceQueue, operation: Operation, inputs: int) -> list[Any]:
    """Its inputs and its output."""
    workload = operation.workload
    launcher = Launcher(queue, workload, find_roles(workload, Analysis(group_blind=True, judged=True)))
    launcher.set_data(given_data(workload))
    launcher.enqueue(launcher.default_trial("subject"), 0)
    _await(queue)
    blocks = launcher.blocks[: inputs + 1]
    return [block.read().view(DTYPES[block.memory.dtype].numpy).reshape(block.memory.shape) for block in blocks]


def _compare(got: Any, wanted: Any, tolerance: float, case: str = "") -> str:
    close = np.isclose(got.astype(np.float64).ravel(), wanted.ravel(), rtol=0, atol=tolerance)
    if wrong := int((~close).sum()):
        raise LwstuneError(f"{wrong} of {wanted.size} results are wrong{case}")
    return ""


TRIALS: dict[str, Callable[[DeviceQueue], str]] = {
    "build": _build,
    "launch": launch,
    "clock": _clock,
    "non-uniform groups": _non_uniform,
    "analysis": _analysis,
    "multiply": _multiply,
    "reshape": _reshape,
    "Winograd": _winograd,
    "loader": _loader,
}
