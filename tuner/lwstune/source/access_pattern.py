"""Choosing a bundled kernel's access pattern for a device."""

from dataclasses import replace
from typing import Any

from lwstune.workload.problem import Workload
from lwstune.workload.sizes import CPU_DEVICE_TYPE


def cpu_option(device: Any) -> str:
    """A compiler's own macros do not tell a CPU: some CPU drivers target SPIR."""
    return f"-DCPU={bool(device.type & CPU_DEVICE_TYPE):d}"


def as_built_on(device: Any, workload: Workload) -> Workload:
    """The workload to build, and never to store or look up: the device is part of a tuning's identity already."""
    if not workload.built_in or any(option.partition("=")[0] == "-DCPU" for option in workload.default_options):
        return workload
    options = [*workload.options, cpu_option(device)]
    if stages_on(device, workload):  # the rest is left for the driver's own use
        options.append(f"-DLOCAL_BYTES={device.local_mem_size * 7 // 8}")
        if "NVIDIA" in device.platform.name:  # left to itself, its compiler takes so many that few groups fit
            options.append("-cl-nv-maxrregcount=80")
    return replace(workload, options=tuple(options))


def stages_on(device: Any, workload: Workload) -> bool:
    """Whether a built-in's work-items share local memory there."""
    return bool(workload.built_in and workload.built_in.stages_on_gpu and not device.type & CPU_DEVICE_TYPE)
