"""Find, store and serve the fastest OpenCL local work size for a kernel.

Only the read-only runtime loads with the package; whatever needs pyopencl loads on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lwstune.errors import CannotRun, InputError, LwstuneError, TuningWarning
from lwstune.runtime.hit import Hit
from lwstune.runtime.tunings import Tunings

if TYPE_CHECKING:
    from lwstune import ops
    from lwstune.capture.apply import apply
    from lwstune.kernel import Kernel
    from lwstune.workload.arguments import Local

__all__ = [
    "CannotRun",
    "Hit",
    "InputError",
    "Kernel",
    "Local",
    "LwstuneError",
    "TuningWarning",
    "Tunings",
    "apply",
    "ops",
]

_HOMES = {"Kernel": "lwstune.kernel", "Local": "lwstune.workload.arguments", "apply": "lwstune.capture.apply"}


def __getattr__(name: str) -> Any:
    if name == "ops":
        return import_module("lwstune.ops")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'lwstune' has no attribute {name!r}")
