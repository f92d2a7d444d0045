"""Building kernels once, and asking them about themselves."""

import threading
import warnings
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import pyopencl as cl

from lwstune.errors import BuildError, InputError
from lwstune.source.binary import binary_of
from lwstune.source.compiler import Compiler
from lwstune.source.facts import Analysis
from lwstune.source.on_device import Parameter, analyse_for, limits_for, parameter_from
from lwstune.workload.sizes import Limits


class CompileContext:
    """Builds each (source, options) once for a context, keeping the `capacity` most recently used.

    `binary_cache` lets pyopencl cache builds for drivers that do not. A program from there has no signature.
    """

    def __init__(self, context: cl.Context, capacity: int = 1024, binary_cache: bool = False) -> None:
        self.context = context
        self._capacity = capacity
        self._binary_cache = binary_cache
        self._programs: OrderedDict[tuple[str, tuple[str, ...]], cl.Program] = OrderedDict()
        self._building = threading.Lock()

    def program(self, source: str, options: tuple[str, ...]) -> cl.Program:
        key = source, options
        # Polling, so that another thread's next build cannot keep us from one that it has finished.
        while (program := self._programs.get(key)) is None:
            if self._building.acquire(timeout=0.002):
                try:
                    if key not in self._programs:
                        self._programs[key] = self._build(source, options)
                    if len(self._programs) > self._capacity:
                        self._programs.popitem(last=False)
                finally:
                    self._building.release()
        with suppress(KeyError):
            self._programs.move_to_end(key)
        return program

    def kernel(self, source: str, options: tuple[str, ...], name: str) -> cl.Kernel:
        """A new kernel object, whose arguments are the caller's own."""
        program = self.program(source, options)
        names = program.kernel_names.split(";")
        if name not in names:
            raise InputError(f"kernel: the source has no kernel {name!r}; it has {', '.join(names) or 'none'}")
        kernel: Any = cl.Kernel(program, name)
        kernel._lwstune_owners = program, self.context  # Intel's runtime frees either as soon as nothing else holds it
        return kernel  # type: ignore[no-any-return]

    def _build(self, source: str, options: tuple[str, ...]) -> Any:
        devices, binary, log = self.context.devices, binary_of(source), ""
        # NVIDIA's log is never empty, and pyopencl warns of that.
        with warnings.catch_warnings(action="ignore"):
            try:
                if binary is not None:
                    return cl.Program(self.context, devices, [binary] * len(devices)).build(list(options))
                program: Any = cl.Program(self.context, source)
                if not self._binary_cache:
                    _ = program.int_ptr  # once it has a handle, pyopencl builds just that, and so its log is kept
                return program.build([*options, "-cl-kernel-arg-info"])
            except cl.Error as error:
                if binary is None:
                    with suppress(cl.Error):
                        log = program.get_build_info(devices[0], cl.program_build_info.LOG).strip()
                raise BuildError(log or str(error)) from None


@lru_cache(maxsize=8)
def compile_context(context: cl.Context, binary_cache: bool = False) -> CompileContext:
    return CompileContext(context, binary_cache=binary_cache)


def analyse_on(context: cl.Context, source: str, options: tuple[str, ...], kernel: str) -> Analysis:
    """The kernel as the compiler of the context's first device reads it."""
    return analyse_for(context.devices[0], compiler_of(context), source, options, kernel)


def ask_ahead(context: cl.Context, sources: Iterable[str], options: tuple[str, ...]) -> None:
    """Have one build answer what the analyses of all these sources would each ask with a build of their own."""
    from lwstune.source.conditionals import questions_in

    asked = sorted(question for source in sources for question in questions_in(source).items())
    compiler_of(context).ask(dict(asked), options)


@lru_cache(maxsize=8)
def compiler_of(context: cl.Context) -> Compiler:
    programs = CompileContext(context, capacity=1)
    return Compiler(lambda source, options: programs.program(source, options).kernel_names.split(";"))


def kernel_limits(kernel: cl.Kernel, device: cl.Device, options: Sequence[str] = ()) -> Limits:
    """Without the `options` that its source was built with, groups are taken to be uniform."""
    info = cl.kernel_work_group_info
    most = kernel.get_work_group_info(info.WORK_GROUP_SIZE, device)
    multiple = kernel.get_work_group_info(info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE, device)
    required = tuple(kernel.get_work_group_info(info.COMPILE_WORK_GROUP_SIZE, device))
    return limits_for(device, most, multiple, required, options)


def parameters(kernel: cl.Kernel) -> list[Parameter] | None:
    """The kernel's signature, or None where the driver keeps none."""
    info: Any = cl.kernel_arg_info
    names = info.NAME, info.TYPE_NAME, info.ADDRESS_QUALIFIER, info.ACCESS_QUALIFIER
    try:
        answers: Any = [[kernel.get_arg_info(index, name) for name in names] for index in range(kernel.num_args)]
        return [parameter_from(*each) for each in answers]
    except cl.Error:
        return None
