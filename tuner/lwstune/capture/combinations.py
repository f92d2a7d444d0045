"""Choosing, among the combinations of values that a launch's scalars took, those at which outputs are checked."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def spread(combinations: Sequence[Sequence[Any]], count: int) -> list[int]:
    """The positions of up to `count` of them, beside the first. Each is the least like those chosen before it.

    Values count by their rank, so a counter's two ends and each setting of a flag come early.
    """
    ranks = []
    for column in zip(*combinations, strict=True):
        rank = {value: index for index, value in enumerate(sorted(set(column)))}
        ranks.append([rank[value] / max(len(rank) - 1, 1) for value in column])
    points, chosen = np.array(ranks).T, [0]
    distances = np.full(len(points), np.inf)
    for _ in range(min(count, len(points) - 1)):
        distances = np.minimum(distances, np.abs(points - points[chosen[-1]]).sum(axis=1))
        chosen.append(int(distances.argmax()))
    return sorted(chosen[1:])
