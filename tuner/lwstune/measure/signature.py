"""Refusing arguments that do not match a kernel's parameters."""

from collections.abc import Callable

from lwstune.device.driver import KernelFacts
from lwstune.errors import InputError
from lwstune.source.facts import Analysis
from lwstune.source.on_device import Parameter, parameter_from
from lwstune.workload.arguments import Argument, Buffer, Null, Scalar
from lwstune.workload.dtypes import DTYPES, DType
from lwstune.workload.problem import Workload

Analyse = Callable[[str, tuple[str, ...], str], Analysis]


def parameters(kernel: KernelFacts) -> list[Parameter] | None:
    """None where the driver keeps no signature."""
    return None if kernel.signature is None else [parameter_from(*answers) for answers in kernel.signature]


def check_arguments(kernel: KernelFacts, workload: Workload, analyse: Analyse) -> None:
    signature, count = parameters(kernel), kernel.argument_count
    if count != len(workload.args):
        declared = ", ".join(f"{p.type_name} {p.name}" for p in signature or ())
        raise InputError(
            f"args: {workload.kernel}({declared}) takes {count} arguments, but {len(workload.args)} are given"
        )
    signature = signature and _behind_typedefs(signature, workload, analyse)
    typed_memories = set()
    for index, (parameter, arg) in enumerate(zip(signature or (), workload.args, strict=False)):
        kind = "buffer" if isinstance(arg, Null) else type(arg).__name__.lower()
        given = None
        if kind != parameter.kind:
            given = f"a{'n' * (kind == 'image')} {kind}"
        elif isinstance(arg, Scalar) and not _scalar_fits(arg, parameter):
            given = f"{len(arg.packed) // DTYPES[arg.dtype].size} x {arg.dtype}"
        elif isinstance(arg, Buffer) and arg.memory not in typed_memories:  # an alias may view it as anything
            typed_memories.add(arg.memory)
            dtype = DTYPES[workload.memories[arg.memory].dtype]
            if parameter.dtype and not _element_fits(dtype, parameter.dtype):
                given = f"a buffer of {dtype.name}"
        if given:
            wanted = f"a {parameter.kind}" + (f" of {parameter.dtype.name}" if parameter.dtype else "")
            raise InputError(
                f"args[{index}]: parameter `{parameter.name}` of {workload.kernel} is {parameter.type_name}, "
                f"but {given} is given; give {wanted}"
            )


def _behind_typedefs(signature: list[Parameter], workload: Workload, analyse: Analyse) -> list[Parameter]:
    """The driver gives only a typedef's name. The source tells its type."""
    hidden = {
        index: stated
        for index, (parameter, arg) in enumerate(zip(signature, workload.args, strict=True))
        if parameter.dtype is None and (stated := _stated_type(arg, workload))
    }
    analysis = analyse(workload.source, workload.default_options, workload.kernel) if hidden else None
    revealed = list(signature)
    for index, stated in hidden.items():
        layout = analysis.parameters[index].layout if analysis and analysis.parameters else None
        dtype = DTYPES[layout.dtype] if layout and layout.dtype and not layout.is_struct else None
        if layout and dtype and (dtype.is_float or stated.is_float):
            revealed[index] = signature[index]._replace(dtype=dtype, lanes=layout.size // dtype.size)
    return revealed


def _stated_type(arg: Argument, workload: Workload) -> DType | None:
    """None for zeros, which are right in any type, and for files and unsigned words, which may carry any bits."""
    name = None
    if isinstance(arg, Scalar) and any(arg.packed):
        name = arg.dtype
    elif isinstance(arg, Buffer) and (memory := workload.memories[arg.memory]).file is None and memory.fill != 0:
        name = memory.dtype
    return None if name is None or name.startswith("u") else DTYPES[name]


def _scalar_fits(arg: Scalar, parameter: Parameter) -> bool:
    wanted, given = parameter.dtype, DTYPES[arg.dtype]
    if wanted is None:
        return True
    return len(arg.packed) == wanted.size * parameter.lanes and (given.size, given.is_float) == (
        wanted.size,
        wanted.is_float,
    )


def _element_fits(given: DType, wanted: DType) -> bool:
    """Signs may differ, and bytes and unsigned words may carry the bits of anything."""
    carries_bits = wanted.size == 1 or (wanted.name.startswith("u") and wanted.size == given.size)
    return carries_bits or (given.size, given.is_float) == (wanted.size, wanted.is_float)
