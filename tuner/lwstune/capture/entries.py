"""A captured workload as the table that a suite file would hold for it."""

from collections import Counter
from pathlib import Path
from typing import Any

from lwstune.workload.arguments import Buffer, Image, Local, Memory, Sampler, Scalar
from lwstune.workload.problem import Workload

DATA_FOLDER = "data"


def _contents(memory: Memory) -> dict[str, Any]:
    origin = {"fill": memory.fill} if memory.file is None else {"file": f"{DATA_FOLDER}/{Path(memory.file).name}"}
    return {"dtype": memory.dtype, "shape": list(memory.shape), **origin}


def suite_entry(workload: Workload) -> dict[str, Any]:
    """Everything but `source`."""
    views = Counter(
        memory for memory, *_ in {(a.memory, a.offset, a.nbytes) for a in workload.args if isinstance(a, Buffer)}
    )
    buffers = {
        f"shared{index}": _contents(workload.memories[index]) for index, count in sorted(views.items()) if count > 1
    }
    args: list[dict[str, Any]] = []
    for position, arg in enumerate(workload.args):
        match arg:
            case Buffer() | Image() if arg in workload.args[:position]:
                args.append({"same_as": workload.args.index(arg)})
            case Buffer(memory, nbytes, offset) if views[memory] > 1:
                args.append({"buffer": f"shared{memory}", "offset": offset, "size": nbytes})
            case Buffer(memory, nbytes):
                whole = nbytes == workload.memories[memory].nbytes
                args.append(_contents(workload.memories[memory]) | ({} if whole else {"size": nbytes}))
            case Image(memory, _, order, channel_type):
                args.append({"image": order, "channel_type": channel_type, **_contents(workload.memories[memory])})
            case Sampler(normalized, addressing, filter_mode):
                args.append({"sampler": filter_mode, "addressing": addressing, "normalized": normalized})
            case Local(nbytes):
                args.append({"local": nbytes})
            case Scalar(dtype, value, varies, other_values):
                varying = {"varies": True, "other_values": other_values} if varies else {}
                args.append({"dtype": dtype, "value": value, **varying})
            case _:
                args.append({"null": True})
    optional = {
        "options": workload.options,
        "local_size": workload.default_size,
        "global_offset": workload.global_offset,
        "override": workload.override,
    }
    entry: dict[str, Any] = {"kernel": workload.kernel, "global_size": workload.global_size}
    entry |= {key: value for key, value in (optional | {"buffers": buffers}).items() if value}
    return entry | {"args": args}
