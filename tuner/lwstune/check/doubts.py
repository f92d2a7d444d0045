"""Telling a stored size that went bad from one that lost for a moment.

On shared CPU cores, two sizes trade places by 30% in spells of up to seconds. Samples from one spell agree with each
other however many there are, so a stored size that lost is looked at again and again, with pauses between.

Another process on the cores moves the sizes against each other by up to 20% for as long as it runs, which no pause
outwaits and no retuning cures. A look taken under such load counts only past twice the limit.
"""

from statistics import median

from lwstune.check.sampling import TrialSampler
from lwstune.device.wire import Fact
from lwstune.measure.protocol import Trial
from lwstune.measure.runner import WorkloadRunner
from lwstune.measure.session import DeviceSession
from lwstune.search.statistics import paired_ratio
from lwstune.workload.problem import Workload
from lwstune.workload.results import Tuning

LOOKS = 12
PAUSE_S = 0.5  # at least, from the start of one look to the next
_EXCUSED = 2  # looks that a rival may fail to win
_LOOK_NS = 100_000_000  # of launches at the stored size, within these rounds:
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 48
_FREE_SHARE = 0.8  # of a core, that a spinning thread gets unless it has to take turns


def cores_busy(session: DeviceSession) -> bool:
    """Whether other work leaves the agent no core to itself."""
    percent = session.fact(Fact.FREE_CORE)[:9]
    return percent.isdecimal() and int(percent) < 100 * _FREE_SHARE


class Doubt:
    """A stored size that `rivals` have just beaten by more than `limit`."""

    def __init__(self, workload: Workload, stored: Tuning, rivals: list[Trial], time_ns: float, limit: float) -> None:
        self._workload, self._stored, self._limit = workload, stored, limit
        self._rounds = max(_FEWEST_ROUNDS, min(_MOST_ROUNDS, int(_LOOK_NS / time_ns)))
        self._ratios: dict[Trial, list[float]] = {rival: [] for rival in rivals}
        self._missed = dict.fromkeys(rivals, 0)
        self._under_load = False

    @property
    def standing(self) -> list[Trial]:
        """The rivals that have kept winning."""
        return [rival for rival, missed in self._missed.items() if missed <= _EXCUSED]

    def look(self, session: DeviceSession, timeout: float, busy: bool) -> None:
        subject, rivals = Trial("subject", self._stored.config), self.standing
        self._under_load |= busy
        runner = WorkloadRunner(session, self._workload, timeout, self._stored.cache == "cold")
        times = TrialSampler(runner).sample([subject, *rivals], self._rounds)
        for rival in rivals:
            ratio = paired_ratio(times[subject], times[rival], 0.5).estimate
            self._ratios[rival].append(ratio)
            self._missed[rival] += ratio <= 1 + self._limit * (2 if busy else 1)

    def outcome(self) -> tuple[float, str]:
        """The stored size's time over its strongest rival's, and a note on it."""
        rival = max(self.standing or self._ratios, key=lambda rival: median(self._ratios[rival]))
        ratio = median(self._ratios[rival])
        ours, theirs = self._stored.config, rival.config
        if not self.standing and self._under_load and ratio > 1 + self._limit:
            return ratio, f"{theirs} beat the stored size {ours}, but by too little to count while the cores are busy"
        if not self.standing:
            return ratio, f"{theirs} beat the stored size {ours} for a moment, but did not keep it up"
        return ratio, (
            f"the stored size {ours} takes {ratio:.2f}x the time of {theirs}; "
            f"run `lwstune tune --force --mode {self._stored.mode}`"
        )
