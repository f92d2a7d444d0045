"""Choosing which builds to make. It comes before the search among local sizes, and hands that its best configs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Protocol

import numpy as np

from lwstune.search.build_model import BuildModel
from lwstune.search.ledger import Ledger
from lwstune.search.modes import Mode
from lwstune.workload.config import Config
from lwstune.workload.results import Built, Candidate, Failure

_POOL = 1200  # sampled builds that the model chooses among, beside the neighbours of the best
_LEADERS = 3  # whose neighbours those are, and which a resumed search builds again
_MOST_OBSERVED = 300  # builds that it learns from, beside the best: its cost grows with the square
_PROGRESS = 0.99  # of the best time, below which a new one counts as better
_CONTENDER = 1.3
_CLEAR_LOSER = 3.0
_LOSER_CHECKS_S, _LOSER_CHECKS_SHARE = 1.0, 0.05  # for checking builds that cannot win, of the time spent


class Builder(Protocol):
    disturbs_timing: bool

    @property
    def slots(self) -> int: ...

    @property
    def pending(self) -> list[Config]: ...

    def start(self, build: Config) -> None: ...

    def finished(self, seconds: float) -> list[Built]: ...

    def abandon(self) -> None: ...


class Builds(Protocol):
    """What can be built. A build is a Config with no local size."""

    def sample(self) -> Sequence[Config]:
        """In random order: all of them, or as many as a search could want."""

    def neighbours(self, build: Config) -> Iterable[Config]: ...

    def features(self, build: Config) -> Sequence[float]:
        """Numbers that are close for builds that are likely to run alike."""

    def configs(self, build: Config, fastest: Config) -> Sequence[Config]:
        """Those to time once it is built, at least one. `fastest` is the best of any build so far."""


@dataclass(frozen=True)
class Setup:
    builds: Builds
    builder: Builder
    default: Config  # the default's build, which exists
    first: Sequence[Config] = ()  # measured whatever the model thinks
    resumed: Sequence[Candidate] = ()  # what an earlier search measured
    keep: Callable[[Sequence[Candidate]], None] = lambda _: None  # told of each build's results as they come


class Exploration:
    def __init__(self, setup: Setup, mode: Mode) -> None:
        self._setup, self._mode, self._builder = setup, mode, setup.builder
        self.cut_short = False
        self._times: dict[Config, float] = {}
        self._earlier = {c.config: min(c.samples) for c in setup.resumed if c.status == "ok" and c.samples}
        self._failed = {c.config: Failure(c.status, c.reason) for c in setup.resumed if c.status != "ok"}
        self._seconds: dict[Config, float] = {}
        self._done = dict.fromkeys(candidate.config.build for candidate in setup.resumed)
        leaders = sorted(self._earlier, key=self._earlier.__getitem__)[:_LEADERS]
        self._wanted = list(dict.fromkeys([*setup.first, *leaders]))
        self._queue = [build for build in dict.fromkeys(c.build for c in self._wanted) if build != setup.default]
        self._features: dict[Config, Sequence[float]] = {}
        self._neighbours: dict[Config, list[Config]] = {}
        self._progress_at = 0  # how many builds were done when the best time last fell
        self._checking_losers_s = 0.0

    def start_early(self) -> None:
        """Let the builders start while the workload is still being set up."""
        if not self._builder.disturbs_timing:
            self._fill_slots()

    def run(self, ledger: Ledger, default: Config, until: float) -> dict[Config, float]:
        """The times of the configs that this run measured. The default has its first sample already."""
        began = ledger.clock()
        self._times[default] = ledger.samples[default][0]
        for config, failure in self._failed.items():
            if config != default and config not in self._wanted:
                ledger.reject(config, failure)
        ended = [Built(default.build, None)]
        while True:
            if not self._builder.disturbs_timing:
                self._fill_slots(ended)
            for built in ended:
                self._measure(built, ledger, until, began)
            if self.cut_short or not self._fill_slots():
                break
            ended = self._builder.finished(until - ledger.clock())
            while self._builder.disturbs_timing and self._builder.pending and ledger.clock() < until:
                ended += self._builder.finished(until - ledger.clock())
            if ledger.clock() >= until:
                self.cut_short = True
                break
        self._builder.abandon()
        for candidate in self._setup.resumed:
            ledger.samples.setdefault(candidate.config, list(candidate.samples))
        return self._times

    def _measure(self, built: Built, ledger: Ledger, until: float, began: float) -> None:
        fastest = min(self._times, key=self._times.__getitem__)
        best = min([self._times[fastest], *self._earlier.values()])
        if ledger.clock() >= until:
            self.cut_short = True
            return
        configs = [config for config in self._wanted if config.build == built.build]
        if built.failure:
            configs = configs[:1] or [built.build]
            ledger.reject(configs[0], built.failure)
        else:
            configs = list(dict.fromkeys([*configs, *self._setup.builds.configs(built.build, fastest)]))
            configs = [config for config in configs if config not in ledger.failures]
            self._time(configs, ledger, until, best)
            self._check(configs, ledger, best, ledger.clock() - began)
        self._done[built.build] = None
        if built.seconds is not None:
            self._seconds[built.build] = built.seconds
        if min(self._times.values()) < _PROGRESS * best:
            self._progress_at = len(self._done)
        if not self.cut_short:
            self._setup.keep([ledger.candidate(config) for config in configs if config in ledger.samples])

    def _time(self, configs: Sequence[Config], ledger: Ledger, until: float, best: float) -> None:
        """The least of a few samples: a first launch may be slow, and a busy host only ever adds time."""
        first = ledger.rounds(configs, 1, until)
        self.cut_short = any(config not in ledger.samples for config in configs)
        bar = _CLEAR_LOSER if self._builder.disturbs_timing else _CONTENDER
        # A short launch is cheap to repeat, and its first sample says little.
        ledger.rounds([config for config, times in first.items() if times[0] < max(bar * best, 1e6)], 2, until)
        self._times |= {config: min(ledger.samples[config]) for config in first if config not in ledger.failures}

    def _check(self, configs: Sequence[Config], ledger: Ledger, best: float, spent: float) -> None:
        """The build's fastest config must be right, or it would lead the model astray."""
        for config in sorted((config for config in configs if config in self._times), key=self._times.__getitem__):
            loser, start = self._times[config] > best, ledger.clock()
            if loser and self._checking_losers_s > _LOSER_CHECKS_S + _LOSER_CHECKS_SHARE * spent:
                return
            passes = ledger.passes(config)
            self._checking_losers_s += loser * (ledger.clock() - start)
            if passes or config not in ledger.failures:
                return
            del self._times[config]
            self._earlier.pop(config, None)

    def _fill_slots(self, unmeasured: Sequence[Built] = ()) -> bool:
        """Start the builds that are worth it. False once there is nothing left to wait for."""
        builder, mode = self._builder, self._mode
        while self._queue and len(builder.pending) < builder.slots:
            builder.start(self._queue.pop(0))
        under_way = [*builder.pending, *(built.build for built in unmeasured)]
        free = builder.slots - len(builder.pending)
        if free <= 0:
            return True
        builds, model = self._model(under_way, free)
        gains = dict(zip(builds, model.expected_gains(), strict=True))
        awaited = any(gains[build] > mode.least_gain for build in builder.pending)
        awaited |= any(config.build in builder.pending for config in self._wanted)
        for build in under_way:
            model.take(builds.index(build))
        count = len({*self._done, *under_way})
        enough = max(mode.least_builds, self._progress_at + mode.least_builds / 2)
        if len(builds) <= 1.5 * mode.least_builds:  # the few that would be saved are not worth the risk
            enough = len(builds)
        for started in range(free):
            if count + started >= mode.most_builds or not (proposal := model.propose()):
                break
            if proposal[1] < mode.least_gain and count + started >= enough:
                break
            builder.start(builds[proposal[0]])
            awaited = True
        return bool(builder.pending) and (awaited or len(self._done) < enough)

    def _model(self, under_way: Sequence[Config], free: int) -> tuple[list[Config], BuildModel]:
        times: dict[Config, float] = dict.fromkeys(self._done, inf)
        for config, ns in (self._earlier | self._times).items():
            times[config.build] = min(times.get(config.build, inf), ns)
        times.setdefault(self._setup.default, inf if self._times else 1.0)
        leaders = sorted(times, key=times.__getitem__)[:_LEADERS]
        for leader in set(leaders) - set(self._neighbours):
            self._neighbours[leader] = list(self._setup.builds.neighbours(leader))
        sampled = self._setup.builds.sample()[: _POOL + len(times)]
        near = [build for leader in leaders for build in self._neighbours[leader]]
        builds = list(dict.fromkeys([*times, *under_way, *near, *sampled]))
        self._features |= {build: self._setup.builds.features(build) for build in builds if build not in self._features}
        best = times[leaders[0]]
        speeds = {
            row: best / ns
            for row, ns in enumerate(times.values())
            if row >= len(times) - _MOST_OBSERVED or builds[row] in leaders
        }
        seconds = {row: self._seconds[build] for row, build in enumerate(times) if build in self._seconds}
        model = BuildModel(
            np.array([self._features[build] for build in builds]), speeds, seconds, len(under_way) + free
        )
        model.close(range(len(times)))
        return builds, model
