"""Devices as plain data, and choosing one."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from lwstune.errors import CannotRun, InputError
from lwstune.measure.hardware import hardware_of
from lwstune.workload.device import DeviceId, identify
from lwstune.workload.key import Size
from lwstune.workload.sizes import CPU_DEVICE_TYPE

GPU_DEVICE_TYPE = 4
NO_DEVICE = (
    "no OpenCL device was found. Install your GPU's OpenCL driver, or a CPU one: "
    "`sudo apt-get install pocl-opencl-icd` (Fedora and Arch: `pocl`), or `pip install 'pyopencl[pocl]'`"
)


class Platform(NamedTuple):
    name: str
    version: str


class DeviceInfo(NamedTuple):
    """A copy of a pyopencl device's properties, under the same names."""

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
    hardware: str  # devices that name the same hardware disturb each other's timings
    local_mem_size: int = 1 << 15

    @property
    def id(self) -> DeviceId:
        return identify(self)

    @property
    def type_name(self) -> str:
        return "GPU" if self.type & GPU_DEVICE_TYPE else "CPU" if self.type & CPU_DEVICE_TYPE else "accelerator"


def describe(device: Any, address: tuple[int, int]) -> DeviceInfo:
    hardware = hardware_of(device) or f"{device.name} {address[1]}"
    platform = Platform(device.platform.name, device.platform.version)
    copied = {name: getattr(device, name) for name in DeviceInfo._fields[3:] if name != "hardware"}
    return DeviceInfo(address, platform, tuple(device.max_work_item_sizes), hardware=hardware, **copied)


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
    elif choice := os.environ.get("PYOPENCL_CTX"):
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
