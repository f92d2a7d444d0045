"""Patching pyopencl so that an observer sees every launch, for `apply`.

Only pyopencl's own errors reach the program. Whatever else fails here leaves its call as it was.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, wraps
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from pyopencl.tools import VectorArg

from lwstune.errors import InputError
from lwstune.opencl.live import Site
from lwstune.source.includes import as_compiled
from lwstune.workload.key import Size

UNSET: Any = object()


class Call(NamedTuple):
    """A launch, as the program asked for it."""

    site: Site | str  # or why there is none
    kernel: Any
    queue: Any
    global_size: Any
    local_size: Any
    args: Sequence[Any]
    keywords: dict[str, Any]
    set_earlier: bool = False  # by set_arg or set_args, so a mutable argument may no longer hold the value that was set

    @property
    def own_size(self) -> Size | None:
        return None if self.local_size is None else tuple(map(int, self.local_size))

    @property
    def offset(self) -> Any:
        return self.keywords.get("global_offset")


class Substitute(NamedTuple):
    """Another kernel's launch, to try first."""

    enqueue: Callable[[], cl.Event | None]  # None: it did not launch
    local_size: Any  # for the program's own kernel, in that case


Before = Callable[[Call], Any]  # returns the local size to launch with, or a Substitute

Built = tuple[str, tuple[str, ...]] | str  # a source and its options, or why they are unknown

_NO_SOURCE = "it was not built from source after lwstune started"
_programs: dict[int, Built] = {}  # by handle; a new build overwrites a reused one
_site = lru_cache(maxsize=4096)(Site)  # programs often make a kernel, or build its source, anew for each launch
_reported: set[type] = set()


def _report(error: Exception) -> None:
    """Once for each kind. A warning would not do, as the program may have made those errors."""
    if type(error) not in _reported:
        _reported.add(type(error))
        with suppress(Exception):
            sys.stderr.write(f"lwstune: left a call as it was after {error!r}; later ones like it are not reported\n")


@contextmanager
def _contained() -> Iterator[None]:
    """The paths of every launch spell this out, which costs nothing."""
    try:
        yield
    except Exception as error:
        _report(error)


class _Notes:
    """What we know about one kernel object."""

    def __init__(self, kernel: Any, types: Sequence[Any] | None = None) -> None:
        # pyopencl.array's own kernels take whole arrays, each of which becomes a pointer and perhaps an offset.
        self.types = types if types and any(isinstance(kind, VectorArg) for kind in types) else None
        declared: list[np.dtype[Any] | None] = []
        for kind in types or ():
            if isinstance(kind, VectorArg):
                declared += [None, np.dtype(np.int64)][: 1 + kind.with_offset]
            else:
                declared.append(None if kind is None else np.dtype(kind))
        built = getattr(kernel, "_lwstune_built", None) or _ask_for_program(kernel)
        self.site = built if isinstance(built, str) else _site(*built, kernel.function_name, tuple(declared) or None)
        self.count = kernel.num_args
        self.args: list[Any] | None = None

    def expand(self, args: Sequence[Any]) -> list[Any]:
        values = []
        for kind, arg in zip(self.types or (), args, strict=False):
            values += [arg.base_data, arg.offset][: 1 + kind.with_offset] if isinstance(kind, VectorArg) else [arg]
        return values


def _ask_for_program(kernel: Any) -> Built:
    try:
        return _programs.get(kernel.program.int_ptr, _NO_SOURCE)
    except cl.Error:
        return "the driver has freed its program; keep the cl.Program in a variable"


def _notes(kernel: Any) -> _Notes:
    notes = kernel._lwstune = _Notes(kernel)
    return notes


def install(before: Before) -> None:
    plain_set_args = cl.Kernel.set_args
    _watch_programs()
    _watch_arguments()
    plain_call: Any = cl.Kernel.__call__
    plain_enqueue: Any = cl.enqueue_nd_range_kernel

    def call(kernel: Any, queue: Any, global_size: Any, local_size: Any, *args: Any, **keywords: Any) -> Any:
        chosen = local_size
        try:
            notes = getattr(kernel, "_lwstune", None) or _notes(kernel)
            notes.args = None  # holding on to them would keep the program's buffers alive
            values: Sequence[Any] = args
            if notes.types:
                values = notes.expand(args)
                pending = [event for arg in args for event in getattr(arg, "events", ())]
                keywords["wait_for"] = [*(keywords.get("wait_for") or ()), *pending]
            if len(values) == notes.count:  # or else pyopencl has its own error to raise
                fields = notes.site, kernel, queue, global_size, local_size, values, keywords, False
                chosen = before(tuple.__new__(Call, fields))  # Call(...) would add a tenth to a launch's time
            if isinstance(chosen, Substitute):
                plain_set_args(kernel, *args)  # the program may launch it later without setting them again
                if event := chosen.enqueue():
                    return event
                chosen = chosen.local_size
        except Exception as error:
            _report(error)
            chosen = local_size
        if chosen is not local_size:
            try:
                return plain_call(kernel, queue, global_size, chosen, *args, **keywords)
            except cl.Error as error:
                _report(error)
        return plain_call(kernel, queue, global_size, local_size, *args, **keywords)

    def enqueue_nd_range_kernel(
        queue: Any,
        kernel: Any,
        global_work_size: Any,
        local_work_size: Any,
        global_work_offset: Any = None,
        wait_for: Any = None,
        g_times_l: bool = False,
        allow_empty_ndrange: bool = False,
    ) -> Any:
        keywords = {"global_offset": global_work_offset, "wait_for": wait_for, "g_times_l": g_times_l}
        try:
            notes = getattr(kernel, "_lwstune", None) or _notes(kernel)
            site, args = notes.site, notes.args or ()
            if notes.count and notes.args is None:
                site = "its arguments were not given by set_args or set_arg"
            chosen = before(Call(site, kernel, queue, global_work_size, local_work_size, args, keywords, True))
            if isinstance(chosen, Substitute):
                if event := chosen.enqueue():
                    return event
                chosen = chosen.local_size
        except Exception as error:
            _report(error)
            chosen = local_work_size
        rest = global_work_offset, keywords["wait_for"], g_times_l, allow_empty_ndrange
        if chosen is not local_work_size:
            try:
                return plain_enqueue(queue, kernel, global_work_size, chosen, *rest)
            except cl.Error as error:
                _report(error)
        return plain_enqueue(queue, kernel, global_work_size, local_work_size, *rest)

    _patch(cl.Kernel, "__call__", call)
    _patch(cl, "enqueue_nd_range_kernel", enqueue_nd_range_kernel)


