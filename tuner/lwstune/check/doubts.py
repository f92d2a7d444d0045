"""Telling a stored size that went bad from one that lost for a moment.

On shared CPU cores, two sizes trade places by 30% in spells of up to seconds. Samples from one spell agree with each
other however many there are, so a stored size that may have lost is looked at again and again, with pauses between.

Another process on the cores moves the sizes against each other by up to 20% for as long as it runs, which no pause
outwaits and no retuning cures. A look taken under such load counts against it only past twice the limit.
"""

from statistics import median

from lwstune.check.findings import Verdict
from lwstune.check.sampling import TrialSampler
from lwstune.device.wire import Fact
from lwstune.measure.protocol import Trial
from lwstune.measure.runner import WorkloadRunner
from lwstune.measure.session import DeviceSession
from lwstune.search.statistics import paired_ratio
from lwstune.workload.problem import Workload
from lwstune.workload.results import Tuning

LOOKS = 12  # that it takes to condemn a size
MOST_LOOKS = 2 * LOOKS
PAUSE_S = 0.5  # at least, from the start of one look to the next
_RISK_OF_ALARM = 0.02  # which makes it 10 of 12 looks, or 18 of 24
_RISK_OF_PASS = 0.13  # 3 of 3, 5 of 6, 7 of 9 and so on
_LOOK_NS = 100_000_000  # of launches at the stored size, within these rounds:
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 48
_FREE_SHARE = 0.8  # of a core, that a spinning thread gets unless it has to take turns


def cores_busy(session: DeviceSession) -> bool:
    """Whether other work leaves the agent no core to itself."""
    percent = session.fact(Fact.FREE_CORE)[:9]
    return percent.isdecimal() and int(percent) < 100 * _FREE_SHARE


class Doubt:
    """A stored size that `rivals` may beat by more than `limit`."""

    def __init__(self, workload: Workload, stored: Tuning, rivals: list[Trial], time_ns: float, limit: float) -> None:
        self._workload, self._stored, self._limit = workload, stored, limit
        self._rounds = max(_FEWEST_ROUNDS, min(_MOST_ROUNDS, int(_LOOK_NS / time_ns)))
        self._ratios: dict[Trial, list[float]] = {rival: [] for rival in rivals}
        self._open = rivals
        self._bars: list[float] = []  # the ratio that a rival had to pass, at each look

    def look(self, session: DeviceSession, timeout: float, busy: bool) -> tuple[Verdict, float, str] | None:
        """Once it is settled: the verdict, the stored size's time over its strongest rival's, and a note."""
        subject = Trial("subject", self._stored.config)
        runner = WorkloadRunner(session, self._workload, timeout, self._stored.cache == "cold")
        times = TrialSampler(runner).sample([subject, *self._open], self._rounds)
        self._bars.append(1 + self._limit * (2 if busy else 1))
        for rival in self._open:
            self._ratios[rival].append(paired_ratio(times[subject], times[rival], 0.5).estimate)
        self._open = [rival for rival in self._open if not self._is_dismissed(self._ratios[rival])]
        looks = len(self._bars)
        if self._open and looks % LOOKS:
            return None

        winners = [
            rival for rival in self._open if paired_ratio(self._ratios[rival], self._bars, _RISK_OF_ALARM).low > 1
        ]
        rival = max(winners or self._open or self._ratios, key=lambda rival: median(self._ratios[rival]))
        ratio, ours, theirs = median(self._ratios[rival]), self._stored.config, rival.config
        takes, cure = (
            f"the stored size {ours} takes {ratio:.2f}x the time of {theirs}",
            f"`lwstune tune --force --mode {self._stored.mode}`",
        )
        if winners:
            return "retune", ratio, f"{takes}; run {cure}"
        if not self._open:
            lost = max(self._ratios[rival]) > 1 + self._limit
            return "ok", ratio, f"{theirs} beat the stored size {ours} for a moment, but did not keep it up" * lost
        if looks < MOST_LOOKS:
            return None
        why = "while the cores are busy" if max(self._bars) > 1 + self._limit else "in this noise"
        return "inconclusive", ratio, f"{takes}, which {looks} looks could not settle {why}; check again, or run {cure}"

    def _is_dismissed(self, ratios: list[float]) -> bool:
        """Surely within the limit or, after many looks, likely within it and surely within twice as much."""
        bounds = paired_ratio(ratios, [1.0] * len(ratios), _RISK_OF_PASS)
        likely = len(ratios) >= LOOKS and bounds.estimate <= 1 + self._limit and bounds.high <= 1 + 2 * self._limit
        return likely or bounds.high <= 1 + self._limit
