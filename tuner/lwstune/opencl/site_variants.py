"""Launching one kernel's stored variants in its place, whenever their conditions hold."""

import os
import threading
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyopencl as cl

from lwstune.errors import BuildError
from lwstune.opencl import variant_cache
from lwstune.opencl.live import Site
from lwstune.opencl.overlaps import are_disjoint, span_of
from lwstune.opencl.programs import compile_context
from lwstune.runtime.hit import Hit
from lwstune.runtime.tunings import Tunings
from lwstune.source.stored_variants import remake
from lwstune.source.variants import VARIANT_KERNEL, LeftAlone
from lwstune.workload.key import Launch
from lwstune.workload.results import Specialized, StoredVariant

_REMEMBERED_LAUNCHES = 4096
_ALIGNMENT = 16
_THREAD_NAME = "lwstune-build"
_ENDING = "the program is ending"

# Beneath the hooks of `apply`, which must not see a launch twice.
_enqueue: Any = getattr(cl.enqueue_nd_range_kernel, "__wrapped__", cl.enqueue_nd_range_kernel)
_building = threading.Lock()  # one background build at a time leaves the other cores to the program


def _is_ending() -> bool:
    """Python then waits for no thread that starts, and only for ours among those that run."""
    return not any(not each.daemon and each.is_alive() and each.name != _THREAD_NAME for each in threading.enumerate())


class LiveVariant:
    """The variant for one launch."""

    def __init__(self, site: Site, context: cl.Context, launch: Launch, stored: StoredVariant, exact: bool) -> None:
        self._site, self._context, self._launch, self._stored = site, context, launch, stored
        self._global_size = stored.recipe.global_to_launch(launch.global_size, stored.local_size, site.guarded)
        self._exact, self._is_aligned = exact, stored.recipe.aligned
        self._claim = threading.Lock()  # taken for good by the one build
        self._own = threading.local()
        self._program: cl.Program | None = None
        self._disjoint: tuple[int, ...] = ()
        declared = site.declared or (None,) * len(launch.arguments)
        self._untyped_constants = [index for index in stored.recipe.constants if declared[index] is None]
        self._failure = ""

    def why_not(self, args: Sequence[Any]) -> str | None:
        """Why a launch with these arguments would run the original kernel now."""
        if self._failure:
            return self._failure
        if self._program is None:
            if self._claim.locked():
                return "its variant is being built"
            return "its variant is built from its first launch on"
        return self._broken_condition(args)

    def enqueue(self, queue: cl.CommandQueue, args: Sequence[Any], wait_for: Any) -> cl.Event | None:
        """None if the caller must launch the original."""
        if self._program is None:
            self._build_when_due()
        if self._program is None or self._broken_condition(args):
            return None
        try:
            kernel = getattr(self._own, "kernel", None) or self._new_kernel(self._program)
            getattr(cl.Kernel.set_args, "__wrapped__", cl.Kernel.set_args)(kernel, *args)
            sizes = self._global_size, self._stored.local_size, self._launch.global_offset
            event: cl.Event = _enqueue(queue, kernel, *sizes, wait_for)
        except cl.Error:  # if the program is at fault, the original launch raises its error
            return None
        return event

    def build_now(self, in_background: bool = False) -> None:
        if self._claim.acquire(blocking=False):
            self._build(in_background)

    def _broken_condition(self, args: Sequence[Any]) -> str | None:
        """Of those that the launch's Hit does not vouch for. It is recalled by `==`, to which 5.0 is 5."""
        for index in self._untyped_constants:
            if isinstance(args[index], np.inexact):
                return f"argument {index} is a float"
        buffers = (arg for arg in args if isinstance(arg, cl.MemoryObjectHolder)) if self._is_aligned else ()
        if any(span_of(buffer).start % _ALIGNMENT for buffer in buffers):
            return f"a buffer does not start at a multiple of {_ALIGNMENT} bytes"
        return None if are_disjoint(args[index] for index in self._disjoint) else "two arguments share memory"

    def _build_when_due(self) -> None:
        if self._claim.locked():
            return
        if os.environ.get("LWSTUNE_VARIANTS") == "now":
            self.build_now()
        elif not _building.locked():
            self._start_build()

    def _start_build(self) -> None:
        if _is_ending():
            self._failure = _ENDING
        elif _building.acquire(blocking=False):
            try:
                # No daemon: a compiler crashes if the process ends under it.
                threading.Thread(target=self._build_in_background, name=_THREAD_NAME, daemon=False).start()
            except RuntimeError:  # no thread can be made, as at exit
                _building.release()

    def _build_in_background(self) -> None:
        try:
            self.build_now(in_background=True)
        finally:
            _building.release()

    def _build(self, in_background: bool) -> None:
        try:
            variant = remake(self._stored, self._site.source, self._launch, self._exact)
            if in_background and _is_ending():  # the last moment to spare it the wait: a compile cannot be stopped
                self._failure = _ENDING
                return
            self._disjoint = variant.disjoint
            programs = compile_context(self._context, binary_cache=True)
            self._program = programs.program(variant.source, (*self._site.options, *self._stored.recipe.options, "-w"))
        except (LeftAlone, BuildError) as error:
            self._failure = f"its variant cannot be used: {error}"

    def _new_kernel(self, program: cl.Program) -> Any:
        kernel: Any = cl.Kernel(program, VARIANT_KERNEL)
        if self._site.declared:
            kernel.set_scalar_arg_dtypes(self._site.declared)
        self._own.kernel = kernel
        return kernel


