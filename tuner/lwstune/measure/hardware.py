"""Asking an agent about its devices, and naming the hardware behind each, alike for all its drivers."""

import os
import struct
from collections import Counter
from collections.abc import Mapping

from lwstune.device.agent import Agent, Answer
from lwstune.device.driver import sizes_in
from lwstune.device.targets import pyopencls_loader
from lwstune.device.wire import Fact, Op, Subject
from lwstune.measure.devices import DeviceInfo, Platform
from lwstune.textfile import one_line
from lwstune.workload.device import SETTINGS
from lwstune.workload.sizes import CPU_DEVICE_TYPE

# Khronos's numbers.
_PLATFORM = 0x0902, 0x0901
_TEXTS = {"name": 0x102B, "version": 0x102F, "driver_version": 0x102D, "extensions": 0x1030}
_NUMBERS = {
    "type": 0x1000,
    "max_compute_units": 0x1002,
    "max_work_group_size": 0x1004,
    "address_bits": 0x100D,
    "max_mem_alloc_size": 0x1010,
    "global_mem_size": 0x101F,
    "local_mem_size": 0x1023,
}
_MAY_BE_ZERO = {  # or unknown to the driver
    "image_support": 0x1016,
    "global_mem_cache_size": 0x101E,
    "endian_little": 0x1026,
    "host_unified_memory": 0x1035,
    "non_uniform_work_group_support": 0x1065,
}
_DIMENSIONS, _EXTENTS = 0x1003, 0x1005
_UUID_KHR, _PCI_BUS_INFO_KHR, _TOPOLOGY_AMD = 0x106A, 0x410F, 0x4037
_PCI_BUS_NV, _PCI_SLOT_NV, _PCI_DOMAIN_NV = 0x4008, 0x4009, 0x400A
_LAYOUTS = {_UUID_KHR: "16B", _PCI_BUS_INFO_KHR: "4I", _TOPOLOGY_AMD: "I17x3B"}
_LAYOUTS |= dict.fromkeys((_PCI_BUS_NV, _PCI_SLOT_NV, _PCI_DOMAIN_NV), "I")
_TOPOLOGY_IS_PCIE = 1
_MOST_DEVICES, _LARGEST = 256, 1 << 48


def start_listing(agent: Agent, loader: str = "") -> Answer:
    """Loads the drivers, which may take a second. Every other command needs that done."""
    return agent.ask(
        Op.DEVICES, data=os.fsencode(loader if agent.on else pyopencls_loader()) + b"\0", most=_MOST_DEVICES
    )


def list_devices(agent: Agent, listing: Answer) -> list[DeviceInfo]:
    platforms = listing.data()
    settings = {name: agent.fact(Fact.SETTING, name) for name in SETTINGS}
    machine = agent.fact(Fact.CORES), agent.fact(Fact.MEMORY)
    names = *_TEXTS.values(), *_NUMBERS.values(), *_MAY_BE_ZERO.values(), *_LAYOUTS, _DIMENSIONS, _EXTENTS
    asked = [
        {name: agent.ask(Op.QUERY, Subject.DEVICE, index, name) for name in names}
        | {name: agent.ask(Op.QUERY, Subject.PLATFORM, index, name) for name in _PLATFORM}
        for index in range(len(platforms))
    ]
    devices, seen = [], Counter[int]()
    for platform, answers in zip(platforms, asked, strict=True):
        given = {name: answer.data() for name, answer in answers.items() if not answer.status}
        numbers = {field: min(max(answers[name].number(), 1), _LARGEST) for field, name in _NUMBERS.items()}
        numbers |= {field: answers[name].number() if name in given else 0 for field, name in _MAY_BE_ZERO.items()}
        extents = sizes_in(answers[_EXTENTS].data(), min(max(answers[_DIMENSIONS].number(), 3), 16))
        cores, memory = (int(text) if (text := each.text()[:20]).isdecimal() else 0 for each in machine)
        device = DeviceInfo(
            (platform, seen[platform]),
            Platform(*(answers[name].text() for name in _PLATFORM)),
            tuple(max(extent, 1) for extent in extents),
            hardware="",
            on=agent.on,
            settings=tuple((name, answer.text()) for name, answer in settings.items()),
            host_cores=cores,
            host_memory=memory,
            **{field: answers[name].text() for field, name in _TEXTS.items()},  # type: ignore[arg-type]
            **numbers,  # type: ignore[arg-type]
        )
        hardware = hardware_of(device, given) or f"{one_line(device.name)} {seen[platform]}"
        devices.append(device._replace(hardware=hardware))
        seen[platform] += 1
    return devices


def hardware_of(device: DeviceInfo, given: Mapping[int, bytes]) -> str | None:
    """None if the driver does not tell. ROCm and rusticl give one card different names.

    The PCI address comes first, as more drivers give it than a UUID.
    """
    if device.type & CPU_DEVICE_TYPE or device.host_unified_memory:
        return "host"
    extensions = device.extensions.split()
    found = {
        name: struct.unpack(layout, given[name]) if len(given.get(name, b"")) == struct.calcsize(layout) else ()
        for name, layout in _LAYOUTS.items()
    }
    if address := _pci_address(found, extensions):
        return "pci {:04x}:{:02x}:{:02x}".format(*address)
    if "cl_khr_device_uuid" in extensions and any(found[_UUID_KHR]):
        return f"uuid {bytes(found[_UUID_KHR]).hex()}"
    return None


def _pci_address(found: Mapping[int, tuple[int, ...]], extensions: list[str]) -> tuple[int, ...]:
    """The domain, bus and slot."""
    if "cl_khr_pci_bus_info" in extensions and found[_PCI_BUS_INFO_KHR]:
        return found[_PCI_BUS_INFO_KHR][:3]
    domain, bus, slot = (found[name] for name in (_PCI_DOMAIN_NV, _PCI_BUS_NV, _PCI_SLOT_NV))
    if "cl_nv_device_attribute_query" in extensions and bus and slot:
        return *(domain or (0,)), *bus, slot[0] >> 3  # the low bits are the function
    if "cl_amd_device_attribute_query" in extensions and found[_TOPOLOGY_AMD][:1] == (_TOPOLOGY_IS_PCIE,):
        return 0, *found[_TOPOLOGY_AMD][1:3]  # it has no domain
    return ()
