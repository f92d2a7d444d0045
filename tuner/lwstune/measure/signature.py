"""Refusing arguments that do not match a kernel's parameters."""

import pyopencl as cl

from lwstune.errors import InputError
from lwstune.opencl.programs import Parameter, parameters
from lwstune.workload.arguments import Buffer, Null, Scalar
from lwstune.workload.dtypes import DTYPES, DType
from lwstune.workload.problem import Workload


def check_arguments(kernel: cl.Kernel, workload: Workload) -> None:
    signature = parameters(kernel)
    if kernel.num_args != len(workload.args):
        declared = ", ".join(f"{p.type_name} {p.name}" for p in signature or ())
        raise InputError(
            f"args: {workload.kernel}({declared}) takes {kernel.num_args} arguments, but {len(workload.args)} are given"
        )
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
