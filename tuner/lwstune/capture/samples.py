"""Choosing a typical sample of a recorded launch, and giving its bytes their types."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lwstune.capture.combinations import spread
from lwstune.capture.journal import Line
from lwstune.capture.launches import Recorded
from lwstune.errors import InputError
from lwstune.source.facts import Analysis, Parameter
from lwstune.source.typed import open_lanes
from lwstune.workload.arguments import MOST_OTHER_VALUES, Argument, Buffer, Image, Local, Memory, Null, Sampler, Scalar
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.images import CHANNEL_TYPES, CHANNELS
from lwstune.workload.non_uniform import asked_by
from lwstune.workload.problem import Workload, name_launch
from lwstune.workload.sizes import divides

_UNTYPED_SCALARS = {1: "s8", 2: "s16", 4: "s32", 8: "s64"}


def _parameters(recorded: Recorded, analysis: Analysis) -> tuple[Parameter | None, ...]:
    return analysis.parameters or (None,) * len(recorded.launch.arguments)


def typical_sample(recorded: Recorded, analysis: Analysis, data: Path) -> Line:
    """The earliest that has about as much to work on, and to do, as the others."""
    if len(recorded.samples) == 1:
        return recorded.samples[0]

    def filled_bytes(sample: Line) -> int:
        pairs = zip(sample["arguments"], _parameters(recorded, analysis), strict=True)
        read = {arg["region"] for arg, parameter in pairs if "region" in arg and (not parameter or parameter.use.read)}
        files = filter(None, (sample["regions"][index]["file"] for index in read))
        return sum(int(np.count_nonzero(np.memmap(data / file, np.uint8, "r"))) for file in files)

    filled = [filled_bytes(sample) for sample in recorded.samples]
    full = [sample for sample, count in zip(recorded.samples, filled, strict=True) if count >= max(filled) / 2]
    # One slow launch, often the first, must not make all the others look idle.
    slowest = max(sample["ns"] for sample in full)
    usual_ns = min(slowest, (recorded.ns - slowest) / max(recorded.count - 1, 1))
    return next(sample for sample in full if sample["ns"] >= usual_ns / 2)


def _scalar(data: bytes, parameter: Parameter | None) -> Scalar:
    """A struct of mixed types is carried as its bytes."""
    layout = parameter.layout if parameter and parameter.layout and parameter.layout.size == len(data) else None
    name = (layout.dtype if layout else _UNTYPED_SCALARS.get(len(data))) or "u8"
    if len(data) == 3 * DTYPES[name].size or len(data) % DTYPES[name].size:  # a suite would pad three to four
        name = "u8"
    values = np.frombuffer(data, DTYPES[name].numpy).tolist()
    scalar = Scalar(name, tuple(values) if len(values) > 1 else values[0])
    return replace(scalar, open_lanes=open_lanes(scalar, layout)) if layout and scalar.keyed else scalar


def _what_matters(scalar: Scalar, parameter: Parameter | None, group_blind: bool) -> tuple[object, ...]:
    """Its integers, or its floats if they could send a kernel that is not blind down another path."""
    if scalar.keyed:
        lanes = scalar.key_value if isinstance(scalar.key_value, tuple) else (scalar.key_value,)
        return tuple(lane for lane in lanes if lane is not None)
    if group_blind or (parameter and not (parameter.use.steers_branch or parameter.use.steers_address)):
        return ()
    return tuple(scalar.packed[::-1])  # sorts by magnitude, and a NaN equals itself


def _with_other_values(args: tuple[Argument, ...], recorded: Recorded, analysis: Analysis) -> tuple[Argument, ...]:
    """The nth other values of all scalars are those of one launch, as a mixture of two may be out of bounds."""
    parameters = _parameters(recorded, analysis)
    own = {at: arg for at, arg in enumerate(args) if isinstance(arg, Scalar)}
    launches: dict[tuple[object, ...], dict[int, Scalar]] = {}
    for scalars in [own, *({at: _scalar(seen[at], parameters[at]) for at in own} for seen in recorded.values)]:
        launches.setdefault(
            tuple(_what_matters(scalars[at], parameters[at], analysis.group_blind) for at in own), scalars
        )
    varying = {at for at, column in zip(own, zip(*launches, strict=True), strict=True) if len(set(column)) > 1}
    distinct = list(launches.values())
    others = [distinct[index] for index in spread(list(launches), MOST_OTHER_VALUES)]
    return tuple(
        replace(own[at], varies=True, other_values=tuple(other[at].value for other in others)) if at in varying else arg
        for at, arg in enumerate(args)
    )


def _is_null(words: list[str], given: Line, parameter: Parameter | None) -> bool:
    """The library cannot tell a null pointer from a zero, or from local memory."""
    if words[0] == "null":
        return True
    if parameter is None or parameter.kind in (words[0], "local", "scalar"):
        return False
    if words[0] == "local" or (words[0] == "scalar" and not int(given["value"], 16)):
        return True
    raise InputError(f"`{parameter.name}` is memory that OpenCL did not allocate, such as OpenGL's")


def _memory(region: Line, first: Argument, parameter: Parameter | None, data: Path) -> Memory:
    if isinstance(first, Image):
        channels = (CHANNELS[first.order],) if CHANNELS[first.order] > 1 else ()
        dtype, shape = CHANNEL_TYPES[first.channel_type], first.size[::-1] + channels
    else:
        dtype = (parameter and parameter.dtype) or "u8"
        shape = (-(-region["length"] // DTYPES[dtype].size),)
    return Memory(dtype, shape, file=str(data / region["file"])) if region["file"] else Memory(dtype, shape, fill=0)


def _argument(recorded: Recorded, analysis: Analysis, sample: Line, position: int) -> Argument:
    words, given = recorded.launch.arguments[position].split(), sample["arguments"][position]
    parameter = _parameters(recorded, analysis)[position]
    if _is_null(words, given, parameter):
        return Null()
    match words:
        case ["buffer", size]:
            return Buffer(given["region"], int(size), given["start"] - sample["regions"][given["region"]]["start"])
        case ["image", size, order, channel_type]:
            return Image(given["region"], tuple(map(int, size.split("x"))), order, channel_type)
        case ["sampler", normalized, addressing, filter_mode]:
            return Sampler(normalized == "1", addressing, filter_mode)
        case ["local", size]:
            return Local(int(size))
        case _:
            return _scalar(bytes.fromhex(given["value"]), parameter)


def as_workload(recorded: Recorded, source: str, analysis: Analysis, data: Path) -> Workload:
    """The `file` of each memory holds raw bytes, perhaps a few short of a whole last element."""
    launch = recorded.launch
    if not (divides(launch.default_size, launch.global_size) or asked_by(launch.options)):
        raise InputError("its local size does not divide its global size, and its build options do not allow that")
    sample = typical_sample(recorded, analysis, data)
    args = tuple(_argument(recorded, analysis, sample, position) for position in range(len(launch.arguments)))
    views = list(zip(args, _parameters(recorded, analysis), strict=True))
    memories = tuple(
        _memory(region, *next((arg, p) for arg, p in views if getattr(arg, "memory", None) == index), data)
        for index, region in enumerate(sample["regions"])
    )
    return Workload(
        config_id=name_launch(launch.kernel, memories, launch.global_size),
        source=source,
        kernel=launch.kernel,
        options=launch.options,
        global_size=launch.global_size,
        memories=memories,
        args=_with_other_values(args, recorded, analysis),
        default_size=launch.default_size,
        global_offset=launch.global_offset,
    )
