"""Running the trials on one device, and saying which of them ended how."""

import platform
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

from lwstune.capture import native, remote
from lwstune.capture.summary import read_summary
from lwstune.device.agent import Agent, ChildLost
from lwstune.device.folder import DeviceFolder
from lwstune.doctor.trials import TRIALS
from lwstune.errors import CannotRun, LwstuneError
from lwstune.measure.device_queue import DeviceQueue
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.hardware import start_listing
from lwstune.measure.launch import Refused

_TRIAL_S = 120  # only a hang should reach it: some compilers take half a minute over one kernel
_JOURNAL_BYTES = 1 << 26
_REMOTE_PATIENCE = 3  # times as long, as a board compiles slowly


class Result(NamedTuple):
    trial: str
    works: bool
    detail: str = ""


def versions() -> str:
    found = {name: next(iter(distributions(name=name)), None) for name in ("lwstune", "pyopencl", "numpy")}
    packages = ", ".join(
        f"{name} {package.version if package else '(not installed)'}" for name, package in found.items()
    )
    return f"{packages}, Python {platform.python_version()}, {platform.platform()}"


def examine(device: DeviceInfo) -> list[Result]:
    return [*_run(device, list(TRIALS), {}), _layer(device)]


def _layer(device: DeviceInfo) -> Result:
    from lwstune.store import plan_file

    with tempfile.TemporaryDirectory() as name:
        try:
            if device.on:
                with DeviceFolder(device.on, _JOURNAL_BYTES) as folder:
                    settings = remote.load_library(folder) | {"LWSTUNE_PLAN": f"{folder.path}/plan"}
                    folder.put("plan", plan_file.encode([]))
                    folder.flush()
                    stand_in = f"{folder.path}/lib/libOpenCL.so" if "LD_LIBRARY_PATH" in settings else ""
                    (launch,) = _run(device, ["launch"], settings, stand_in)
                    remote.fetch_journal(folder, Path(name))
            else:
                (empty := Path(name) / "plan").write_bytes(plan_file.encode([]))
                settings = native.with_library(Path(name), {"LWSTUNE_PLAN": str(empty)})
                (launch,) = _run(device, ["launch"], settings)
        except LwstuneError as error:
            return Result("layer", False, str(error))
        seen = read_summary(Path(name)).totals["launches"]
    if not launch.works:
        return Result("layer", False, f"a launch under it failed: {launch.detail}")
    return Result("layer", seen == 1, f"it saw {seen} of 1 launches")


def _run(device: DeviceInfo, trials: Sequence[str], settings: Mapping[str, str], loader: str = "") -> Iterator[Result]:
    """A trial that costs the agent is the only one to fail, unless it hangs."""
    left, seconds = list(trials), _TRIAL_S * (_REMOTE_PATIENCE if device.on else 1)
    while left:
        with Agent(device.on, settings=settings) as agent:
            agent.deadline, queue = time.monotonic() + seconds, None
            start_listing(agent, loader)
            while left:
                trial, agent.deadline = left.pop(0), time.monotonic() + seconds
                try:
                    queue = queue or DeviceQueue(agent, device)
                    yield Result(trial, True, TRIALS[trial](queue))
                except CannotRun:
                    raise
                except (LwstuneError, Refused, ChildLost) as error:
                    yield Result(trial, False, str(error))
                    if queue is None or isinstance(error, ChildLost):
                        break
                except TimeoutError:
                    yield Result(trial, False, f"it did not finish within {seconds:g} s")
                    yield from (Result(each, False, "not tried") for each in left)
                    return
