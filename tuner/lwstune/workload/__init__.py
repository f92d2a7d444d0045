"""The data: a problem, its arguments and types, its key, a Config, and the rules for sizes.

The runtime imports this package, so the names below load only on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lwstune.workload.arguments import Buffer, Image, Local, Memory, Null, Sampler, Scalar
    from lwstune.workload.problem import Workload

__all__ = ["Buffer", "Image", "Local", "Memory", "Null", "Sampler", "Scalar", "Workload"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{'problem' if name == 'Workload' else 'arguments'}"), name)
