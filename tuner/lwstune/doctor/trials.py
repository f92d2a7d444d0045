"""The child of `doctor`. It takes a device's address and the names of trials, and prints a JSON line for each."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from lwstune import ops
from lwstune.errors import LwstuneError
from lwstune.families import reference
from lwstune.measure.device_queue import DeviceQueue
from lwstune.opencl.programs import BuildError, analyse_on, compile_context, kernel_limits, parameters
from lwstune.runtime.tunings import Tunings
from lwstune.workload import non_uniform

_SOURCE = "kernel void count(global int *out) { out[get_global_id(0)] = get_global_id(0); }"
_PRIME = 61


class Trials:
    """Each returns a remark, or raises if what it tries does not work."""

    def __init__(self, device: cl.Device) -> None:
        self._device, self._context = device, cl.Context([device])
        self._queue = cl.CommandQueue(self._context)
        self._untuned = Tunings("/dev/null/none")  # so that no database of the user's has a say

    def by_name(self) -> dict[str, Callable[[], str]]:
        return {
            "build": self.build,
            "launch": self.launch,
            "clock": self.clock,
            "non-uniform groups": self.non_uniform,
            "analysis": self.analysis,
            "multiply": self.multiply,
            "reshape": self.reshape,
            "Winograd": self.winograd,
            "loader": self.loader,
        }

    def build(self) -> str:
        kernel = compile_context(self._context).kernel(_SOURCE, (), "count")
        signature = "reports" if parameters(kernel) else "does not report"
        return f"up to {kernel_limits(kernel, self._device).max_items} work-items; the driver {signature} signatures"

    def launch(self, options: tuple[str, ...] = (), local_size: tuple[int] | None = None) -> str:
        kernel = compile_context(self._context).kernel(_SOURCE, options, "count")
        out = self._on_device(np.zeros(_PRIME, np.int32))
        kernel(self._queue, (_PRIME,), local_size, out.data)
        return _compare(out, np.arange(_PRIME), 0)

    def clock(self) -> str:
        problem = DeviceQueue(self._device).why_events_lie
        return f"the wall clock is used, as {problem}" if problem else "event times are used"

    def non_uniform(self) -> str:
        remark = "the device does not allow them"
        for option in "", "-cl-std=CL2.0", "-cl-std=CL3.0", non_uniform.ARM_OPTION:
            options = tuple(option.split())
            expected = non_uniform.allowed(options, self._device)
            try:
                self.launch(options, (4,))
            except BuildError:
                continue
            except (cl.Error, LwstuneError) as error:
                if expected:
                    raise LwstuneError(f"the device claims them, but with {option}: {error}") from None
                continue
            if expected:
                return f"they are used for kernels that are built with {option}"
            remark = " with ".join(["they are not used, although the device allows them", *options])
        return remark

    def analysis(self) -> str:
        if not (analysis := analyse_on(self._context, _SOURCE, (), "count")).group_blind:
            raise LwstuneError(analysis.reason)
        return ""

    def multiply(self) -> str:
        a, b = _random(2, 13, 27), _random(27)
        product = ops.pixelwise_mul(self._on_device(a), self._on_device(b), tunings=self._untuned)
        return _compare(product, reference.multiply(a, b, np.float32), 1e-5)

    def reshape(self) -> str:
        for dtype, k0, transpose in (np.float32, 4, False), (np.int8, 16, True):  # narrow elements travel in words
            a = (100 * _random(37, 61)).astype(dtype)
            order: dict[str, Any] = {"m0": 4, "k0": k0, "v0": 2, "transpose": transpose, "interleave": True}
            blocks = ops.gemm_reshape_lhs(self._on_device(a), **order, tunings=self._untuned)
            _compare(blocks, reference.reshape_lhs(a, **order), 0, f" in {a.dtype}")
        return ""

    def winograd(self) -> str:
        for layout, dtype, tolerance in ("nhwc", np.float32, 5e-4), ("nchw", np.float16, 0.13):
            for channels in 5, 19:  # one build, but from 16 up a CPU takes them in blocks
                x = _random(1, 36, 6, channels).astype(dtype)
                shape = (1, 7, 9, channels) if layout == "nhwc" else (1, channels, 7, 9)
                tiles = ops.winograd_output(self._on_device(x), shape, layout=layout, tunings=self._untuned)
                wanted = reference.winograd_output(x, shape, "4x4_3x3", layout)
                _compare(tiles, wanted, tolerance, f" in {x.dtype} {layout} with {channels} channels")
        return ""

    def loader(self) -> str:
        maps = Path("/proc/self/maps")
        paths = re.findall(r"/\S*/libOpenCL[^/\s]*$", maps.read_text(), re.MULTILINE) if maps.exists() else []
        return ", ".join(sorted(set(paths))) or "not found"

    def _on_device(self, values: Any) -> Any:
        return cl_array.to_device(self._queue, values)


def _random(*shape: int) -> Any:
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def _compare(got: Any, wanted: Any, tolerance: float, case: str = "") -> str:
    if wrong := int((~np.isclose(got.get().astype(np.float64), wanted, rtol=0, atol=tolerance)).sum()):
        raise LwstuneError(f"{wrong} of {wanted.size} results are wrong{case}")
    return ""


def main() -> None:
    platform, device, *names = sys.argv[1:]
    trials = Trials(cl.get_platforms()[int(platform)].get_devices()[int(device)]).by_name()
    for name in names:
        try:
            result = name, True, trials[name]()
        except (cl.Error, LwstuneError) as error:
            result = name, False, str(error)
        print(f"\n{json.dumps(result)}", flush=True)


if __name__ == "__main__":
    main()
