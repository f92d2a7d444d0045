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
    return replace(workload, options=(*workload.options, cpu_option(device)))
