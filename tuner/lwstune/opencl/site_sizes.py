"""The stored sizes for one kernel's live launches, remembered by the few values that matter."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import numpy as np
import pyopencl as cl

from lwstune.errors import InputError
from lwstune.opencl import verdicts
from lwstune.opencl.live import Site, describe
from lwstune.opencl.overlaps import sharing_among, span_of
from lwstune.opencl.programs import analyse_on, kernel_limits
from lwstune.runtime.hit import Hit
from lwstune.runtime.reader import Reader
from lwstune.runtime.tunings import Tunings
from lwstune.runtime.warrant import Situation
from lwstune.source.facts import Analysis
from lwstune.workload.arguments import Argument, Buffer, Image, Sampler, Scalar
from lwstune.workload.config import Parameters, build_options
from lwstune.workload.device import identify
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.sizes import device_limits

UNSEEN = (KeyError, TypeError, AttributeError, InputError, cl.Error)
_REMEMBERED_LAUNCHES = 4096
_NEVER_TUNED = Analysis(group_blind=False, judged=False, deciding=())  # so nothing is worth analysing

Essence = Callable[[Any], Hashable]


@dataclass
class _Memo:
    """Hits in nested dicts: by device and global size, by each argument that matters, and last by their sharing."""

    buffers: tuple[int, ...] = ()
    integers: tuple[int, ...] = ()
    others: tuple[tuple[int, Essence], ...] = ()
    images: tuple[int, ...] = ()  # among the others
    hits: dict[Any, Any] = field(default_factory=dict, compare=False)
    count: int = field(default=0, compare=False)


class SiteSizes:
    """`default` is the setting of a site that has parameters. An `unedited` program knows nothing of lwstune."""

    def __init__(self, site: Site, tunings: Tunings, default: Parameters = (), unedited: bool = False) -> None:
        self.tunings, self._unedited = tunings, unedited
        self._site, self._options = site, site.options + build_options(default)
        self._verdicts: dict[int, Analysis] = {}  # by device
        self._memo = _Memo()
        tunings.on_refresh(self)

    def forget(self) -> None:
        self._memo = _Memo()

    def recall(self, queue: Any, global_size: Any, args: Sequence[Any], offset: Any) -> Hit:
        """The answer to a launch like an earlier one. For any other it raises one of UNSEEN."""
        memo = self._memo
        found = memo.hits[queue._lwstune_device, global_size, offset]
        owners: list[int] = []
        may_share = False
        for index in memo.buffers:
            try:
                size, owner = args[index]._lwstune_memory
            except AttributeError:
                size, owner = _size_and_owner(args[index])
            found = found[size]
            if owner in owners:
                may_share = True
            owners.append(owner)
        for index in memo.integers:
            found = found[args[index]]
        for index, essence in memo.others:
            found = found[essence(args[index])]
            if index in memo.images:
                may_share |= (owner := span_of(args[index]).owner) in owners
                owners.append(owner)
        return found[sharing_among(args) if may_share else ()]  # type: ignore[no-any-return]

    def resolve(self, kernel: cl.Kernel, queue: Any, global_size: Any, args: Sequence[Any], offset: Any) -> Hit:
        """Ask the database, and remember the answer for `recall`."""
        site = self._site
        if not hasattr(queue, "_lwstune_device"):
            queue._lwstune_device = queue.device.int_ptr
        described = self._as_pinned(site.describe(args))
        launch = site.launch(global_size, described, offset)
        # With a space, the winner's build may have other limits than this one.
        limits = device_limits(queue.device) if site.space else kernel_limits(kernel, queue.device, site.options)
        verdict = self._verdict(queue)
        values = {index: arg.packed for index, arg in enumerate(described) if isinstance(arg, Scalar)}
        situation = Situation(verdict, sharing_among(args), values, self._unedited)
        hit = self.tunings.choose(queue.device, launch, limits, situation)
        if not self.tunings.locked:
            start = queue._lwstune_device, launch.global_size, offset if offset is None else tuple(offset)
            self._remember(start, described, args, verdict, hit)
        return hit

    def _verdict(self, queue: Any) -> Analysis:
        site, device = self._site, queue.device
        if not self.tunings.about_code(Reader.pinned, site.name, site.code):
            return _NEVER_TUNED
        if device.int_ptr not in self._verdicts:

            def judge() -> Analysis:
                context = queue.context if queue.context.devices[0] == device else cl.Context([device])
                return analyse_on(context, site.source, self._options, site.name)

            subject = verdicts.Subject(site.name, site.code, self._options, identify(device))
            self._verdicts[device.int_ptr] = verdicts.judged(subject, judge)
        return self._verdicts[device.int_ptr]

    def _as_pinned(self, args: Sequence[Argument]) -> tuple[Argument, ...]:
        """With every integer left open that no stored tuning depends on."""
        open_lanes: dict[int, set[int]] = {}
        for pinned in self.tunings.about_code(Reader.pinned, self._site.name, self._site.code) or ():
            for index, lanes in pinned:
                open_lanes[index] = open_lanes.get(index, set(lanes)) & set(lanes)
        return tuple(
            replace(arg, varies=index not in open_lanes, open_lanes=tuple(sorted(open_lanes.get(index, ()))))
            if isinstance(arg, Scalar)
            else arg
            for index, arg in enumerate(args)
        )

    def _remember(
        self, start: Hashable, described: Sequence[Argument], args: Sequence[Any], verdict: Analysis, hit: Hit
    ) -> None:
        site, in_warrant = self._site, {bound.position for bound in verdict.races.bounds}
        if verdict is not _NEVER_TUNED:
            in_warrant |= self.tunings.about_code(Reader.checked_positions, site.name, site.code) or set()
        buffers, integers, others = [], [], []
        for index, (arg, value) in enumerate(zip(described, args, strict=True)):
            if isinstance(arg, Buffer):
                buffers.append(index)
            elif not isinstance(arg, Scalar):
                others.append((index, _essence(arg, value)))
            elif arg.keyed or index in in_warrant:
                if isinstance(value, int | np.integer) and not DTYPES[arg.dtype].is_float:
                    integers.append(index)
                else:
                    others.append((index, _essence(replace(arg, open_lanes=()) if index in in_warrant else arg, value)))
        images = tuple(index for index, arg in enumerate(described) if isinstance(arg, Image))
        memo, wanted = self._memo, _Memo(tuple(buffers), tuple(integers), tuple(others), images)
        if memo != wanted or memo.count >= _REMEMBERED_LAUNCHES:
            memo = self._memo = wanted
        path = [
            start,
            *(_size_and_owner(args[index])[0] for index in buffers),
            *(args[index] for index in integers),
            *(essence(args[index]) for index, essence in others),
            sharing_among(args),
        ]
        level = memo.hits
        for step in path[:-1]:
            level = level.setdefault(step, {})
        level[path[-1]] = hit
        memo.count += 1


def _size_and_owner(buffer: Any) -> tuple[int, int]:
    """Unlike `.size`, it raises TypeError for an array. Asking the driver takes a tenth of a launch's time."""
    size: int = cl.MemoryObjectHolder.get_info(buffer, cl.mem_info.SIZE)  # type: ignore[assignment]
    found = size, span_of(buffer).owner
    with suppress(AttributeError):
        buffer._lwstune_memory = found
    return found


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
    """Of a vector, a struct or a float."""

    mask: int

    def __call__(self, value: Any) -> tuple[type, int]:
        return type(value), int.from_bytes(np.asarray(value).tobytes(), "little") & self.mask


def _fixed_signature(value: Any) -> str:
    """Images and samplers never change, and asking the driver about one takes microseconds."""
    notes = vars(value)
    if "_lwstune_signature" not in notes:
        notes["_lwstune_signature"] = describe(value).signature
    return str(notes["_lwstune_signature"])
