"""The timing loop of the search and the gate: shuffled rounds, so that a change of speed hits all launches alike."""

import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from lwstune.workload.results import Failure

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Rounds(Generic[Key]):
    """Times in ns. The nth of each series were taken in the same round, and so can be paired."""

    series: dict[Key, list[int]]
    failures: dict[Key, Failure]
    whole: bool  # false if the time ran out within the first round


def time_in_rounds(
    time_each: Callable[[list[Key]], Sequence[int | Failure]], keys: Sequence[Key], count: int, shuffler: random.Random
) -> Rounds[Key]:
    """Time each key once a round. `time_each` may stop early; an unfinished round is dropped, if not the first."""
    order = [key for _ in range(count) for key in shuffler.sample(keys, len(keys))]
    samples = time_each(order) if order else []
    whole = len(samples) >= len(keys)
    in_whole_rounds = len(samples) // len(keys) * len(keys) if keys and whole else len(samples)
    series: dict[Key, list[int]] = {}
    failures: dict[Key, Failure] = {}
    for position, (key, sample) in enumerate(zip(order, samples, strict=False)):
        if isinstance(sample, Failure):
            failures[key] = sample
        elif position < in_whole_rounds:
            series.setdefault(key, []).append(sample)
    return Rounds(series, failures, whole)
