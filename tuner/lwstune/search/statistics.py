"""Comparing two series of times that were taken in alternation."""

from collections.abc import Sequence
from functools import lru_cache
from math import comb, inf
from statistics import median
from typing import NamedTuple


class Ratio(NamedTuple):
    """The median of a over b, pair by pair, with bounds that assume nothing about the noise."""

    estimate: float
    low: float
    high: float


@lru_cache(maxsize=1024)
def _trim(pairs: int, risk: float) -> int:
    """How many values may be cut from one end while the true median lies beyond them with at most `risk`."""
    tail, cut = 0, -1
    while (tail := tail + comb(pairs, cut + 1)) / 2**pairs <= risk:
        cut += 1
    return cut


def paired_ratio(a: Sequence[float], b: Sequence[float], risk: float) -> Ratio:
    ratios = sorted(x / y for x, y in zip(a, b, strict=True))
    cut = _trim(len(ratios), risk)
    return Ratio(median(ratios), *((ratios[cut], ratios[-1 - cut]) if cut >= 0 else (0.0, inf)))