def _patch(owner: object, name: str, replacement: Callable[..., Any]) -> None:
    setattr(owner, name, wraps(getattr(owner, name))(replacement))


def _watch_programs() -> None:
    plain_init, plain_build = cl.Program.__init__, cl.Program.build
    plain_getattr, plain_all_kernels = cl.Program.__getattr__, cl.Program.all_kernels
    plain_link: Any = cl.link_program

    def init(program: Any, arg1: Any, arg2: Any = None, arg3: Any = None) -> None:
        plain_init(program, arg1, arg2, arg3)
        program._lwstune_source = arg2 if arg3 is None else None

    def build(program: Any, options: Any = None, *args: Any, **keywords: Any) -> Any:
        result = plain_build(program, options, *args, **keywords)
        with _contained():
            _programs.pop(program.int_ptr, None)
            platform = program.devices[0].platform.name
            _programs[program.int_ptr] = _as_built(vars(program).get("_lwstune_source"), options, platform)
        return result

    # Intel's runtime will not name a kernel's program once nothing else refers to that.
    def note_program(program: Any, kernels: Sequence[Any]) -> None:
        with _contained():
            for kernel in kernels:
                kernel._lwstune_built = _programs.get(program.int_ptr, _NO_SOURCE)

    def get_kernel(program: Any, attr: str) -> Any:
        note_program(program, [kernel := plain_getattr(program, attr)])
        return kernel

    def all_kernels(program: Any) -> Any:
        note_program(program, kernels := plain_all_kernels(program))
        return kernels

    def link_program(*args: Any, **keywords: Any) -> Any:
        program = plain_link(*args, **keywords)
        _programs[program.int_ptr] = "it was linked from several programs"
        return program

    _patch(cl.Program, "__init__", init)
    _patch(cl.Program, "build", build)
    _patch(cl.Program, "__getattr__", get_kernel)
    _patch(cl.Program, "all_kernels", all_kernels)
    _patch(cl, "link_program", link_program)


def _as_built(source: str | bytes | None, options: Any, platform: str) -> Built:
    try:
        if source is None:
            return _NO_SOURCE
        words = (
            options
            if isinstance(options, str)
            else [w if isinstance(w, str) else os.fsdecode(w) for w in options or ()]
        )
        return as_compiled(source, words, platform, unedited=True)
    except InputError as error:
        return str(error)


def _watch_arguments() -> None:
    plain_types, plain_set_args, plain_set_arg = (cl.Kernel.set_arg_types, cl.Kernel.set_args, cl.Kernel.set_arg)

    def set_arg_types(kernel: Any, arg_types: Any) -> None:
        types = tuple(arg_types)
        plain_types(kernel, types)
        kernel._lwstune = None
        with _contained():
            kernel._lwstune = _Notes(kernel, types)

    def set_args(kernel: Any, *args: Any) -> None:
        if notes := getattr(kernel, "_lwstune", None):
            notes.args = None  # a call that fails may have set some of them
        plain_set_args(kernel, *args)
        try:
            notes = notes or _notes(kernel)
            notes.args = notes.expand(args) if notes.types else [*args]
        except Exception as error:
            _report(error)

    def set_arg(kernel: Any, arg_index: int, arg: Any) -> None:
        plain_set_arg(kernel, arg_index, arg)
        try:
            notes = getattr(kernel, "_lwstune", None) or _notes(kernel)
            notes.args = notes.args or [UNSET] * notes.count
            notes.args[arg_index] = arg
        except Exception as error:
            _report(error)

    _patch(cl.Kernel, "set_arg_types", set_arg_types)
    _patch(cl.Kernel, "set_scalar_arg_dtypes", set_arg_types)
    _patch(cl.Kernel, "set_args", set_args)
    _patch(cl.Kernel, "set_arg", set_arg)
