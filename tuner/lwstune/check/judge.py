"""Deciding from alternating samples whether one launch is slower than another. Needs no device."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from lwstune.search.rounds import Key
from lwstune.search.statistics import Ratio, paired_ratio
from lwstune.search.stopping import DoubleUntilClear

# Times the given launches once a round, in shuffled order, for the given number of rounds.
Sampler = Callable[[Sequence[Key], int], Mapping[Key, Sequence[int]]]
Standing = Literal["slower", "faster", "within", "unclear"]

_RULE = DoubleUntilClear(first_rounds=16, least_rounds=64, most_rounds=1024, patience_s=2.0)


class Comparison(NamedTuple):
    standing: Standing
    ratio: Ratio


def _standing(ratio: Ratio, limit: float) -> Standing:
    if ratio.low > 1 + limit:
        return "slower"
    if ratio.high < 1 / (1 + limit):
        return "faster"
    if ratio.high <= 1 + limit:
        return "within"
    return "unclear"


def _standing_out_of_time(ratio: Ratio, limit: float) -> Standing:
    """The estimate decides, if the bounds at least rule out the opposite."""
    if ratio.estimate > 1 + limit and ratio.low > 1 + limit / 4:
        return "slower"
    if ratio.estimate <= 1 + limit and ratio.high < 1 + 2 * limit:
        return "within"
    return "unclear"


def _one_round(
    sample: Sampler[Key], subject: Key, rivals: Sequence[Key], limit: float, risk: float
) -> dict[Key, Comparison]:
    series: dict[Key, list[int]] = {key: [] for key in (subject, *rivals)}
    results: dict[Key, Comparison] = {}
    unclear = list(rivals)
    for rounds in _RULE.looks(time.monotonic):
        if not unclear:
            break
        for key, times in sample([subject, *unclear], rounds).items():
            series[key] += times
        for rival in unclear:
            ratio = paired_ratio(series[subject], series[rival], risk)
            results[rival] = Comparison(_standing(ratio, limit), ratio)
        unclear = [rival for rival in unclear if results[rival].standing == "unclear"]
    for rival in unclear:
        ratio = results[rival].ratio
        results[rival] = Comparison(_standing_out_of_time(ratio, limit), ratio)
    return results


def compare(
    sample: Sampler[Key], subject: Key, rivals: Sequence[Key], limit: float, risk: float
) -> dict[Key, Comparison]:
    """How `subject` stands against each rival. It is "slower" only if a second round on new samples agrees.

    A subject that cannot be shown to be within the limit is "unclear".
    """
    results = _one_round(sample, subject, rivals, limit, risk)
    suspects = [rival for rival, result in results.items() if result.standing == "slower"]
    return results | _one_round(sample, subject, suspects, limit, risk)
