"""A name for the installed analysis, so that no cached verdict or plan outlives a mended hole."""

from functools import cache
from pathlib import Path

from lwstune.workload.key import digest


@cache
def release() -> str:
    states = [path.stat() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return digest(repr([(state.st_size, state.st_mtime_ns) for state in states]))
