"""The kernels that ship with lwstune."""

from functools import cache
from importlib import resources
from pathlib import Path

from lwstune.source.includes import read_source


@cache
def bundled_source(filename: str) -> str:
    folder = Path(str(resources.files("lwstune.kernels")))
    return read_source(folder / filename, []).text
