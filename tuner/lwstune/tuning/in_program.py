"""Tuning one launch for a running program, as `Kernel.tune` does."""

import inspect
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lwstune.errors import CannotRun, InputError, LwstuneError
from lwstune.families.operation import check_choice
from lwstune.measure.protocol import Verifier
from lwstune.measure.session import DeviceSession, VerifyRaised
from lwstune.search.modes import MODES
from lwstune.store.database import open_store
from lwstune.tuning.here import tune
from lwstune.tuning.jobs import Options
from lwstune.workload.arguments import COMPARISONS, Buffer, Image
from lwstune.workload.problem import Workload
from lwstune.workload.results import Tuning


def options_from(keywords: Mapping[str, Any]) -> Options:
    given = {name: keywords.get(name) for name in ("budget", "force", "cold_cache", "specialize")}
    given |= {
        "mode": check_choice(keywords.get("mode", "normal"), MODES, "mode"),
        "timeout": keywords.get("timeout") or None,
    }
    return Options(**{name: value for name, value in given.items() if value is not None})


def with_comparisons(workload: Workload, compare: Mapping[int, str]) -> Workload:
    """`compare` is by position among the arguments."""
    memories = list(workload.memories)
    for index, how in compare.items():
        if not isinstance(arg := workload.args[index], Buffer | Image):
            raise InputError(f"compare: argument {index} of {workload.kernel} is no buffer; leave it out")
        memories[arg.memory] = replace(memories[arg.memory], compare=check_choice(how, COMPARISONS, "compare"))
    return replace(workload, memories=tuple(memories))


def shaped_verifier(verify: Verifier | None, models: Sequence[Any]) -> Verifier | None:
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


def tune_for_program(
    copy_into: Callable[[Path], Workload],
    address: tuple[int, int],
    database: str,
    options: Options,
    verify: Verifier | None = None,
) -> Tuning:
    """The served tuning, with its candidates. `copy_into` saves the launch's data, while the child starts."""
    with (
        DeviceSession(verify) as session,
        tempfile.TemporaryDirectory() as folder,
        open_store(database, create=True) as store,
    ):
        workload = copy_into(Path(folder))
        device = next((device for device in session.devices() if device.address == address), None)
        if device is None:
            raise CannotRun("a new process does not find this device; check that the OpenCL settings are unchanged")
        try:
            (outcome,) = tune(session, device, store, [workload], options, lambda text: print(text, file=sys.stderr))
        except VerifyRaised as raised:
            raise (raised.__cause__ or raised) from None
        if outcome.served is None:
            raise LwstuneError(f"{workload.config_id}: {outcome.note}")
        return next(
            t for t in store.tunings(config_id=workload.config_id, served=True, full=True) if t.slim() == outcome.served
        )
