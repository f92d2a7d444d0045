"""Which device and driver a tuning is filed under."""

import os
import re
from typing import Any, NamedTuple

# Mesa writes "(navi21, LLVM 15.0.6, DRM 3.49, 6.1.0-13-amd64)" or "(LLVM 15.0.6, 256 bits)" into names.
_VERSION_IN_NAME = re.compile(r"(?<=[(,/])\s*(?:LLVM|DRM|Mesa|Linux|ACO\b|\d+\.\d+\.\d+)[^,/)]*[,/]?")

_ADRENO_MODEL = re.compile(r"Adreno\s*(?:\(TM\))?\s*(\w[\w-]*)")
# What of the environment bears on builds, and on what they cost.
SETTINGS = "PYOPENCL_BUILD_OPTIONS", "POCL_EXTRA_BUILD_FLAGS", "POCL_WORK_GROUP_SPECIALIZATION"


def setting(name: str, device: Any = None) -> str:
    """One of SETTINGS, where the device's driver runs: in its agent, or else in this process."""
    settings = getattr(device, "settings", None)
    return str(dict(settings)[name]) if settings else os.environ.get(name, "")


class DeviceId(NamedTuple):
    """A kind of device, and the software that drives it."""

    platform: str
    model: str
    compute_units: int
    driver: str

    @property
    def kind(self) -> tuple[str, str, int]:
        return self[:3]

    def __str__(self) -> str:
        model = self.model.replace("( ", "(")  # where its compiler's version was taken out
        return f"{model} ({self.platform}, {self.compute_units} compute units)"


def identify(device: Any) -> DeviceId:
    """The identity of a pyopencl device."""
    if isinstance(device, DeviceId):
        return device
    name = " ".join(device.name.strip("\0").split())
    model = _VERSION_IN_NAME.sub("", name)
    versions = [device.driver_version, device.platform.version, device.version]
    if model != name:
        model = re.sub(r"\s*\(\s*\)|[,/\s]+(?=\))", "", model)
        versions.append(name)
    if name.endswith("Adreno(TM)") and (adreno := _ADRENO_MODEL.search(device.version)):
        model = f"{name} {adreno[1]}"
    # pyopencl adds these to every build, so they change the code as a new compiler would.
    versions.append(setting("PYOPENCL_BUILD_OPTIONS", device))
    driver = " | ".join(" ".join(version.split()) for version in versions if version)
    return DeviceId(device.platform.name.strip(), model, device.max_compute_units, driver)
