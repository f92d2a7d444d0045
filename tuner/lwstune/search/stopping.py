"""The stopping rule of the search's final and of the gate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class DoubleUntilClear:
    """Double the samples until the comparison is clear, or until it has had its share of rounds or time.

    Doubling keeps the looks few, and each look is one more chance to take noise for a difference.
    """

    first_rounds: int
    least_rounds: int  # taken before the time counts
    most_rounds: int
    patience_s: float

    def looks(self, clock: Callable[[], float]) -> Iterator[int]:
        """The rounds to add before each look. The caller leaves the loop once its answer is clear."""
        end, taken = clock() + self.patience_s, 0
        while taken < self.most_rounds and (taken < self.least_rounds or clock() <= end):
            more = min(max(self.first_rounds, taken), self.most_rounds - taken)
            yield more
            taken += more
