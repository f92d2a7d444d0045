"""Devices as plain data, and choosing one."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from lwstune.errors import CannotRun, InputError
from lwstune.workload.device import DeviceId, identify
from lwstune.workload.key import Size
from lwstune.workload.sizes import CPU_DEVICE_TYPE

GPU_DEVICE_TYPE = 4
NO_DEVICE = (
    "no OpenCL device was found. Install your GPU's OpenCL driver, or a CPU one: "
    "`sudo apt-get install pocl-opencl-icd` (Fedora and Arch: `pocl`), or `pip install 'pyopencl[pocl]'`"
)
NO_DEVICE_THERE = (
    "no OpenCL device was found there. Install its OpenCL driver; if libOpenCL.so is in an unusual place, "
    "set LWSTUNE_OPENCL to its path in the device's environment"
)


class Platform(NamedTuple):
    name: str
    version: str


class DeviceInfo(NamedTuple):
    """A device's properties, under pyopencl's names, and what its agent tells of the machine."""

    address: tuple[int, int]  # the platform's index, and the device's in it
    platform: Platform
    max_work_item_sizes: Size
    name: str
    version: str
    driver_version: str
    type: int
    max_compute_units: int
    max_work_group_size: int
    max_mem_alloc_size: int
    global_mem_size: int
    hardware: str  # devices of one machine that name the same hardware disturb each other's timings
    local_mem_size: int = 1 << 15
    extensions: str = ""
    address_bits: int = 64
    image_support: int = 0
    global_mem_cache_size: int = 0
    endian_little: int = 1
    host_unified_memory: int = 0
    non_uniform_work_group_support: int = 0
    on: str = ""  # the TARGET that it is reached by, or empty for this machine
    settings: tuple[tuple[str, str], ...] = ()  # of the environment there
    host_cores: int = 1
    host_memory: int = 0

    @property
    def id(self) -> DeviceId:
        return identify(self)

    @property
    def where(self) -> str:
        """As a message names it."""
        return f"{self.id} at {self.on}" if self.on else str(self.id)

    @property
    def type_name(self) -> str:
        return "GPU" if self.type & GPU_DEVICE_TYPE else "CPU" if self.type & CPU_DEVICE_TYPE else "accelerator"


def choose(devices: Sequence[DeviceInfo], wanted: str | None) -> DeviceInfo:
    """By index or part of a name; else by PYOPENCL_CTX; else the first GPU, else the first device."""
    if not devices:
        raise CannotRun(NO_DEVICE)
    if wanted is not None:
        source = f"--device {wanted}"
        if wanted.isdecimal() and int(wanted) < len(devices):
            return devices[int(wanted)]
        names = [(f"{device.platform.name} {device.name}".lower(), device) for device in devices]
        # "0" or "1" is a part of too many names to be meant as one.
        found = [device for name, device in names if wanted.lower() in name and not is_index(wanted)]
        if len({device.id for device in found}) > 1:
            raise InputError(f"{source}: matches several devices; give an index.\n{_listing(devices)}")
    elif not devices[0].on and (choice := os.environ.get("PYOPENCL_CTX")):
        source = f"PYOPENCL_CTX={choice}"
        platform, device_name = (*choice.split(",")[0].lower().split(":"), "")[:2]
        found = [
            device
            for device in devices
            if _names(platform, device.address[0], device.platform.name)
            and _names(device_name, device.address[1], device.name)
        ]
    else:
        return next((device for device in devices if device.type & GPU_DEVICE_TYPE), devices[0])
    if not found:
        raise InputError(f"{source}: no such device; give an index or part of a name.\n{_listing(devices)}")
    return found[0]


def is_index(text: str) -> bool:
    return text.isdecimal() and len(text) < 3


def _names(part: str, index: int, name: str) -> bool:
    return int(part) == index if is_index(part) else part in name.lower()


def _listing(devices: Sequence[DeviceInfo]) -> str:
    return "\n".join(f"  {index}: {device.id}" for index, device in enumerate(devices))
