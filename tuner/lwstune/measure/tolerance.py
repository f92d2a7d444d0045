"""Comparing two buffers element by element, each number by its own type and its own size.

A result near zero may be what is left after larger terms cancelled, and it carries their errors. So a relative
tolerance is of the element's size plus a small size that is typical of its buffer, which huge values cannot widen.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.measure.contents import Bytes, columns
from lwstune.source.facts import Layout

_CHUNK = 1 << 18  # elements
_SAMPLE = 1 << 16
_MASK_GAP = 256  # times the next smaller magnitude
_FEWEST_REAL = 3  # magnitudes below such a gap, as a few may be tiny by chance
# Allowed between two versions of a kernel, and against an expected file, when no tolerance is given. By bytes a float.
_ROUNDING = {2: 1e-2, 4: 1e-4, 8: 1e-9}


@dataclass(frozen=True)
class Tolerance:
    """With nothing set, numbers must be equal."""

    given: float | None = None  # the user's: both absolute and relative, and for integers too
    rounding: bool = False  # allow for another order of operations, unless `given` says how much
    noise: float = 0.0  # relative: how much the kernel's floats differ from run to run
    signed_zeros: bool = False  # where numbers must be equal, -0.0 is not 0.0

    def relative(self, dtype: np.dtype[Any]) -> float:
        if dtype.kind != "f":
            return 0.0
        return self.noise + (_ROUNDING[dtype.itemsize] if self.rounding and self.given is None else 0.0)


def differing(actual: Bytes, wanted: Bytes, layout: Layout, tolerance: Tolerance) -> NDArray[np.bool_]:
    """For each element, whether it differs by more than the tolerance."""
    wrong = np.zeros(len(wanted) // layout.size, bool)
    for got, want in zip(columns(actual, layout), columns(wanted, layout), strict=True):
        wrong |= _differing_numbers(got, want, tolerance).any(axis=1)
    return wrong


def first_difference(actual: Bytes, wanted: Bytes, layout: Layout, tolerance: Tolerance) -> tuple[int, str] | None:
    """The index of an element that differs, and the words "is this, not that"."""
    for field, got, want in zip(layout.fields, columns(actual, layout), columns(wanted, layout), strict=True):
        wrong = _differing_numbers(got, want, tolerance)
        if wrong.any():
            row, lane = divmod(int(wrong.argmax()), field.count)
            values = f"{got[row, lane]}, not {want[row, lane]}"
            if got.itemsize == layout.size:
                return row, f"is {values}"
            return row, f"has at byte {field.offset + lane * got.itemsize} the value {values}"
    return None


def relative_gap(actual: Bytes, wanted: Bytes, layout: Layout) -> float:
    """The least `noise` that lets the floats pass."""
    widest = 0.0
    for got, want in zip(columns(actual, layout), columns(wanted, layout), strict=True):
        if got.dtype.kind == "f":
            floor = _ordinary_magnitude(want)
            for start in range(0, len(want), _CHUNK):
                gaps, magnitudes = _gaps(got[start : start + _CHUNK], want[start : start + _CHUNK])
                with np.errstate(all="ignore"):
                    widest = max(widest, float(np.max(gaps / (magnitudes + floor), where=gaps > 0, initial=0)))
    return widest


def _differing_numbers(got: NDArray[Any], want: NDArray[Any], tolerance: Tolerance) -> NDArray[np.bool_]:
    given, relative = tolerance.given or 0.0, tolerance.relative(want.dtype)
    if not (given or relative):
        unequal = _unequal(got, want)
        if tolerance.signed_zeros and want.dtype.kind == "f":
            unequal |= (want == 0) & (np.signbit(got) != np.signbit(want))
        return unequal
    floor = _ordinary_magnitude(want) if relative else 0.0
    wrong = np.empty(want.shape, bool)
    for start in range(0, len(want), _CHUNK):
        rows = slice(start, start + _CHUNK)
        gaps, magnitudes = _gaps(got[rows], want[rows])
        wrong[rows] = gaps > given * (1 + magnitudes) + relative * (floor + magnitudes)
    return wrong


def _ordinary_magnitude(numbers: NDArray[Any]) -> float:
    """The size of the terms that a number near zero probably came from, and whose rounding it carries.

    It is a low quantile of the distinct magnitudes, so a mask of -1e9 counts once however many elements hold it. Where
    masked values differ, as after adding -10000, a wide gap parts them from the real ones, and they do not count.
    """
    if len(numbers) > _SAMPLE:
        numbers = numbers[np.random.default_rng(0).integers(0, len(numbers), _SAMPLE)]
    distinct = np.unique(np.abs(numbers[np.isfinite(numbers)]))
    small = distinct[_FEWEST_REAL : len(distinct) // 10 + 1].astype(np.float64)
    if len(gaps := np.flatnonzero(small[1:] > _MASK_GAP * small[:-1])):
        distinct = distinct[: _FEWEST_REAL + gaps[0] + 1]
    return float(distinct[len(distinct) // 10]) if len(distinct) else 0.0


def _unequal(got: NDArray[Any], want: NDArray[Any]) -> NDArray[np.bool_]:
    unequal: NDArray[np.bool_] = got != want
    return unequal & ~(np.isnan(got) & np.isnan(want)) if got.dtype.kind == "f" else unequal


def _gaps(got: NDArray[Any], want: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The absolute differences, and the magnitudes of `want` where they are finite."""
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(np.abs(got.astype(np.float64) - want), nan=np.inf, posinf=np.inf)
        if got.dtype.kind != "f":  # 64-bit integers that differ may round to one float
            gaps = np.maximum(gaps, 1)
        gaps[~_unequal(got, want)] = 0
        return gaps, np.nan_to_num(np.abs(want.astype(np.float64)), nan=0, posinf=0)
