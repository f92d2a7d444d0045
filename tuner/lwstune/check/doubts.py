"""Telling a stored size that went bad from one that lost for a moment.

On shared CPU cores, two sizes trade places by 30% in spells of up to seconds. Samples from one spell agree with each
other however many there are, so a stored size that lost is looked at again and again, with pauses between.
"""

from statistics import median

from lwstune import sizes
from lwstune.check.sampling import Rounds
from lwstune.measure.bench import Bench
from lwstune.measure.protocol import TODAY, Trial
from lwstune.measure.session import Session
from lwstune.results import Tuning
from lwstune.workload import Workload

LOOKS = 12
PAUSE_S = 0.5  # at least, from the start of one look to the next
_EXCUSED = 2  # looks that a rival may fail to win
_LOOK_NS = 100_000_000  # of launches at the stored size, within these rounds:
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 48


class Doubt:
    """A stored size that `rivals` have just beaten by more than `limit`."""

    def __init__(self, workload: Workload, stored: Tuning, rivals: list[Trial], time_ns: float, limit: float) -> None:
        self._workload, self._stored, self._limit = workload, stored, limit
        self._rounds = max(_FEWEST_ROUNDS, min(_MOST_ROUNDS, int(_LOOK_NS / time_ns)))
        self._ratios: dict[Trial, list[float]] = {rival: [] for rival in rivals}

    @property
    def standing(self) -> list[Trial]:
        """The rivals that have kept winning."""
        return [
            rival
            for rival, ratios in self._ratios.items()
            if sum(ratio <= 1 + self._limit for ratio in ratios) <= _EXCUSED
        ]

    def look(self, session: Session, timeout: float) -> None:
        subject, rivals = Trial(TODAY, self._stored.local_size), self.standing
        bench = Bench(session, self._workload, timeout, self._stored.cache == "cold")
        times = Rounds(bench).sample([subject, *rivals], self._rounds)
        for rival in rivals:
            self._ratios[rival].append(median(a / b for a, b in zip(times[subject], times[rival], strict=True)))

    def outcome(self) -> tuple[float, str]:
        """The stored size's time over its strongest rival's, and a note on it."""
        rival = max(self.standing or self._ratios, key=lambda rival: median(self._ratios[rival]))
        ratio = median(self._ratios[rival])
        ours, theirs = sizes.show(self._stored.local_size), sizes.show(rival.local_size)
        if not self.standing:
            return ratio, f"{theirs} beat the stored size {ours} for a moment, but did not keep it up"
        return ratio, (
            f"the stored size {ours} takes {ratio:.2f}x the time of {theirs}; "
            f"run `lwstune tune --force --mode {self._stored.mode}`"
        )
