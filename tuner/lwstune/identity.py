"""What a stored tuning is filed under: device, launch, code and driver."""

import json
import os
import re
from hashlib import sha256
from typing import Any, NamedTuple

Size = tuple[int, ...]
# Pairs of an argument's position and its value, a tuple for a vector.
Scalars = tuple[tuple[int, int | tuple[int, ...]], ...]

# Mesa writes "(navi21, LLVM 15.0.6, DRM 3.49, 6.1.0-13-amd64)" or "(LLVM 15.0.6, 256 bits)" into names.
_VERSION_IN_NAME = re.compile(r"(?<=[(,/])\s*(?:LLVM|DRM|Mesa|Linux|ACO\b|\d+\.\d+\.\d+)[^,/)]*[,/]?")
_ADRENO_MODEL = re.compile(r"Adreno\s*(?:\(TM\))?\s*(\w[\w-]*)")


def digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def compact_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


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
        return f"{self.model} ({self.platform}, {self.compute_units} compute units)"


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
    versions.append(os.environ.get("PYOPENCL_BUILD_OPTIONS", ""))
    driver = " | ".join(" ".join(version.split()) for version in versions if version)
    return DeviceId(device.platform.name.strip(), model, device.max_compute_units, driver)


class Launch(NamedTuple):
    """Everything about a launch that can change which local size is best."""

    config_id: str | None  # None matches any: a program's buffers have no element type to name
    kernel: str
    code: str
    options: tuple[str, ...]
    global_size: Size
    arguments: tuple[str, ...]
    scalars: Scalars = ()
    guarded: bool = False
    default_size: Size | None = None
    global_offset: Size | None = None

    @property
    def key(self) -> str:
        """A hash of the launch without its scalars, which a stored tuning may leave open."""
        parts = self.kernel, self.options, self.global_size, self.arguments, self.default_size
        return digest(compact_json((*parts, self.global_offset)))


def acl_target(model: str) -> str:
    """The GPU target that ACL derives from a device's name."""
    match = re.search(r"(?:Mali|Immortalis)-([GT])(\d+)(AE|BIG|LIT)?", model, re.IGNORECASE)
    if match is None:
        return "midgard"
    series, number, suffix = match.groups("")
    return f"t{number[0]}00" if series in "Tt" else f"g{number}{suffix.lower()}"
