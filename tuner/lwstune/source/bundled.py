"""The kernels that ship with lwstune."""

from functools import cache
from importlib import resources
from pathlib import Path

from lwstune.source.includes import read_source

BUILT_IN_FILES = {
    "pixelwise_mul": "pixelwise_mul.cl",
    "gemm_reshape_lhs": "gemm_reshape_lhs.cl",
    "winograd_output_transform": "winograd_output.cl",
}


@cache
def bundled_source(filename: str) -> str:
    folder = Path(str(resources.files("lwstune.kernels")))
    return read_source(folder / filename, []).text
