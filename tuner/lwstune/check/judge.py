"""Deciding from alternating samples whether one launch is slower than another. Needs no device."""

import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeVar

from lwstune.search.statistics import Ratio, paired_ratio

Key = TypeVar("Key", bound=Hashable)
# Times the given launches once a round, in shuffled order, for the given number of rounds.
Sampler = Callable[[Sequence[Key], int], Mapping[Key, Sequence[int]]]
Standing = Literal["slower", "faster", "within", "unclear"]

_FIRST_ROUNDS = 16
_MOST_ROUNDS = 1024
_LEAST_ROUNDS_TO_GIVE_UP = 64
_PATIENCE_S = 2.0


class Comparison(NamedTuple):
    standing: Standing
    ratio: Ratio


def _standing(ratio: Ratio, limit: float, must_clear: bool, last_look: bool) -> Standing:
    if ratio.low > 1 + limit:
        return "slower"
    if ratio.high < 1 / (1 + limit):
        return "faster"
    if ratio.high <= 1 + limit or (not must_clear and (last_look or ratio.estimate < 1 + limit / 2)):
        return "within"
    # Out of time, so the estimate decides, if the bounds at least rule out the opposite.
    if last_look and ratio.estimate > 1 + limit and ratio.low > 1 + limit / 4:
        return "slower"
    if last_look and ratio.estimate <= 1 + limit and ratio.high < 1 + 2 * limit:
        return "within"
    return "unclear"


def _one_round(
    sample: Sampler[Key], subject: Key, rivals: Sequence[Key], limit: float, risk: float, must_clear: bool
) -> dict[Key, Comparison]:
    """Double the samples until each comparison is clear."""
    series: dict[Key, list[int]] = {key: [] for key in (subject, *rivals)}
    results: dict[Key, Comparison] = {}
    open_rivals, end = list(rivals), time.monotonic() + _PATIENCE_S
    while open_rivals:
        for key, times in sample([subject, *open_rivals], max(_FIRST_ROUNDS, len(series[subject]))).items():
            series[key] += times
        rounds = len(series[subject])
        last_look = rounds >= _MOST_ROUNDS or (rounds >= _LEAST_ROUNDS_TO_GIVE_UP and time.monotonic() > end)
        for rival in open_rivals:
            ratio = paired_ratio(series[subject], series[rival], risk)
            results[rival] = Comparison(_standing(ratio, limit, must_clear, last_look), ratio)
        open_rivals = [rival for rival in open_rivals if results[rival].standing == "unclear" and not last_look]
    return results


def compare(
    sample: Sampler[Key], subject: Key, rivals: Sequence[Key], limit: float, risk: float, must_clear: bool
) -> dict[Key, Comparison]:
    """How `subject` stands against each rival. It is "slower" only if a second round on new samples agrees.

    With `must_clear`, a subject that cannot be shown to be within the limit is "unclear".
    """
    results = _one_round(sample, subject, rivals, limit, risk, must_clear)
    suspects = [rival for rival, result in results.items() if result.standing == "slower"]
    return results | _one_round(sample, subject, suspects, limit, risk, must_clear)