class SiteVariants:
    """`context` is the original kernel's."""

    def __init__(self, site: Site, context: cl.Context, tunings: Tunings) -> None:
        self._site, self._context, self._tunings = site, context, tunings
        # A launch's Hit is remembered, and is its alone. Holding it keeps its id from being reused.
        self._by_hit: dict[int, tuple[Hit, LiveVariant | str]] = {}
        self._by_text: dict[tuple[Launch, str], LiveVariant] = {}  # outlives a refresh
        tunings.on_refresh(self)

    def forget(self) -> None:
        self._by_hit = {}

    def find(self, hit: Hit, global_size: Any, args: Sequence[Any], offset: Any) -> LiveVariant | str:
        """The variant of the launch that got this hit, or why it has none."""
        if hit.status != "exact":  # another compiler may round a variant's results otherwise
            return "this launch was not tuned on this device and driver"
        if hit.row_id is None:
            return "it is not group-blind, or may have a data race in this launch"
        if (known := self._by_hit.get(id(hit))) is None:
            if len(self._by_hit) >= _REMEMBERED_LAUNCHES:
                self._by_hit, self._by_text = {}, {}
            launch = self._site.launch(global_size, self._site.describe(args), offset)
            known = hit, self._look_up(hit.row_id, launch)
            if not self._tunings.locked:
                self._by_hit[id(hit)] = known
        return known[1]

    def _look_up(self, row_id: int, launch: Launch) -> LiveVariant | str:
        if os.environ.get("LWSTUNE_VARIANTS") == "0":
            return "LWSTUNE_VARIANTS is 0"
        if forced := variant_cache.forced_by():
            return f"{forced} changes every build"
        if (found := self._tunings.specialized(row_id)) is None:
            return "no variant was searched for"
        text, scalars = found
        try:
            specialized = msgspec.json.decode(text, type=Specialized)
        except msgspec.DecodeError as error:
            return f"its row is damaged ({error}); tune it again with --force"
        if (stored := specialized.winner) is None:
            return specialized.reason
        if problem := stored.why_unfit(launch.global_size, self._site.guarded):
            return problem
        launch = launch._replace(scalars=scalars)  # without the integers that may vary
        key = launch, text
        if key not in self._by_text:
            self._by_text[key] = LiveVariant(self._site, self._context, launch, stored, not specialized.tolerance)
        return self._by_text[key]
