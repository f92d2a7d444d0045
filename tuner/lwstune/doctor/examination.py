"""Running the trials on one device, and saying which of them ended how."""

import json
import platform
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

from lwstune.capture import native
from lwstune.capture.summary import read_summary
from lwstune.errors import LwstuneError
from lwstune.measure.devices import DeviceInfo
from lwstune.textfile import decode

TRIALS = ("build", "launch", "clock", "non-uniform groups", "analysis", "multiply", "reshape", "Winograd", "loader")
_TRIALS_S, _LAYER_S = 45, 10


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
    results, ending = _run(device, TRIALS, _TRIALS_S, None)
    for number, trial in enumerate(TRIALS[len(results) :]):
        results.append(Result(trial, False, "not tried" if number else ending))
    return [*results, _layer(device)]


def _layer(device: DeviceInfo) -> Result:
    from lwstune.store import plan_file

    with tempfile.TemporaryDirectory() as name:
        (empty := Path(name) / "plan").write_bytes(plan_file.encode([]))
        try:
            environment = native.with_library(Path(name), {"LWSTUNE_PLAN": str(empty)})
        except LwstuneError as error:
            return Result("layer", False, str(error))
        results, ending = _run(device, ("launch",), _LAYER_S, environment)
        seen = read_summary(Path(name)).totals["launches"]
    if not results or not results[0].works:
        return Result("layer", False, f"a launch under it failed: {results[0].detail if results else ending}")
    return Result("layer", seen == 1, f"it saw {seen} of 1 launches")


def _run(
    device: DeviceInfo, trials: tuple[str, ...], seconds: float, environment: dict[str, str] | None
) -> tuple[list[Result], str]:
    """The results that came, and why any others did not."""
    command = [sys.executable, "-P", "-m", "lwstune.doctor.trials", *map(str, device.address), *trials]
    try:
        done = subprocess.run(command, env=environment, capture_output=True, timeout=seconds, check=False)
        printed, last_words = done.stdout, decode(done.stderr).strip().rpartition("\n")[2]
        ending = f"the process died with status {done.returncode}: {last_words}"
    except subprocess.TimeoutExpired as late:
        printed, ending = late.stdout or b"", f"it did not finish within {seconds:g} s"
    # A driver may print too.
    return [Result(*json.loads(line)) for line in printed.splitlines() if line.startswith(b'["')], ending
