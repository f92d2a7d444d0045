"""Choosing a typical sample of a recorded launch, and describing it as the table that a suite holds for it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lwstune.capture.combinations import spread
from lwstune.capture.journal import Line
from lwstune.capture.launches import Recorded
from lwstune.errors import InputError
from lwstune.source.facts import Analysis, Parameter
from lwstune.source.typed import open_lanes
from lwstune.workload.arguments import MOST_OTHER_VALUES, Memory, Scalar, image_memory
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.key import digest
from lwstune.workload.non_uniform import asked_by
from lwstune.workload.sizes import divides

Table = dict[str, Any]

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


def _scalar_tables(given: dict[int, bytes], recorded: Recorded, analysis: Analysis) -> dict[int, Table]:
    """The nth other values of all scalars are those of one launch, as a mixture of two may be out of bounds."""
    parameters = _parameters(recorded, analysis)
    own = {at: _scalar(data, parameters[at]) for at, data in given.items()}
    launches: dict[tuple[object, ...], dict[int, Scalar]] = {}
    for scalars in [own, *({at: _scalar(seen[at], parameters[at]) for at in own} for seen in recorded.values)]:
        launches.setdefault(
            tuple(_what_matters(scalars[at], parameters[at], analysis.group_blind) for at in own), scalars
        )
    varying = {at for at, column in zip(own, zip(*launches, strict=True), strict=True) if len(set(column)) > 1}
    distinct = list(launches.values())
    others = [distinct[index] for index in spread(list(launches), MOST_OTHER_VALUES)]
    tables: dict[int, Table] = {at: {"dtype": scalar.dtype, "value": scalar.value} for at, scalar in own.items()}
    for at in varying:
        tables[at] |= {"varies": True, "other_values": [other[at].value for other in others]}
    return tables


def _is_null(words: list[str], given: Line, parameter: Parameter | None) -> bool:
    """The library cannot tell a null pointer from a zero, or from local memory."""
    if words[0] == "null":
        return True
    if parameter is None or parameter.kind in (words[0], "local", "scalar"):
        return False
    if words[0] == "local" or (words[0] == "scalar" and not int(given["value"], 16)):
        return True
    raise InputError(f"`{parameter.name}` is memory that OpenCL did not allocate, such as OpenGL's")


def array_file(memory: Memory) -> str:
    """Within the recording. Equal contents of one type and shape are stored once."""
    return f"data/{digest(f'{Path(str(memory.file)).name} {memory.dtype} {memory.shape}')[:16]}.npy"


def _memory(region: Line, words: list[str], parameter: Parameter | None, data: Path) -> Memory:
    """`words` and `parameter` are of the first argument that uses it."""
    if words[0] == "image":
        memory = image_memory(tuple(map(int, words[1].split("x"))), words[2], words[3])
    else:
        dtype = (parameter and parameter.dtype) or "u8"
        memory = Memory(dtype, (-(-region["length"] // DTYPES[dtype].size),))
    return replace(memory, file=str(data / region["file"])) if region["file"] else memory


def _contents(memory: Memory) -> Table:
    origin = {"file": array_file(memory)} if memory.file else {"fill": 0}
    return {"dtype": memory.dtype, "shape": memory.shape, **origin}


def as_table(recorded: Recorded, analysis: Analysis, data: Path) -> tuple[Table, list[Memory]]:
    """With the memories that need a file. Theirs hold raw bytes, perhaps a few short of a whole last element."""
    launch, parameters = recorded.launch, _parameters(recorded, analysis)
    if not (divides(launch.default_size, launch.global_size) or asked_by(launch.options)):
        raise InputError("its local size does not divide its global size, and its build options do not allow that")
    sample = typical_sample(recorded, analysis, data)
    given, signatures = sample["arguments"], [signature.split() for signature in launch.arguments]
    views: list[tuple[Any, ...]] = [
        (each.get("region"), each.get("start"), *words) for each, words in zip(given, signatures, strict=True)
    ]
    view_counts = Counter(region for region, _, kind, *_ in set(views) if kind == "buffer")
    memories: dict[int, Memory] = {}
    args: dict[int, Table] = {}
    scalars: dict[int, bytes] = {}
    for at, (region, start, *words) in enumerate(views):
        if region is not None and region not in memories:
            memories[region] = _memory(sample["regions"][region], words, parameters[at], data)
        match ["null"] if _is_null(words, given[at], parameters[at]) else words:
            case ["null"]:
                args[at] = {"null": True}
            case ["buffer" | "image", *_] if views.index(views[at]) < at:
                args[at] = {"same_as": views.index(views[at])}
            case ["buffer", size] if view_counts[region] > 1:
                offset = start - sample["regions"][region]["start"]
                args[at] = {"buffer": f"shared{region}", "offset": offset, "size": int(size)}
            case ["buffer", size]:
                is_whole = int(size) == memories[region].nbytes
                args[at] = _contents(memories[region]) | ({} if is_whole else {"size": int(size)})
            case ["image", _, order, channel_type]:
                args[at] = {"image": order, "channel_type": channel_type, **_contents(memories[region])}
            case ["sampler", normalized, addressing, filter_mode]:
                args[at] = {"sampler": filter_mode, "addressing": addressing, "normalized": normalized == "1"}
            case ["local", size]:
                args[at] = {"local": int(size)}
            case _:
                scalars[at] = bytes.fromhex(given[at]["value"])
    args |= _scalar_tables(scalars, recorded, analysis)
    table = {
        "kernel": launch.kernel,
        "global_size": launch.global_size,
        "options": launch.options,
        "local_size": launch.default_size,
        "global_offset": launch.global_offset,
        "buffers": {f"shared{at}": _contents(memories[at]) for at, count in sorted(view_counts.items()) if count > 1},
        "args": [args[at] for at in sorted(args)],
    }
    return {key: value for key, value in table.items() if value}, [each for each in memories.values() if each.file]
