"""Non-uniform work-groups: a local size need not divide the global size, and the last group along an axis is smaller.

A launch may have them if its build options ask in a way that its device offers.
"""

import re
from collections.abc import Sequence
from enum import Flag, auto
from typing import Any

from lwstune.workload.device import setting

_UNIFORM_OPTION = "-cl-uniform-work-group-size"
ARM_OPTION = "-cl-arm-non-uniform-work-group-size"
_ARM_EXTENSION = "cl_arm_non_uniform_work_group_size"
_ADDED_TO_BUILDS = "PYOPENCL_BUILD_OPTIONS", "POCL_EXTRA_BUILD_FLAGS"

HOW_TO_ASK = f"-cl-std=CL2.0, -cl-std=CL3.0 or {ARM_OPTION}"


class Way(Flag):
    STANDARD = auto()  # OpenCL C 2.0 and later
    ARM = auto()


def asked_by(options: Sequence[str]) -> Way:
    ways = Way(0)
    if _UNIFORM_OPTION in options:
        return ways
    # Compilers differ in which of several counts.
    standards = [option for option in options if option.startswith("-cl-std=")]
    if standards and all(re.fullmatch(r"-cl-std=CL[2-9]\.\d", option) for option in standards):
        ways |= Way.STANDARD
    if ARM_OPTION in options:
        ways |= Way.ARM
    return ways


def offered_by(device: Any) -> Way:
    """Of a pyopencl device. tuner/layer/devices.c does the same."""
    ways = Way(0)
    # What the environment adds to a build is in no launch's options, and may take back what they ask.
    added = " ".join(setting(name, device) for name in _ADDED_TO_BUILDS)
    if _UNIFORM_OPTION in added or "-cl-std=CL1" in added:
        return ways
    # OpenCL 2 requires them, and OpenCL 3 made them optional.
    major = int(version[1]) if (version := re.match(r"OpenCL (\d)\.", device.version)) else 1
    if major == 2 or (major > 2 and getattr(device, "non_uniform_work_group_support", False)):
        ways |= Way.STANDARD
    if _ARM_EXTENSION in device.extensions.split():
        ways |= Way.ARM
    return ways


def allowed(options: Sequence[str], device: Any) -> bool:
    ways = asked_by(options)
    return bool(ways and ways & offered_by(device))
