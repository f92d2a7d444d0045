"""Your own kernel in Python: tune it once, and every call uses the stored size."""

import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from lwstune.errors import CannotRun, InputError, TuningWarning
from lwstune.opencl.events import flush_other_queues
from lwstune.opencl.live import Site, describe
from lwstune.opencl.live_space import Declared, LiveSpace, listed, written_arguments
from lwstune.opencl.programs import compile_context
from lwstune.opencl.programs import parameters as signature_of
from lwstune.opencl.site_sizes import UNSEEN, SiteSizes
from lwstune.opencl.snapshot import Snapshot
from lwstune.runtime.dbfile import PathLike
from lwstune.runtime.hit import Hit, TunedHit
from lwstune.runtime.tunings import Tunings, open_tunings
from lwstune.source.includes import as_compiled
from lwstune.workload.acl import spell_config_id
from lwstune.workload.arguments import Argument, Buffer, Image, Local, Scalar
from lwstune.workload.config import Config, Parameters, build_options
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.problem import Workload
from lwstune.workload.sizes import round_up
from lwstune.workload.space_reader import refuse_division_by_zero

if TYPE_CHECKING:
    from lwstune.opencl.site_variants import LiveVariant

_enqueue: Callable[..., cl.Event] = cl.enqueue_nd_range_kernel
_REMEMBERED_SPACES = 1024


class TuneKeywords(TypedDict, total=False):
    """The first five are as for `lwstune tune`."""

    mode: str
    budget: float | None
    timeout: float | None
    force: bool
    cold_cache: bool
    tolerance: float | None
    override: bool
    config_id: str | None
    other_values: Mapping[str | int, Iterable[int]]  # of integers that vary, at which outputs are checked too
    compare: Mapping[str | int, str]  # for a buffer: "sum", "unordered" or "ignore"
    verify: Callable[[list[Any], list[Any]], object] | None  # of the default's buffers and another config's


