"""One workload, as the search sees it. It outlives the agents that its launches kill, and finds the one to blame."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from lwstune.device.wire import NO_TRIAL
from lwstune.errors import LwstuneError
from lwstune.measure.device_queue import DeviceQueue
from lwstune.measure.launch import default_config
from lwstune.measure.loaded import LoadedWorkload
from lwstune.measure.protocol import CodeComparison, Loaded, Sample, Setup, Trial
from lwstune.measure.session import ChildLost, DeviceSession
from lwstune.workload.config import Config
from lwstune.workload.problem import Workload
from lwstune.workload.results import Failure
from lwstune.workload.sizes import Limits

DEFAULT_TIMEOUT_S = 30.0

Result = TypeVar("Result")


class SamplesVoid(Exception):
    """What was measured until now cannot be trusted. The runner has dealt with the cause, and can start over."""


class ClockChanged(SamplesVoid):
    """Events turned out to lie. The wall clock has taken over."""


@dataclass
class _Past:
    """Of the present agent."""

    inherited: bool  # it has run other workloads
    has_run: set[Trial] = field(default_factory=set)
    builds: dict[Config, Limits | Failure] = field(default_factory=dict)


class WorkloadRunner:
    """At the deadline `time` returns what it has, `limits_of` a Failure, and the rest raise TimeoutError."""

    def __init__(
        self,
        session: DeviceSession,
        workload: Workload,
        timeout: float = DEFAULT_TIMEOUT_S,
        cold: bool = False,
        baseline: Workload | None = None,
    ) -> None:
        self.session, self._workload, self._timeout = session, workload, timeout
        self.analysis = session.analyse(workload)  # before the load, so that it overlaps a build in the background
        self._setup = Setup(workload, self.analysis, baseline, cold)
        self.wall_clock = False
        self.deadline = math.inf  # a launch still running at this time.monotonic() is abandoned
        self.died_unexplained = False  # once set, each new trial is first run in an agent of its own
        self.failures: dict[Trial, Failure] = {}
        self._cleared: set[Trial] = set()  # did no harm in an agent of their own
        self._sampled = False
        self._why_unverifiable: str | None = None  # None until the test data have been tried
        self._test_data_upset_it = False
        self.loaded = self._load()
        self.limits = self.loaded.limits
        self.default = Trial("subject", default_config(workload, self.limits["subject"]))

    def time(self, trials: Sequence[Trial], seconds: float = math.inf) -> list[Sample]:
        """A sample for each trial in order; fewer if the time runs out."""
        end = min(time.monotonic() + seconds, self.deadline)
        try:
            for trial in dict.fromkeys(trials) if self.died_unexplained else ():
                self._try_alone(trial)
            fresh = iter(self._time_survivors(trials, end))
        except TimeoutError:
            return []
        self._sampled = True
        samples = []
        for trial in trials:
            if (sample := self.failures.get(trial) or next(fresh, None)) is None:
                break
            samples.append(sample)
        return samples

    def verify(self, trial: Trial) -> Failure | None:
        """None if the trial's output is right."""
        if self.died_unexplained:
            self._try_alone(trial)
        if trial not in self.failures:
            try:
                return self._verify(trial)
            except ChildLost as lost:
                self._blame(lost, [trial])
        return self.failures[trial]

    def limits_of(self, build: Config) -> Limits | Failure:
        """Has the agent load or make this build."""
        try:
            return self._add_build(build)
        except TimeoutError:
            return Failure("timeout", "the budget ran out")
        except ChildLost as lost:
            if self._past.inherited or self._past.has_run - {self.default}:
                self._blame(lost, [])  # an earlier launch may have done the harm
            return _failure(lost)

    def why_illegal(self, config: Config) -> str | None:
        """What another build than the default's requires is left to its launch."""
        limits = self.limits["subject"]
        return self._workload.why_illegal(
            config, limits if config.build == self.default.config.build else limits._replace(required=None)
        )

    def why_unverifiable(self) -> str:
        """Why `verify` could pass a wrong size of this kernel. Empty if there is evidence that it would not."""
        if self._why_unverifiable is None:
            try:
                self._why_unverifiable = self._ask(LoadedWorkload.add_test_data)
            except ChildLost as lost:
                self._test_data_upset_it = True
                upset = f"on test data {lost}, even at today's size; check the kernel's bounds"
                self._why_unverifiable = "" if self.analysis.group_blind and not self._workload.beyond_proof else upset
        return self._why_unverifiable

    def compare_with_baseline(self) -> CodeComparison:
        assert self._setup.baseline is not None
        analysis = self.session.analyse(self._setup.baseline)
        try:
            return self._ask(lambda loaded: loaded.compare_with_baseline(analysis))
        except ChildLost as lost:
            raise LwstuneError(f"while comparing the outputs, {lost}") from None

    def build_variant(self, trial: Trial) -> Limits | Failure:
        try:
            return self._ask(lambda loaded: loaded.build(trial, b""))
        except ChildLost as lost:
            return Failure("refused", f"while it was built, {lost}")

    def _time_survivors(self, trials: Sequence[Trial], end: float) -> list[Sample]:
        """Samples of the trials that have not failed, once the agent gets through all of them."""
        one_by_one = False
        while live := [trial for trial in trials if trial not in self.failures]:
            try:
                self._add_builds(live)
                samples = self._ask(lambda loaded: loaded.time(live, end - time.monotonic(), one_by_one))  # noqa: B023
            except ChildLost as lost:
                self._past.has_run.update(live if lost.trial == NO_TRIAL else live[: lost.trial])
                # A GPU reports a fault at whichever launch is awaited next, so it is run again to find the one.
                if lost.cause == "crashed" and not (one_by_one or self.limits["subject"].is_cpu):
                    one_by_one = True
                else:
                    self._blame(lost, live)
            else:
                self._past.has_run.update(live)
                self._follow_clock()
                return samples
        return []

    def _verify(self, trial: Trial) -> Failure | None:
        self.why_unverifiable()
        self._add_builds([trial])
        failure = self._ask(lambda loaded: loaded.verify(trial, not self._test_data_upset_it))
        self._past.has_run.add(trial)
        if failure:
            self.failures[trial] = failure
        self._follow_clock()
        return failure

    def _add_builds(self, trials: Sequence[Trial]) -> None:
        """A new agent gets the binaries that there are, so that nothing is built twice."""
        if binaries := self.session.notes(self._workload).binaries:
            for build in {trial.config.build for trial in trials if trial.code == "subject"} & binaries.keys():
                self._add_build(build)

    def _add_build(self, build: Config) -> Limits | Failure:
        if self.session.loaded is not self._on_device or build not in self._past.builds:
            binary = self.session.notes(self._workload).binaries.get(build, b"")
            # This may load, and so start a new past.
            limits = self._ask(lambda loaded: loaded.build(Trial("subject", build), binary))
            self._past.builds[build] = limits
        return self._past.builds[build]

    def _blame(self, lost: ChildLost, trials: Sequence[Trial]) -> None:
        """Record which trial cost the agent. If none can be shown to have, nothing that it measured is kept."""
        running = trials[lost.trial] if lost.trial != NO_TRIAL else trials[0] if len(set(trials)) == 1 else None
        earlier = {trial for trial in self._past.has_run if trial not in (running, self.default)}
        if running is not None:
            # Only on a CPU can a launch damage the agent, so that it dies during another.
            at_once = lost.trial != NO_TRIAL and not self.limits["subject"].is_cpu
            if lost.cause == "timeout" or at_once or not (earlier or self._past.inherited):
                self.failures[running] = _failure(lost)
                return
            self._cleared.discard(running)
            self._try_alone(running)
            if running in self.failures:
                return
        if not self.died_unexplained:
            self.died_unexplained = True
            self.failures = {trial: failure for trial, failure in self.failures.items() if trial not in earlier}
        elif suspects := earlier - set(self.failures):  # each was harmless alone
            self.failures |= dict.fromkeys(suspects, Failure("crashed", f"after this size and others had run, {lost}"))
        else:
            raise LwstuneError(f"between launches, {lost}")
        raise SamplesVoid(f"{lost}, some time after the launch that caused it")

    def _try_alone(self, trial: Trial) -> None:
        """Run a trial in an agent of its own, and see that the agent can still work afterwards."""
        if trial in self.failures or trial in self._cleared or trial.code != "subject":
            return
        self.session.close()
        try:
            if self._verify(trial) is not None:
                return
            if aftermath := self._ask(lambda loaded: loaded.verify(self.default, False)):
                self.failures[trial] = Failure("wrong_output", f"in the launch after it, {aftermath.reason}")
                return
            # Loading frees and allocates, which a damaged heap does not survive.
            self.session.do(self._set_up, self._timeout, self.deadline)
            self._cleared.add(trial)
        except ChildLost as lost:
            self.failures[trial] = _failure(lost)
        finally:
            self.session.close()

    def _follow_clock(self) -> None:
        changed, self.wall_clock = self._on_device.wall_clock != self.wall_clock, self._on_device.wall_clock
        if changed and self._sampled:
            raise ClockChanged("the device's event times failed midway")

    def _ask(self, work: Callable[[LoadedWorkload], Result]) -> Result:
        if self.session.loaded is not self._on_device:  # it has lost its agent, whoever was asking
            self._load()
        return self.session.do(lambda _: work(self._on_device), self._timeout, self.deadline)

    def _set_up(self, device_queue: DeviceQueue) -> Loaded:
        self.session.make_way_for_a_workload()
        self._on_device = LoadedWorkload(device_queue, self._setup, self.wall_clock, self.session.verify)
        self.session.loaded = self._on_device
        return self._on_device.describe()

    def _load(self) -> Loaded:
        """Without this the workload cannot be measured at all, so a failure here is the workload's."""
        try:
            loaded = self.session.afresh(self._set_up, self._timeout, self.deadline)
        except ChildLost as lost:
            where = "while setting it up" if lost.trial == NO_TRIAL else "at today's size"
            what = f"the kernel {lost}" if lost.cause == "timeout" else lost
            raise LwstuneError(f"{where}, {what}") from None
        self._past = _Past(inherited=self.session.loads > 1)
        self._follow_clock()
        return loaded


def _failure(lost: ChildLost) -> Failure:
    return Failure("timeout" if lost.cause == "timeout" else "crashed", str(lost))
