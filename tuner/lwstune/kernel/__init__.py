"""Your own kernel in Python: tune it once, and every call uses the stored size."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

import pyopencl as cl
from pyopencl.array import Array

from lwstune.errors import TuningWarning
from lwstune.kernel.choosing import Choice, Chooser
from lwstune.kernel.compiled import Compiled
from lwstune.opencl.events import belongs_elsewhere, flush_other_queues
from lwstune.opencl.live_space import Declared, listed
from lwstune.opencl.site_sizes import UNSEEN
from lwstune.runtime.dbfile import PathLike
from lwstune.runtime.hit import Hit, TunedHit
from lwstune.runtime.tunings import Tunings, open_tunings
from lwstune.source.includes import as_compiled
from lwstune.workload.arguments import Local
from lwstune.workload.sizes import round_up

_enqueue: Callable[..., cl.Event] = cl.enqueue_nd_range_kernel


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
        self._compiled = compiled = Compiled(context, source, flags, name, guarded, self._declared.first_default())
        self._site = compiled.site
        self._varying = compiled.positions([varying] if isinstance(varying, str) else varying, "varying")
        self._specialize = specialize
        # For the short way in __call__:
        self._count, self._own = compiled.count, compiled.own
        self._driver_by_default = self._site.default_size is None and compiled.limits.required is None
        self._unwrapping = specialize or not self._declared.is_plain
        self.tunings = open_tunings(tunings)

    @property
    def tunings(self) -> Tunings:
        return self._sizes.tunings

    @tunings.setter
    def tunings(self, tunings: Tunings) -> None:
        self._chooser = Chooser(self._compiled, self._declared, tunings, self._specialize)
        self._sizes = self._chooser.sizes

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
                    if wait_for:
                        flush_other_queues(queue, wait_for := [*wait_for])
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
        values = self._unwrap(args)[0]
        return self._chooser.choose(queue, listed(global_size, "global_size"), values, global_offset)[0]

    def why_no_variant(
        self, queue: cl.CommandQueue, global_size: Sequence[int], *args: Any, global_offset: Sequence[int] | None = None
    ) -> str | None:
        """Why that call would run the kernel as it is written. None if it would run a variant."""
        values = self._unwrap(args)[0]
        launch = queue, tuple(global_size), values, global_offset
        variant = self._chooser.variant(self._chooser.choose(*launch), *launch)
        return variant if isinstance(variant, str) else variant.why_not(values)

    def tune(
        self,
        queue: cl.CommandQueue,
        global_size: Sequence[int | str],
        *args: Any,
        global_offset: Sequence[int] | None = None,
        **keywords: Unpack[TuneKeywords],
    ) -> TunedHit:
        """Find and store the best size, working on copies in a child process. Raises if that fails.

        `verify` is called whenever an output is not identical to the default's. If it also accepts one for which part
        of the work was left out, the default stays. An element that a setting does not write keeps the value that was
        passed in, so the program must prepare that buffer in the same way before each launch.
        """
        from lwstune.kernel.tuning import tune_call  # a program that only launches does not pay for its imports

        if unknown := keywords.keys() - TuneKeywords.__optional_keys__:
            raise TypeError(f"Kernel.tune() got an unexpected keyword argument {min(unknown)!r}")
        settings = {**keywords, "specialize": self._specialize, "varying": self._varying}
        tuning = tune_call(self._compiled, self._chooser, queue, global_size, args, global_offset, settings)
        self.tunings.refresh()
        if tuning.kept_because and tuning.launch_size:
            warnings.warn(f"{self._site.name}: {tuning.kept_because}", TuningWarning, stacklevel=2)
        launch = queue, listed(global_size, "global_size"), self._unwrap(args)[0], global_offset
        choice = self._chooser.choose(*launch)
        if not isinstance(variant := self._chooser.variant(choice, *launch), str):
            variant.build_now()  # the caller is waiting anyway
        return TunedHit.of(choice[0], tuning)

    def _unwrap(self, args: Sequence[Any]) -> tuple[list[Any], list[Array]]:
        """Once it has met an array or sized local memory, no call takes the short way, which could not set those."""
        values, arrays = unwrapped = self._compiled.unwrap(args)
        if not self._unwrapping and (arrays or any(isinstance(value, Local) for value in values)):
            self._unwrapping = True
        return unwrapped

    def _launch(
        self, queue: cl.CommandQueue, global_size: Sequence[Any], args: Sequence[Any], wait_for: Any, offset: Any
    ) -> cl.Event:
        """Everything that the short way in __call__ leaves out: arrays, sized local memory, variants and defaults."""
        values, arrays = self._unwrap(args)
        launch = queue, tuple(global_size), values, offset
        waits = [*(wait_for or ()), *(event for array in arrays for event in array.events)]
        flush_other_queues(queue, waits)
        choice = self._chooser.choose(*launch)
        event = None
        if self._specialize and not isinstance(variant := self._chooser.variant(choice, *launch), str):
            event = variant.enqueue(queue, values, waits)
        event = event or self._launch_as_written(choice, *launch, waits)
        for array in arrays:
            array.events[:] = (event,)
            if belongs_elsewhere(queue, array):
                queue.flush()
        return event

    def _launch_as_written(
        self, choice: Choice, queue: Any, extents: Any, values: list[Any], offset: Any, waits: Any
    ) -> cl.Event:
        compiled, (hit, in_space) = self._compiled, choice
        local_size = hit.local_size
        kernel = compiled.kernel() if in_space is None else compiled.kernel_with(hit.setting)
        if in_space is not None:
            values, extents = in_space, hit.global_size or ()
        elif hit.status == "miss":
            local_size = self._site.default_size or compiled.limits.required_for(extents)
        kernel.set_args(
            *(cl.LocalMemory(value.bytes_for(local_size)) if isinstance(value, Local) else value for value in values)
        )
        extents = round_up(extents, local_size) if self._site.guarded else extents
        return _enqueue(queue, kernel, extents, local_size, offset, waits)
