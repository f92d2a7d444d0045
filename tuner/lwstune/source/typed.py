"""A workload with the types that only its kernel's source tells."""

from dataclasses import replace

from lwstune.source.analysis import analyse
from lwstune.source.conditionals import include_guards
from lwstune.source.facts import Layout, Macro, Parameter, Target
from lwstune.workload.arguments import Argument, Buffer, Memory, Scalar
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.problem import Workload


def with_types(workload: Workload) -> Workload:
    """Keep a struct's floats and padding out of the key, and see bytes behind a typedef as their true type."""
    has_bytes = any(memory.dtype == "u8" for memory in workload.memories)
    if workload.built_in or not (has_bytes or any(map(_may_be_struct, workload.args))):
        return workload
    parameters = _parameters(workload)
    if parameters is None or len(parameters) != len(workload.args):
        return workload
    pairs = list(zip(workload.args, parameters, strict=True))
    memories = tuple(
        _true_memory(memory, [(arg, p) for arg, p in pairs if getattr(arg, "memory", None) == index])
        for index, memory in enumerate(workload.memories)
    )
    return replace(workload, memories=memories, args=tuple(_opened(arg, p) for arg, p in pairs))


def open_lanes(scalar: Scalar, layout: Layout) -> tuple[int, ...]:
    """The lanes that hold no byte of an integer."""
    integers = bytearray(layout.size)
    for field in layout.fields:
        if not DTYPES[field.dtype].is_float:
            length = field.count * DTYPES[field.dtype].size
            integers[field.offset : field.offset + length] = b"\1" * length
    width = DTYPES[scalar.dtype].size
    return tuple(lane for lane in range(layout.size // width) if not any(integers[lane * width : (lane + 1) * width]))


def _parameters(workload: Workload) -> tuple[Parameter, ...] | None:
    """A driver that defined one of the include guards would be left without the type, not with another."""
    guards = tuple(Macro(name, defined=False) for name in sorted(include_guards(workload.source)))
    return analyse(workload.source, workload.default_options, workload.kernel, Target(macros=guards)).parameters


def _may_be_struct(arg: Argument) -> bool:
    return isinstance(arg, Scalar) and arg.keyed and isinstance(arg.value, tuple)


def _opened(arg: Argument, parameter: Parameter) -> Argument:
    layout = parameter.layout
    if not (isinstance(arg, Scalar) and _may_be_struct(arg) and parameter.kind == "scalar" and layout):
        return arg
    return replace(arg, open_lanes=open_lanes(arg, layout)) if layout.size == len(arg.packed) else arg


def _true_memory(memory: Memory, views: list[tuple[Argument, Parameter]]) -> Memory:
    """A `fill` or a `range` describes bytes, so such a memory stays as it is."""
    dtypes = {parameter.dtype if isinstance(arg, Buffer) else None for arg, parameter in views}
    if memory.dtype != "u8" or memory.fill or memory.value_range or len(dtypes) != 1 or not (name := dtypes.pop()):
        return memory
    size = DTYPES[name].size
    offsets = [arg.offset for arg, _ in views if isinstance(arg, Buffer)]
    if size == 1 or any(nbytes % size for nbytes in (memory.nbytes, *offsets)):
        return memory
    return replace(memory, dtype=name, shape=(memory.nbytes // size,))
