"""The kernels that ship with lwstune."""

from dataclasses import replace
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

from lwstune.source.includes import read_source
from lwstune.workload.problem import Workload
from lwstune.workload.sizes import CPU_DEVICE_TYPE

BUILT_IN_FILES = {
    "pixelwise_mul": "pixelwise_mul.cl",
    "gemm_reshape_lhs": "gemm_reshape_lhs.cl",
    "winograd_output_transform": "winograd_output.cl",
}


@cache
def bundled_source(filename: str) -> str:
    folder = Path(str(resources.files("lwstune.kernels")))
    return read_source(folder / filename, []).text


def cpu_option(device: Any) -> str:
    """Chooses a bundled kernel's access pattern. A compiler's own macros do not tell: some CPU drivers target SPIR."""
    return f"-DCPU={bool(device.type & CPU_DEVICE_TYPE):d}"


def as_built_on(device: Any, workload: Workload) -> Workload:
    """The workload to build, and never to store or look up: the device is part of a tuning's identity already."""
    if not workload.built_in or any(option.partition("=")[0] == "-DCPU" for option in workload.default_options):
        return workload
    return replace(workload, options=(*workload.options, cpu_option(device)))
