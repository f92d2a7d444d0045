"""The stored sizes for one kernel's live launches, remembered by the few values that matter."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import numpy as np
import pyopencl as cl

from lwstune.errors import InputError
from lwstune.opencl.live import Site, describe
from lwstune.opencl.programs import kernel_limits
from lwstune.runtime.hit import Hit, miss
from lwstune.runtime.tunings import Tunings
from lwstune.workload.arguments import Argument, Buffer, Image, Sampler, Scalar
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.sizes import device_limits, why_illegal

UNSEEN = (KeyError, TypeError, AttributeError, InputError, cl.Error)
_REMEMBERED_LAUNCHES = 4096

Essence = Callable[[Any], Hashable]


@dataclass
class _Memo:
    """Hits in nested dicts: by device and global size, then by each argument that matters, in the order below."""

    buffers: tuple[int, ...] = ()
    integers: tuple[int, ...] = ()
    others: tuple[tuple[int, Essence], ...] = ()
    hits: dict[Any, Any] = field(default_factory=dict, compare=False)
    count: int = field(default=0, compare=False)


class SiteSizes:
    """`names` are the kernel's parameters, for a miss to name. `parameters` is as for `Tunings.lookup`.

    An `unedited` program gets no guess in place of an own size that the driver would refuse, so it sees that error.
    """

    def __init__(
        self, site: Site, tunings: Tunings, names: Sequence[str] = (), parameters: bool = False, unedited: bool = False
    ) -> None:
        self.tunings, self._unedited = tunings, unedited
        self._site, self._names, self._parameters = site, names, parameters
        self._memo = _Memo()
        tunings.on_refresh(self)

    def forget(self) -> None:
        self._memo = _Memo()

    def recall(self, queue: Any, global_size: Any, args: Sequence[Any], offset: Any) -> Hit:
        """The answer to a launch like an earlier one. For any other it raises one of UNSEEN."""
        memo = self._memo
        found = memo.hits[queue._lwstune_device, global_size, offset]
        for index in memo.buffers:
            found = found[getattr(args[index], "_lwstune_size", 0) or _buffer_size(args[index])]
        for index in memo.integers:
            found = found[args[index]]
        for index, essence in memo.others:
            found = found[essence(args[index])]
        return found  # type: ignore[no-any-return]

    def resolve(self, kernel: cl.Kernel, queue: Any, global_size: Any, args: Sequence[Any], offset: Any) -> Hit:
        """Ask the database, and remember the answer for `recall`."""
        site = self._site
        if not hasattr(queue, "_lwstune_device"):
            queue._lwstune_device = queue.device.int_ptr
        described = self._as_pinned(site.describe(args))
        launch = site.launch(global_size, described, offset)
        # With a space, the winner's build may have other limits than this one.
        limits = device_limits(queue.device) if site.space else kernel_limits(kernel, queue.device, site.options)
        hit = self.tunings.resolve(queue.device, launch, limits, names=self._names, parameters=self._parameters)
        is_guess = self._unedited and site.default_size and hit.status == "nearest"
        if is_guess and (reason := why_illegal(site.default_size, launch.global_size, False, limits)):
            hit = miss(reason)
        if not self.tunings.locked:
            start = queue._lwstune_device, launch.global_size, offset if offset is None else tuple(offset)
            self._remember(start, described, args, hit)
        return hit

    def _as_pinned(self, args: Sequence[Argument]) -> tuple[Argument, ...]:
        """With every integer left open that no stored tuning depends on."""
        open_lanes: dict[int, set[int]] = {}
        for pinned in self.tunings.pinned(self._site.name, self._site.code):
            for index, lanes in pinned:
                open_lanes[index] = open_lanes.get(index, set(lanes)) & set(lanes)
        return tuple(
            replace(arg, varies=index not in open_lanes, open_lanes=tuple(sorted(open_lanes.get(index, ()))))
            if isinstance(arg, Scalar)
            else arg
            for index, arg in enumerate(args)
        )

    def _remember(self, start: Hashable, described: Sequence[Argument], args: Sequence[Any], hit: Hit) -> None:
        buffers, integers, others = [], [], []
        for index, (arg, value) in enumerate(zip(described, args, strict=True)):
            if isinstance(arg, Buffer):
                buffers.append(index)
            elif isinstance(arg, Scalar) and arg.keyed and isinstance(value, int | np.integer):
                integers.append(index)
            elif not isinstance(arg, Scalar) or arg.keyed:
                others.append((index, _essence(arg, value)))
        memo, wanted = self._memo, _Memo(tuple(buffers), tuple(integers), tuple(others))
        if memo != wanted or memo.count >= _REMEMBERED_LAUNCHES:
            memo = self._memo = wanted
        path = [
            start,
            *(_buffer_size(args[index]) for index in buffers),
            *(args[index] for index in integers),
            *(essence(args[index]) for index, essence in others),
        ]
        level = memo.hits
        for step in path[:-1]:
            level = level.setdefault(step, {})
        level[path[-1]] = hit
        memo.count += 1


def _buffer_size(buffer: Any) -> int:
    """Unlike `.size`, it raises TypeError for an array. Asking the driver takes a tenth of a launch's time."""
    size: int = cl.MemoryObjectHolder.get_info(buffer, cl.mem_info.SIZE)  # type: ignore[assignment]
    with suppress(AttributeError):
        buffer._lwstune_size = size
    return size


_local_size = attrgetter("size")


def _essence(arg: Argument, value: Any) -> Essence:
    """The quickest way to what matters of an argument like this one."""
    if isinstance(value, cl.LocalMemory):
        return _local_size
    if isinstance(arg, Image | Sampler):
        return _fixed_signature
    if isinstance(arg, Scalar):
        lane_bits = 8 * DTYPES[arg.dtype].size
        return _PinnedBits(~sum((1 << lane_bits) - 1 << lane_bits * lane for lane in arg.open_lanes))
    return describe


@dataclass(frozen=True)
class _PinnedBits:
    """Of a vector or a struct."""

    mask: int

    def __call__(self, value: Any) -> int:
        return int.from_bytes(np.asarray(value).tobytes(), "little") & self.mask


def _fixed_signature(value: Any) -> str:
    """Images and samplers never change, and asking the driver about one takes microseconds."""
    notes = vars(value)
    if "_lwstune_signature" not in notes:
        notes["_lwstune_signature"] = describe(value).signature
    return str(notes["_lwstune_signature"])
