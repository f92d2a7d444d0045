"""Connecting the search among builds to a device: its build pool, and the child that launches them."""

from collections.abc import Callable, Sequence

from lwstune.measure.build_pool import BuildPool
from lwstune.measure.devices import DeviceInfo
from lwstune.measure.runner import WorkloadRunner
from lwstune.measure.session import DeviceSession
from lwstune.search.exploration import Exploration, Setup
from lwstune.search.modes import MODES
from lwstune.tuning.jobs import Job
from lwstune.tuning.parameter_builds import ParameterBuilds, legal_configs
from lwstune.workload import sizes
from lwstune.workload.config import Config
from lwstune.workload.problem import Workload
from lwstune.workload.results import Candidate, Failure

Keep = Callable[[Sequence[Candidate]], None]


def stored_in_space(job: Job, limits: sizes.Limits) -> list[Config]:
    return [config for config in job.stored if not job.workload.why_illegal(config, limits._replace(required=None))]


def configs_of(workload: Workload, runner: WorkloadRunner, build: Config) -> list[Config]:
    limits = runner.limits_of(build)
    return [] if isinstance(limits, Failure) else legal_configs(workload, build, limits)


def warm_builders(session: DeviceSession, device: DeviceInfo, workload: Workload, timeout: float) -> BuildPool | None:
    """For a workload with parameters. A GPU's driver takes a second to start them, which other set-up can overlap."""
    if not (workload.space and workload.space.parameters):
        return None
    session.probe()  # a device that takes only one process must get the one that launches
    pool = BuildPool(session, device, workload, timeout)
    pool.warm_up()
    return pool


class Explorer:
    """Makes the Exploration of a job's builds. One that starts over keeps the binaries, and none of the samples."""

    def __init__(
        self, session: DeviceSession, device: DeviceInfo, job: Job, keep: Keep, warm: BuildPool | None = None
    ) -> None:
        self._session, self._device, self._job, self._keep, self._warm = session, device, job, keep, warm
        self._pool: BuildPool | None = None
        self.runner: WorkloadRunner | None = None

    def start(self) -> Exploration | None:
        """None if every config runs on the default's build."""
        self.close()
        job, workload = self._job, self._job.workload
        if not (workload.space and workload.space.parameters):
            return None
        self._pool = self._warm or BuildPool(self._session, self._device, workload, job.options.build_timeout)
        self._warm = None
        builds = ParameterBuilds(workload, workload.space, self._device, self._load)
        default = Config(None, workload.default_parameters)
        stored = stored_in_space(job, sizes.device_limits(self._device))
        exploration = Exploration(
            Setup(builds, self._pool, default, stored, job.resumed, self._keep), MODES[job.options.mode]
        )
        exploration.start_early()
        return exploration

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _load(self, build: Config) -> sizes.Limits | Failure:
        assert self.runner is not None
        return self.runner.limits_of(build)