class Kernel:
    """Safe to share between threads.

    `guarded` promises that the kernel checks its bounds, so the global size may be rounded up.
    `local_size` is the size that you use today, if not the driver's choice.
    `varying` names integer parameters, such as a step counter, that do not change the work.
    `parameters` are macros to tune, each with its values. docs/parameters.md explains them.
    `specialize` lets `tune` search for a faster variant of the source, and calls use it. See docs/specialization.md.
    """

    def __init__(
        self,
        context: cl.Context,
        source: str | bytes,
        name: str,
        options: str | Sequence[str] | None = None,
        guarded: bool = False,
        tunings: Tunings | PathLike | None = None,
        *,
        local_size: Sequence[int | str] | None = None,
        varying: Iterable[str | int] = (),
        parameters: Mapping[str, Iterable[int | str]] | None = None,
        default: Mapping[str, int | str] | None = None,
        restrictions: Iterable[str] = (),
        specialize: bool = False,
    ) -> None:
        source, flags = as_compiled(source, options, context.devices[0].platform.name)
        self._declared = Declared.of(parameters, default, restrictions, local_size)
        self._declared.reader.refuse_clashes(flags)
        self._always_in_space = not self._declared.is_plain
        first = self._declared.first_default()
        self._programs = compile_context(context)
        kernel = self._programs.kernel(source, flags + build_options(first.parameters), name)
        self._signature = signature = signature_of(kernel)
        declared = signature and tuple(
            np.dtype(p.dtype.numpy) if p.kind == "scalar" and p.dtype and p.lanes == 1 else None for p in signature
        )
        default_size = first.local_size
        self._site = Site(source, flags, name, declared or None, guarded, default_size)
        self._count = kernel.num_args
        self._varying = self._positions([varying] if isinstance(varying, str) else varying, "varying")
        self._required = kernel.get_work_group_info(
            cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, context.devices[0]
        )
        self._driver_by_default = default_size is None and not any(self._required)
        self._own = threading.local()  # setting arguments on a shared kernel object would race
        self._specialize = specialize
        self._unwrapping = self._always_in_space or specialize
        self.tunings = open_tunings(tunings)

    @property
    def tunings(self) -> Tunings:
        return self._sizes.tunings

    @tunings.setter
    def tunings(self, tunings: Tunings) -> None:
        self._names = [parameter.name for parameter in self._signature or ()]
        self._sizes = SiteSizes(self._site, tunings, self._names, parameters=True)
        self._spaces: dict[object, tuple[LiveSpace, SiteSizes]] = {}
        if self._specialize:
            from lwstune.opencl.site_variants import SiteVariants

            self._variants = SiteVariants(self._site, self._programs.context, tunings)

    def __call__(
        self,
        queue: cl.CommandQueue,
        global_size: Sequence[int | str],
        *args: Any,
        wait_for: Sequence[cl.Event] | None = None,
        global_offset: Sequence[int] | None = None,
    ) -> cl.Event:
        """One launch, with the stored size or else the default. It never tunes."""
        if not self._unwrapping and len(args) == self._count:
            try:
                kernel = self._own.kernel
                hit = self._sizes.recall(queue, global_size, args, global_offset)
            except UNSEEN:
                pass
            else:
                if self._driver_by_default or hit.status != "miss":
                    kernel.set_args(*args)
                    return _enqueue(queue, kernel, hit.global_size, hit.local_size, global_offset, wait_for)
        return self._launch(queue, global_size, args, wait_for, global_offset)

    def lookup(
        self,
        queue: cl.CommandQueue,
        global_size: Sequence[int | str],
        *args: Any,
        global_offset: Sequence[int] | None = None,
    ) -> Hit:
        """Which size and parameters that call would use, and why."""
        return self._choose(queue, listed(global_size, "global_size"), self._unwrap(args)[0], global_offset)[0]

    def why_no_variant(
        self, queue: cl.CommandQueue, global_size: Sequence[int], *args: Any, global_offset: Sequence[int] | None = None
    ) -> str | None:
        """Why that call would run the kernel as it is written. None if it would run a variant."""
        values = self._unwrap(args)[0]
        variant = self._variant(queue, tuple(global_size), values, global_offset)
        return variant if isinstance(variant, str) else variant.why_not(values)

    def tune(
        self,
        queue: cl.CommandQueue,
        global_size: Sequence[int | str],
        *args: Any,
        global_offset: Sequence[int] | None = None,
        **keywords: Unpack[TuneKeywords],
    ) -> TunedHit:
        """Find and store the best size, working on copies in a child process. Raises if that fails."""
        from lwstune.source.typed import with_types
        from lwstune.tuning.in_program import options_from, shaped_verifier, tune_for_program, with_comparisons

        if unknown := keywords.keys() - TuneKeywords.__optional_keys__:
            raise TypeError(f"Kernel.tune() got an unexpected keyword argument {min(unknown)!r}")
        options = options_from({**keywords, "specialize": self._specialize})
        values, arrays = self._unwrap(args)
        site, extents, space = self._site, listed(global_size, "global_size"), None
        if self._in_space(extents, values):
            live = self._live_space(extents, values)[0]
            refuse_division_by_zero(live.space, live.default, site.guarded)
            site, extents, space = live.site, live.default_extents, None if live.space.is_empty else live.space
            values = live.values_for(live.default, self._with_locals(values))
        described = self._describe(values, keywords.get("other_values") or {})
        launch = site.launch(tuple(map(int, extents)), described, global_offset)
        if not isinstance(ways := keywords.get("compare") or {}, Mapping):
            raise InputError('compare: name the buffer too, as in compare={"partial": "sum"}')
        compare = {min(self._positions([name], "compare")): how for name, how in ways.items()}
        buffers = [arg for arg, kind in zip(args, described, strict=True) if isinstance(kind, Buffer | Image)]
        verify = shaped_verifier(keywords.get("verify"), [arg if isinstance(arg, Array) else None for arg in buffers])

        def copy_into(folder: Path) -> Workload:
            snapshot = Snapshot(values, described, self._signature)
            queue.finish()
            flush_other_queues(queue, pending := [event for array in arrays for event in array.events])
            snapshot.start(queue, pending)
            workload = with_comparisons(snapshot.save(folder, site, launch), compare)
            workload = replace(workload, space=space, caller_verifies=verify is not None)
            config_id = spell_config_id(keywords.get("config_id") or workload.config_id)
            return with_types(
                replace(
                    workload,
                    tolerance=keywords.get("tolerance"),
                    override=keywords.get("override", False),
                    config_id=config_id,
                )
            )

        tuning = tune_for_program(copy_into, _address(queue.device), self.tunings.path, options, verify)
        self.tunings.refresh()
        if tuning.kept_because and tuning.launch_size:
            warnings.warn(f"{site.name}: {tuning.kept_because}", TuningWarning, stacklevel=2)
        if space is None and not isinstance(variant := self._variant(queue, extents, values, global_offset), str):
            variant.build_now()  # the caller is waiting anyway
        return TunedHit.of(self.lookup(queue, global_size, *args, global_offset=global_offset), tuning)

    def _describe(self, values: Sequence[Any], other_values: Mapping[str | int, Iterable[int]]) -> tuple[Argument, ...]:
        described = list(self._site.describe(values))
        for index in self._varying:
            if isinstance(arg := described[index], Scalar):
                described[index] = replace(arg, varies=True)
        for name, others in other_values.items():
            (index,) = self._positions([name], "other_values")
            if not (isinstance(arg := described[index], Scalar) and arg.varies):
                raise InputError(f"other_values: {name!r} is not an integer that varies; name it in Kernel's varying=")
            scalars = [describe(value, np.dtype(DTYPES[arg.dtype].numpy)) for value in others]
            described[index] = replace(arg, other_values=tuple(s.value for s in scalars if isinstance(s, Scalar)))
        return tuple(described)

    def _launch(
        self, queue: cl.CommandQueue, global_size: Sequence[Any], args: Sequence[Any], wait_for: Any, offset: Any
    ) -> cl.Event:
        """Everything that the short way in __call__ leaves out: arrays, sized local memory and defaults."""
        values, arrays = self._unwrap(args)
        launch = queue, tuple(global_size), values, offset
        waits = [*(wait_for or ()), *(event for array in arrays for event in array.events)]
        flush_other_queues(queue, waits)
        variant = self._variant(*launch)
        event = None if isinstance(variant, str) else variant.enqueue(queue, values, waits)
        event = event or self._launch_as_written(*launch, waits)
        for array in arrays:
            array.events[:] = (event,)
        return event

    def _variant(self, queue: Any, extents: Any, values: list[Any], offset: Any) -> "LiveVariant | str":
        if not self._specialize:
            return "the Kernel was made without specialize=True"
        hit, in_space = self._choose(queue, extents, values, offset)
        if in_space is not None:
            return "it has parameters, restrictions or size expressions"
        return self._variants.find(hit, queue, extents, values, offset)

    def _launch_as_written(self, queue: Any, extents: Any, values: list[Any], offset: Any, waits: Any) -> cl.Event:
        hit, in_space = self._choose(queue, extents, values, offset)
        local_size = hit.local_size
        kernel = self._kernel() if in_space is None else self._kernel_with(hit.setting)
        if in_space is not None:
            values, extents = in_space, hit.global_size or ()
        elif hit.status == "miss":
            local_size = self._site.default_size or (
                tuple(self._required[: len(extents)]) if any(self._required) else None
            )
        kernel.set_args(
            *(cl.LocalMemory(value.bytes_for(local_size)) if isinstance(value, Local) else value for value in values)
        )
        extents = round_up(extents, local_size) if self._site.guarded else extents
        return _enqueue(queue, kernel, extents, local_size, offset, waits)

    def _choose(self, queue: Any, extents: Any, values: list[Any], offset: Any) -> tuple[Hit, list[Any] | None]:
        """The hit and, if the launch has a space, its arguments with their expressions worked out."""
        try:
            return self._sizes.recall(queue, extents, values, offset), None
        except UNSEEN:
            if not self._in_space(extents, values):
                return self._sizes.resolve(self._kernel(), queue, extents, values, offset), None
        live, sizes = self._live_space(extents, values)
        values = self._with_locals(values)
        launch = queue, live.default_extents, live.values_for(live.default, values), offset
        try:
            hit = sizes.recall(*launch)
        except UNSEEN:
            hit = sizes.resolve(self._kernel_with(live.default.parameters), *launch)
        hit = live.usable(hit, lambda: self._kernel_with(live.default.parameters), queue.device)
        return hit, live.values_for(Config(hit.local_size, hit.setting), values)

    def _in_space(self, extents: Sequence[Any], values: Sequence[Any]) -> bool:
        return self._always_in_space or any(isinstance(e, str) for e in extents) or bool(written_arguments(values))

    def _live_space(self, extents: tuple[Any, ...], values: Sequence[Any]) -> tuple[LiveSpace, SiteSizes]:
        key = extents, written_arguments(values)
        if (found := self._spaces.get(key)) is None:
            live = self._declared.at(self._site, *key)
            if len(self._spaces) >= _REMEMBERED_SPACES:
                self._spaces.clear()
            found = self._spaces[key] = live, SiteSizes(live.site, self.tunings, self._names, parameters=True)
        return found

    def _with_locals(self, values: Sequence[Any]) -> list[Any]:
        """An expression in the place of local memory gives its bytes."""
        return [
            Local() if isinstance(value, str) and self._signature and self._signature[index].kind == "local" else value
            for index, value in enumerate(values)
        ]

    def _unwrap(self, args: Sequence[Any]) -> tuple[list[Any], list[Array]]:
        if len(args) != self._count:
            names = ", ".join(parameter.name for parameter in self._signature or ())
            raise InputError(f"{self._site.name}({names}) takes {self._count} arguments, but {len(args)} are given")
        arrays = [arg for arg in args if isinstance(arg, Array)]
        if any(array.offset for array in arrays):
            raise InputError("an array starts at an offset in its buffer; pass a copy, or base_data and the offset")
        sized = [arg for arg in args if isinstance(arg, Local)]
        if self._site.default_size is None and any(arg.per_item for arg in sized):
            raise InputError("Local(per_item=...) needs today's size: pass local_size= to Kernel")
        if arrays or sized:
            self._unwrapping = True
        return [arg.base_data if isinstance(arg, Array) else arg for arg in args], arrays

    def _kernel(self) -> Any:
        if not hasattr(self._own, "kernel"):
            self._own.kernel = self._kernel_with(())
        return self._own.kernel

    def _kernel_with(self, setting: Parameters) -> Any:
        kernels = vars(self._own).setdefault("kernels", {})
        if setting not in kernels:
            kernel = self._programs.kernel(
                self._site.source, self._site.options + build_options(setting), self._site.name
            )
            if self._site.declared:
                kernel.set_scalar_arg_dtypes(self._site.declared)
            kernels[setting] = kernel
        return kernels[setting]

    def _positions(self, wanted: Iterable[str | int], keyword: str) -> set[int]:
        known: dict[str | int, int] = {index: index for index in range(self._count)}
        known |= {parameter.name: index for index, parameter in enumerate(self._signature or ())}
        try:
            return {known[name] for name in wanted}
        except KeyError as error:
            raise InputError(
                f"{keyword}: {self._site.name} has no parameter {error}; give its name or position"
            ) from None


def _address(device: cl.Device) -> tuple[int, int]:
    devices = device.platform.get_devices()
    if device not in devices:
        raise CannotRun(f"a new process does not find {device.name}; a sub-device cannot be tuned")
    return cl.get_platforms().index(device.platform), devices.index(device)
