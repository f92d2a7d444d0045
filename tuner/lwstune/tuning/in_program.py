"""Tuning one launch for a running program, as `Kernel.tune` does."""

import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from lwstune.errors import CannotRun, LwstuneError
from lwstune.families.plan import check_choice
from lwstune.measure.session import DeviceSession
from lwstune.search.modes import MODES
from lwstune.store.database import open_store
from lwstune.tuning.here import tune
from lwstune.tuning.jobs import Options
from lwstune.workload.problem import Workload
from lwstune.workload.results import Tuning


def options_from(keywords: Mapping[str, Any]) -> Options:
    given = {name: keywords.get(name) for name in ("budget", "force", "cold_cache")}
    given |= {
        "mode": check_choice(keywords.get("mode", "normal"), MODES, "mode"),
        "timeout": keywords.get("timeout") or None,
    }
    return Options(**{name: value for name, value in given.items() if value is not None})


def tune_for_program(
    copy_into: Callable[[Path], Workload], address: tuple[int, int], database: str, options: Options
) -> Tuning:
    """The served tuning, with its candidates. `copy_into` saves the launch's data, while the child starts."""
    with (
        DeviceSession() as session,
        tempfile.TemporaryDirectory() as folder,
        open_store(database, create=True) as store,
    ):
        workload = copy_into(Path(folder))
        device = next((device for device in session.devices() if device.address == address), None)
        if device is None:
            raise CannotRun("a new process does not find this device; check that the OpenCL settings are unchanged")
        (outcome,) = tune(session, device, store, [workload], options, lambda text: print(text, file=sys.stderr))
        if outcome.served is None:
            raise LwstuneError(f"{workload.config_id}: {outcome.note}")
        return next(
            t for t in store.tunings(config_id=workload.config_id, served=True, full=True) if t.slim() == outcome.served
        )
