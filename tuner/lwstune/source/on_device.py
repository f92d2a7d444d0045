"""What a device and its compiler make of a kernel. The device may be pyopencl's, or one that an agent has described."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lwstune.source.analysis import analyse
from lwstune.source.compiler import Compiler
from lwstune.source.estimates import on_platform
from lwstune.source.facts import Analysis, Macro, Target
from lwstune.source.options import forced_options
from lwstune.workload import non_uniform
from lwstune.workload.dtypes import BY_C_NAME, DType
from lwstune.workload.key import Size
from lwstune.workload.sizes import Limits, device_limits

_LOCAL, _CONSTANT, _PRIVATE = 0x119C, 0x119D, 0x119E  # Khronos's numbers for the address spaces


def analyse_for(device: Any, compiler: Compiler, source: str, options: tuple[str, ...], kernel: str) -> Analysis:
    """It is group-blind only if it is so both with and without what the environment adds to the options."""
    analysis = analyse(source, options, kernel, device_target(device), compiler)
    if (analysis.group_blind or analysis.grouping) and (forced := forced_options(device.platform.name, device)[0]):
        with_them = analyse(source, options + forced, kernel, device_target(device), compiler)
        analysis = with_them if analysis.group_blind or not with_them.group_blind else replace(analysis, grouping="")
    return on_platform(analysis, device.platform.name.strip())


def device_target(device: Any) -> Target:
    """The macros that the standard ties to a device's properties. Any other takes a build to find out."""
    promised = {
        "cl_khr_fp64": "cl_khr_fp64" in device.extensions.split(),
        "cl_khr_fp16": "cl_khr_fp16" in device.extensions.split(),
        "__IMAGE_SUPPORT__": device.image_support,
        "__ENDIAN_LITTLE__": device.endian_little,
    }
    macros = tuple(Macro(name, True, 1) for name, holds in promised.items() if holds)
    return Target(device.address_bits, macros, has_double=bool(promised["cl_khr_fp64"]))


def limits_for(device: Any, max_items: int, multiple: int, required: Size, options: Sequence[str] = ()) -> Limits:
    """From the driver's answers. Without the `options` that its source was built with, groups are taken to be uniform.

    The driver cannot be asked for them: it forgets them for a program that was linked or came from a cache.
    """
    return device_limits(device)._replace(
        max_items=max_items,
        multiple=multiple or 1,
        required=required if any(required) else None,
        non_uniform=non_uniform.allowed(options, device),
    )


class Parameter(NamedTuple):
    name: str
    kind: str  # "buffer", "local", "image", "sampler" or "scalar"
    type_name: str
    dtype: DType | None  # of an element or lane; None for a typedef or struct
    lanes: int
    constant: bool
    access: int  # a cl_kernel_arg_access_qualifier, which only an image has


def parameter_from(name: str, type_name: str, space: int, access: int) -> Parameter:
    """From the driver's answers."""
    name = name.removeprefix("_cl_")  # PoCL renames a parameter that shares a built-in's name
    if re.search(r"\bimage\dd\w*_t$", type_name):
        kind = "image"
    elif type_name == "sampler_t":
        kind = "sampler"
    else:
        kind = "local" if space == _LOCAL else "scalar" if space == _PRIVATE else "buffer"
    match = re.fullmatch(r"([a-z]+)(\d{,2})\s*\*?", type_name.replace("unsigned ", "u"))
    dtype = BY_C_NAME.get(match[1]) if match else None
    lanes = int(match[2] or 1) if match else 1
    return Parameter(name, kind, type_name, dtype, 4 if lanes == 3 else lanes, space == _CONSTANT, access)
