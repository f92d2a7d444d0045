"""Naming the hardware behind a device, alike for all its drivers. ROCm and rusticl give one card different names."""

import ctypes
import struct
from typing import Any

from lwstune.workload.sizes import CPU_DEVICE_TYPE

_UUID_KHR, _PCI_BUS_INFO_KHR, _TOPOLOGY_AMD = 0x106A, 0x410F, 0x4037
_PCI_BUS_NV, _PCI_SLOT_NV, _PCI_DOMAIN_NV = 0x4008, 0x4009, 0x400A
_TOPOLOGY_IS_PCIE = 1


def hardware_of(device: Any) -> str | None:
    """None if the driver does not tell. The PCI address comes first, as more drivers give it than a UUID."""
    if device.type & CPU_DEVICE_TYPE or device.host_unified_memory:
        return "host"
    extensions = device.extensions.split()
    if address := _pci_address(device, extensions):
        return "pci {:04x}:{:02x}:{:02x}".format(*address)
    if "cl_khr_device_uuid" in extensions and any(uuid := _query(device, _UUID_KHR, "16B")):
        return f"uuid {bytes(uuid).hex()}"
    return None


def _pci_address(device: Any, extensions: list[str]) -> tuple[int, ...]:
    """The domain, bus and slot."""
    if "cl_khr_pci_bus_info" in extensions and (found := _query(device, _PCI_BUS_INFO_KHR, "4I")):
        return found[:3]
    if "cl_nv_device_attribute_query" in extensions:
        domain, bus, slot = (_query(device, name, "I") for name in (_PCI_DOMAIN_NV, _PCI_BUS_NV, _PCI_SLOT_NV))
        if bus and slot:
            return *(domain or (0,)), *bus, slot[0] >> 3  # the low bits are the function
    if "cl_amd_device_attribute_query" in extensions:
        found = _query(device, _TOPOLOGY_AMD, "I17x3B")
        if found and found[0] == _TOPOLOGY_IS_PCIE:
            return 0, *found[1:3]  # it has no domain
    return ()


def _query(device: Any, name: int, layout: str) -> tuple[int, ...]:
    """Empty if the driver refuses. pyopencl passes on only the queries that it knows, so this asks its loader."""
    from pyopencl import _cl  # the command's own process never loads pyopencl

    try:
        get_info = ctypes.CDLL(_cl.__file__).clGetDeviceInfo
    except (OSError, AttributeError):  # a loader that was linked in statically
        return ()
    get_info.argtypes = ctypes.c_void_p, ctypes.c_uint32, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_void_p
    answer = ctypes.create_string_buffer(struct.calcsize(layout))
    return () if get_info(device.int_ptr, name, len(answer), answer, None) else struct.unpack(layout, answer.raw)
