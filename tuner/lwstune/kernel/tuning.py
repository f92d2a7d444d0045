"""Tuning one call of a Kernel, on copies of its arguments."""

import inspect
import sys
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from lwstune.errors import CannotRun, InputError, LwstuneError
from lwstune.families.operation import check_choice
from lwstune.kernel.choosing import Chooser
from lwstune.kernel.compiled import Compiled
from lwstune.measure.protocol import Verifier
from lwstune.measure.session import DeviceSession, VerifyRaised
from lwstune.opencl.events import flush_other_queues
from lwstune.opencl.live import describe
from lwstune.opencl.live_space import listed
from lwstune.opencl.snapshot import snapshot
from lwstune.search.modes import MODES
from lwstune.source.typed import with_types
from lwstune.store.database import open_store
from lwstune.tuning.here import tune
from lwstune.tuning.jobs import Options
from lwstune.workload.acl import spell_config_id
from lwstune.workload.arguments import COMPARISONS, Argument, Buffer, Image, Scalar
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.problem import Workload, name_launch
from lwstune.workload.results import Tuning
from lwstune.workload.space_reader import refuse_division_by_zero


def tune_call(
    compiled: Compiled,
    chooser: Chooser,
    queue: cl.CommandQueue,
    global_size: Sequence[int | str],
    args: Sequence[Any],
    offset: Sequence[int] | None,
    keywords: Mapping[str, Any],
) -> Tuning:
    """Stores the result in the chooser's database. Returns the served tuning, with its candidates."""
    given = {name: keywords.get(name) for name in ("budget", "force", "cold_cache", "specialize")}
    given["timeout"] = keywords.get("timeout") or None
    given["mode"] = check_choice(keywords.get("mode", "normal"), MODES, "mode")
    options = Options(**{name: value for name, value in given.items() if value is not None})
    values, arrays = compiled.unwrap(args)
    site, extents, space = compiled.site, listed(global_size, "global_size"), None
    if chooser.has_space(extents, values):
        live = chooser.space(extents, values)[0]
        refuse_division_by_zero(live.space, live.default, site.guarded)
        site, extents, space = live.site, live.default_extents, None if live.space.is_empty else live.space
        values = live.values_for(live.default, compiled.with_locals(values))
    described = _describe(compiled, values, keywords["varying"], keywords.get("other_values") or {})
    launch = site.launch(tuple(map(int, extents)), described, offset)
    if not isinstance(ways := keywords.get("compare") or {}, Mapping):
        raise InputError('compare: name the buffer too, as in compare={"partial": "sum"}')
    compare = {min(compiled.positions([name], "compare")): how for name, how in ways.items()}
    buffers = [arg for arg, kind in zip(args, described, strict=True) if isinstance(kind, Buffer | Image)]
    verify = _shaped_verifier(keywords.get("verify"), [arg if isinstance(arg, Array) else None for arg in buffers])
    address = _address(queue.device)
    with (
        DeviceSession(verify) as session,  # first, so that the child starts while the data are copied
        tempfile.TemporaryDirectory() as folder,
        open_store(chooser.sizes.tunings.path, create=True) as store,
    ):
        queue.finish()
        flush_other_queues(queue, pending := [event for array in arrays for event in array.events])
        for event in pending:
            event.wait()
        memories, arguments = snapshot(queue, values, described, compiled.signature, Path(folder))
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
        workload = with_types(_with_comparisons(workload, compare))
        device = next((device for device in session.devices() if device.address == address), None)
        if device is None:
            raise CannotRun("a new process does not find this device; check that the OpenCL settings are unchanged")
        try:
            (outcome,) = tune(session, device, store, [workload], options, lambda text: print(text, file=sys.stderr))
        except VerifyRaised as raised:
            raise (raised.__cause__ or raised) from None
        if outcome.served is None:
            raise LwstuneError(f"{workload.config_id}: {outcome.note}")
        stored = store.tunings(config_id=workload.config_id, served=True, full=True)
        return next(tuning for tuning in stored if tuning.slim() == outcome.served)


def _with_comparisons(workload: Workload, compare: Mapping[int, str]) -> Workload:
    """`compare` is by position among the arguments."""
    memories = list(workload.memories)
    for index, how in compare.items():
        if not isinstance(arg := workload.args[index], Buffer | Image):
            raise InputError(f"compare: argument {index} of {workload.kernel} is no buffer; leave it out")
        memories[arg.memory] = replace(memories[arg.memory], compare=check_choice(how, COMPARISONS, "compare"))
    return replace(workload, memories=tuple(memories))


def _shaped_verifier(verify: Verifier | None, models: Sequence[Any]) -> Verifier | None:
    """Hands `verify` each buffer with the shape and type of its model, the pyopencl array that it was passed as."""
    if verify is None:
        return None
    try:
        inspect.signature(verify).bind([], [])
    except TypeError:
        raise InputError("verify: give a function of two lists of arrays, the wanted and the got") from None
    except ValueError:  # a built-in that does not tell its signature
        pass

    def shaped(array: Any, model: Any) -> Any:
        if model is None:
            return array.copy()
        order = "C" if model.flags.c_contiguous else "F"
        return array.view("uint8")[: model.nbytes].copy().view(model.dtype).reshape(model.shape, order=order)

    def shaped_verify(wanted: list[Any], got: list[Any]) -> object:
        if (agree := verify(list(map(shaped, wanted, models)), list(map(shaped, got, models)))) is None:
            raise InputError("verify: returned None; make it return True or False, as np.allclose does")
        return agree

    return shaped_verify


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
