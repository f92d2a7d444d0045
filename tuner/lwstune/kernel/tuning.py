"""Tuning one call of a Kernel, on copies of its arguments."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from lwstune.errors import CannotRun, InputError
from lwstune.kernel.choosing import Chooser
from lwstune.kernel.compiled import Compiled
from lwstune.opencl.events import flush_other_queues
from lwstune.opencl.live import describe
from lwstune.opencl.live_space import listed
from lwstune.opencl.snapshot import snapshot
from lwstune.workload.acl import spell_config_id
from lwstune.workload.arguments import Argument, Buffer, Image, Scalar
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.problem import Workload, name_launch
from lwstune.workload.results import Tuning
from lwstune.workload.space_reader import refuse_division_by_zero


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


def tune_call(
    compiled: Compiled,
    chooser: Chooser,
    queue: cl.CommandQueue,
    global_size: Sequence[int | str],
    args: Sequence[Any],
    offset: Sequence[int] | None,
    *,
    varying: Collection[int],
    specialize: bool,
    keywords: TuneKeywords,
) -> Tuning:
    """Stores the result in the chooser's database."""
    from lwstune.source.typed import with_types
    from lwstune.tuning.in_program import options_from, shaped_verifier, tune_for_program, with_comparisons

    if unknown := keywords.keys() - TuneKeywords.__optional_keys__:
        raise TypeError(f"Kernel.tune() got an unexpected keyword argument {min(unknown)!r}")
    options = options_from({**keywords, "specialize": specialize})
    values, arrays = compiled.unwrap(args)
    site, extents, space = compiled.site, listed(global_size, "global_size"), None
    if chooser.has_space(extents, values):
        live = chooser.space(extents, values)[0]
        refuse_division_by_zero(live.space, live.default, site.guarded)
        site, extents, space = live.site, live.default_extents, None if live.space.is_empty else live.space
        values = live.values_for(live.default, compiled.with_locals(values))
    described = _describe(compiled, values, varying, keywords.get("other_values") or {})
    launch = site.launch(tuple(map(int, extents)), described, offset)
    if not isinstance(ways := keywords.get("compare") or {}, Mapping):
        raise InputError('compare: name the buffer too, as in compare={"partial": "sum"}')
    compare = {min(compiled.positions([name], "compare")): how for name, how in ways.items()}
    buffers = [arg for arg, kind in zip(args, described, strict=True) if isinstance(kind, Buffer | Image)]
    verify = shaped_verifier(keywords.get("verify"), [arg if isinstance(arg, Array) else None for arg in buffers])

    def copy_into(folder: Path) -> Workload:
        queue.finish()
        flush_other_queues(queue, pending := [event for array in arrays for event in array.events])
        for event in pending:
            event.wait()
        memories, arguments = snapshot(queue, values, described, compiled.signature, folder)
        workload = Workload(
            config_id=spell_config_id(
                keywords.get("config_id") or name_launch(site.name, memories, launch.global_size)
            ),
            source=site.source,
            kernel=site.name,
            options=site.options,
            global_size=launch.global_size,
            memories=memories,
            args=arguments,
            guarded=site.guarded,
            default_size=launch.default_size,
            global_offset=launch.global_offset,
            tolerance=keywords.get("tolerance"),
            override=keywords.get("override", False),
            space=space,
            caller_verifies=verify is not None,
        )
        return with_types(with_comparisons(workload, compare))

    return tune_for_program(copy_into, _address(queue.device), chooser.sizes.tunings.path, options, verify)


def _describe(
    compiled: Compiled, values: Sequence[Any], varying: Collection[int], other_values: Mapping[str | int, Iterable[int]]
) -> tuple[Argument, ...]:
    described = list(compiled.site.describe(values))
    for index in varying:
        if isinstance(arg := described[index], Scalar):
            described[index] = replace(arg, varies=True)
    for name, others in other_values.items():
        (index,) = compiled.positions([name], "other_values")
        if not (isinstance(arg := described[index], Scalar) and arg.varies):
            raise InputError(f"other_values: {name!r} is not an integer that varies; name it in Kernel's varying=")
        scalars = [describe(value, np.dtype(DTYPES[arg.dtype].numpy)) for value in others]
        described[index] = replace(arg, other_values=tuple(s.value for s in scalars if isinstance(s, Scalar)))
    return tuple(described)


def _address(device: cl.Device) -> tuple[int, int]:
    devices = device.platform.get_devices()
    if device not in devices:
        raise CannotRun(f"a new process does not find {device.name}; a sub-device cannot be tuned")
    return cl.get_platforms().index(device.platform), devices.index(device)
