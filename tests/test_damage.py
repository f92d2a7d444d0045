"""A size that damages the agent's memory costs only itself."""

import pytest

from lwstune.measure.loaded import LoadedWorkload
from lwstune.measure.session import ChildLost, DeviceSession
from lwstune.tuning import measuring
from lwstune.tuning.jobs import Job, Options
from support import write_suite

SOURCE = "kernel void k(global float *x) { x[get_global_id(0)] = get_global_id(0); DAMAGE }"
ENTRY = 'global_size = [4]\nlocal_size = [2]\nargs = [{ dtype = "f32", shape = [4], fill = 0 }]'


def measure(session, folder, damage=""):
    (workload,) = write_suite(folder, SOURCE.replace("DAMAGE", damage), ENTRY)
    return measuring.measure(session, session.device, Job(workload, Options()))


def failures(result):
    return {candidate.local_size: candidate.status for candidate in result.candidates if candidate.status != "ok"}


@pytest.mark.parametrize("index", [-300, 9000])
def test_on_a_cpu_a_write_that_misses_the_canary_is_caught_at_once(session, tmp_path, index):
    if session.device.type_name != "CPU":
        index = 1 << 44  # a GPU has no fences, and faults only far from any buffer
    result = measure(session, tmp_path, f"if (get_local_size(0) == 1) x[{index}L] = 1;")
    assert failures(result) == {(1,): "crashed"} and len(result.candidates) == 4


class DiesLater(DeviceSession):
    """Once size 1 has run, the agent survives one more request. Until then every time that it reports is 100 ns."""

    left = None

    def __init__(self, monkeypatch):
        super().__init__()
        time, verify = LoadedWorkload.time, LoadedWorkload.verify

        def timed(loaded, trials, *limits):
            samples = time(loaded, trials, *limits)
            return [100] * len(samples) if self.is_damaged_by(trials) else samples

        def verified(loaded, trial, *how):
            self.is_damaged_by([trial])
            return verify(loaded, trial, *how)

        monkeypatch.setattr(LoadedWorkload, "time", timed)
        monkeypatch.setattr(LoadedWorkload, "verify", verified)

    def is_damaged_by(self, trials):
        if self.left is None and any(trial.config.local_size == (1,) for trial in trials):
            self.left = 1
        return self.left is not None

    def close(self):
        self.left = None
        super().close()

    def do(self, *work):
        if self.left == 0:
            self.close()
            raise ChildLost("crashed", "the process died (Aborted)")
        self.left = self.left and self.left - 1
        return super().do(*work)


def test_an_agent_that_dies_later_costs_one_size_and_all_that_it_measured(session, tmp_path, monkeypatch):
    with DiesLater(monkeypatch) as dying:
        dying.use(session.device)
        result = measure(dying, tmp_path)
        assert failures(result) == {(1,): "crashed"} and len(result.candidates) == 4 and result.size_sensitive
        assert all(ns > 100 for candidate in result.candidates for ns in candidate.samples + candidate.final_samples)
        dying.left = 2  # so that it dies while the next workload is set up
        (workload,) = write_suite(tmp_path, SOURCE.replace("DAMAGE", "/* the next */"), ENTRY)
        assert measuring.measure(dying, session.device, Job(workload, Options(budget=1e-6))).kept_default
