"""The kernels that ship with lwstune."""

from functools import cache
from importlib import import_module
from pathlib import Path

from lwstune.source.includes import read_source
from lwstune.workload.acl import BUILT_IN_KERNELS
from lwstune.workload.key import code_of

_FILES = dict(zip(BUILT_IN_KERNELS, ("pixelwise_mul.cl", "gemm_reshape_lhs.cl", "winograd_output.cl"), strict=True))


@cache
def bundled_source(filename: str) -> str:
    folder = Path(import_module("lwstune.kernels").__path__[0])  # importlib.resources would double a first lookup
    return read_source(folder / filename, []).text


def is_todays(kernel: str, code: str) -> bool:
    """Whether a built-in's stored tuning is of the code that ships now."""
    return kernel in _FILES and code == _code(kernel)


@cache
def _code(kernel: str) -> str:
    return code_of(bundled_source(_FILES[kernel]))
