"""A user's kernel once it is built: its signature, and a kernel object for each thread."""

import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from lwstune.errors import InputError
from lwstune.opencl.live import Site
from lwstune.opencl.programs import compile_context, kernel_limits, parameters
from lwstune.workload.arguments import Local
from lwstune.workload.config import Config, Parameters, build_options


class Compiled:
    def __init__(
        self, context: cl.Context, source: str, options: tuple[str, ...], name: str, guarded: bool, default: Config
    ) -> None:
        self.programs = compile_context(context)
        kernel = self.programs.kernel(source, options + build_options(default.parameters), name)
        self.signature = signature = parameters(kernel)
        self.names = [parameter.name for parameter in signature or ()]
        declared = signature and tuple(
            np.dtype(p.dtype.numpy) if p.kind == "scalar" and p.dtype and p.lanes == 1 else None for p in signature
        )
        self.site = Site(source, options, name, declared or None, guarded, default.local_size)
        self.count: int = kernel.num_args
        self.limits = kernel_limits(kernel, context.devices[0])
        self.own = threading.local()  # setting arguments on a shared kernel object would race

    def kernel(self) -> Any:
        """This thread's, with no parameters. From then on it is also `own.kernel`."""
        if not hasattr(self.own, "kernel"):
            self.own.kernel = self.kernel_with(())
        return self.own.kernel

    def kernel_with(self, setting: Parameters) -> Any:
        kernels = vars(self.own).setdefault("kernels", {})
        if setting not in kernels:
            kernel = self.programs.kernel(self.site.source, self.site.options + build_options(setting), self.site.name)
            if self.site.declared:
                kernel.set_scalar_arg_dtypes(self.site.declared)
            kernels[setting] = kernel
        return kernels[setting]

    def unwrap(self, args: Sequence[Any]) -> tuple[list[Any], list[Array]]:
        """The arguments with each array's buffer in its place, and the arrays."""
        if len(args) != self.count:
            names = ", ".join(self.names)
            raise InputError(f"{self.site.name}({names}) takes {self.count} arguments, but {len(args)} are given")
        arrays = [arg for arg in args if isinstance(arg, Array)]
        if any(array.offset for array in arrays):
            raise InputError("an array starts at an offset in its buffer; pass a copy, or base_data and the offset")
        if self.site.default_size is None and any(arg.per_item for arg in args if isinstance(arg, Local)):
            raise InputError("Local(per_item=...) needs today's size: pass local_size= to Kernel")
        return [arg.base_data if isinstance(arg, Array) else arg for arg in args], arrays

    def with_locals(self, values: Sequence[Any]) -> list[Any]:
        """An expression in the place of local memory gives its bytes."""
        return [
            Local() if isinstance(value, str) and self.signature and self.signature[index].kind == "local" else value
            for index, value in enumerate(values)
        ]

    def positions(self, wanted: Iterable[str | int], keyword: str) -> set[int]:
        known: dict[str | int, int] = {index: index for index in range(self.count)}
        known |= {name: index for index, name in enumerate(self.names)}
        try:
            return {known[name] for name in wanted}
        except KeyError as error:
            raise InputError(
                f"{keyword}: {self.site.name} has no parameter {error}; give its name or position"
            ) from None
