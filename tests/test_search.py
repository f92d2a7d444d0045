"""The search against scripted devices, which can show what no real one does on demand."""

import random
from math import inf, log2, prod

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lwstune.search.modes import MODES, effort, mode_for
from lwstune.search.search import Problem, search
from lwstune.search.statistics import paired_ratio
from lwstune.search.stopping import DoubleUntilClear
from lwstune.workload import fitting, sizes
from lwstune.workload.config import Config
from lwstune.workload.results import Failure

GLOBAL = (64, 48, 4)
LIMITS = sizes.Limits(256, (256, 256, 64), 8, multiple=32)
POOL = sizes.candidates(GLOBAL, True, LIMITS)
BEST = (16, 8, 1)


def bowl(size):
    """50 us at BEST, more with the distance from it, and 100 us for the default."""
    return 1e5 if size is None else 5e4 * (1 + 0.25 * sum(abs(log2(a / b)) for a, b in zip(size, BEST, strict=True)))


class Device:
    def __init__(self, ns, noise=0.02, seed=0, compile_s=0.0, wrong=()):
        self.ns, self.noise, self.compile_s, self.wrong = ns, noise, compile_s, wrong
        self.random = random.Random(seed)
        self.now, self.launches, self.seen, self.verified = 0.0, 0, set(), set()

    def time(self, configs, seconds):
        samples, end = [], self.now + seconds
        for size, *_ in configs:
            if self.now >= end:
                break
            samples.append(round(self.ns(size) * self.random.lognormvariate(0, self.noise)))
            self.now += samples[-1] / 1e9 + 1e-5 + self.compile_s * (size not in self.seen)
            self.launches += 1
            self.seen.add(size)
        return samples

    def verify(self, config):
        self.verified.add(config.local_size)
        return Failure("wrong_output", "scripted") if config.local_size in self.wrong else None

    def search(self, mode="normal", budget=inf, **problem):
        rule = fitting.rule(GLOBAL, LIMITS, None)
        lists = {name: [Config(size) for size in listed] for name, listed in problem.items()}
        task = Problem([Config(size) for size in POOL], lambda config: rule(config.local_size), **lists)
        return search(task, self, mode_for(mode, GLOBAL), budget, lambda: self.now)


@pytest.mark.parametrize("mode", ["normal", "exhaustive"])
def test_finds_the_best_and_reports_only_final_samples(mode):
    result = Device(bowl).search(mode)
    assert result.config.local_size == BEST
    assert result.default_time_ns / result.time_ns == pytest.approx(2, rel=0.04)
    final = next(candidate.final_samples for candidate in result.candidates if candidate.local_size == BEST)
    assert min(final) <= result.time_ns <= max(final)


@pytest.mark.parametrize("stored", [(), ((8, 8, 1),)])
@pytest.mark.parametrize("noise", [0.02, 0.3])
def test_equal_sizes_claim_nothing_in_ten_runs(stored, noise):
    for seed in range(10):
        result = Device(lambda size: 5e4, noise, seed).search(stored=stored)
        assert (result.config.local_size, result.time_ns) == (None, result.default_time_ns)


def test_a_tie_keeps_the_stored_size():
    for seed in range(10):
        assert Device(lambda size: 5e4 if size else 1e5, 0.05, seed).search(stored=[(2, 2, 2)]).config.local_size == (
            2,
            2,
            2,
        )


@pytest.mark.parametrize("lucky_samples", [1, 4])
def test_a_lucky_slow_size_loses(lucky_samples):
    lucky, draws = (32, 4, 1), iter([1e3] * lucky_samples)
    device = Device(lambda size: next(draws, 2e5) if size == lucky else bowl(size))
    assert device.search(seeds=[lucky]).config.local_size == BEST


def test_one_disturbed_launch_does_not_waste_a_compile():
    odd, draws = (2, 2, 2), iter([1e6])
    device = Device(lambda size: next(draws, 2e4) if size == odd else bowl(size), compile_s=0.2)
    assert device.search(seeds=[odd]).config.local_size == odd


@pytest.mark.parametrize("factor", [0.5, 2])
@pytest.mark.parametrize("after", [5, 40, 120, 250, 400])
def test_the_true_best_wins_when_the_device_changes_speed(factor, after):
    device = Device(lambda size: bowl(size) * (factor if device.launches > after else 1))
    assert device.search().config.local_size == BEST


@pytest.mark.parametrize("mode", ["normal", "exhaustive"])
def test_the_budget_holds_among_sizes_a_hundred_times_slower(mode):
    device = Device(lambda size: 4e6 if size is None else 2e6 if size == BEST else 2e8)
    result = device.search(mode, budget=2, seeds=[BEST])
    assert device.now <= 2
    assert result.cut_short
    assert result.config.local_size == BEST


def test_a_wrong_size_is_rejected_however_fast():
    wrong = {size for size in POOL if size[0] > 4}
    result = Device(lambda size: 1e3 if size in wrong else bowl(size), wrong=wrong).search()
    assert result.config.local_size not in wrong
    assert any(candidate.status == "wrong_output" for candidate in result.candidates)


@pytest.mark.parametrize(("seconds_a_look", "rounds"), [(0, [4, 4, 8, 14]), (0.4, [4, 4, 8]), (5, [4, 4])])
def test_samples_double_until_the_rounds_or_the_time_run_out(seconds_a_look, rounds):
    taken = []
    for count in DoubleUntilClear(4, 8, 30, 1.0).looks(lambda: seconds_a_look * len(taken)):
        taken.append(count)
    assert taken == rounds


def test_it_tries_many_cheap_sizes_and_few_dear_ones():
    cheap, dear = Device(lambda size: bowl(size) / 10), Device(bowl, compile_s=0.2)
    cheap.search()
    assert bowl(dear.search().config.local_size) <= 1.26 * bowl(BEST)
    assert len(cheap.seen) > 100 > MODES["normal"].least_sizes + 1 >= len(dear.seen)


def test_it_looks_longer_where_few_sizes_are_near_the_best():
    flat, peaked = Device(lambda size: 2e5, noise=0.002), Device(lambda size: 4 * bowl(size), noise=0.002)
    flat.search()
    assert peaked.search().config.local_size == BEST
    assert len(peaked.seen) > 2 * len(flat.seen)


def test_on_a_cpu_it_finds_narrow_groups_for_a_kernel_that_walks_down_columns():
    extents, limits = (1280, 720), sizes.Limits(4096, (4096,) * 3, 2, is_cpu=True)
    order = fitting.search_order(extents, limits)
    problem = Problem(list(map(Config, sizes.candidates(extents, True, limits))), lambda c: order(c.local_size))
    device = Device(lambda size: 3e5 if size and size[0] <= 16 and size[1] >= 32 else 5e5, compile_s=0.2)
    assert device.ns(search(problem, device, MODES["normal"], inf, lambda: device.now).config.local_size) == 3e5


def test_compiled_sizes_come_on_top_of_those_it_pays_for():
    device = Device(bowl, compile_s=0.2)
    ready = [size for size in POOL if prod(size) == 128]
    device.seen.update(ready)
    tried = {candidate.local_size for candidate in device.search(compiled=ready).candidates}
    assert len(tried) > MODES["normal"].least_sizes + 1 >= len(tried - set(ready))


@pytest.mark.parametrize(("extents", "acl_count"), [((64, 48, 4), 11), ((64, 48, 1), 5), ((7, 13, 2), 7)])
def test_rapid_tries_no_more_than_acl(extents, acl_count):
    assert mode_for("rapid", extents).most_sizes <= acl_count
    assert len(Device(bowl).search("rapid").candidates) - 1 <= 8


def test_a_search_cut_short_ranks_by_what_it_did():
    ladder = [
        ("exhaustive", 3, True),
        ("rapid", 8, False),
        ("exhaustive", 20, True),
        ("normal", 14, False),
        ("exhaustive", 900, True),
    ]
    efforts = [effort(*step) for step in [*ladder, ("exhaustive", 900, False)]]
    assert efforts == sorted(set(efforts))


def test_ratio_bounds_hold_the_truth_as_often_as_promised():
    noise = random.Random(0).lognormvariate
    bounds = [
        paired_ratio([1.2 * noise(0, 1) for _ in range(30)], [noise(0, 1) for _ in range(30)], 0.05)
        for _ in range(1000)
    ]
    assert 20 < sum(ratio.low > 1.2 for ratio in bounds) < 70


@given(
    st.lists(st.integers(1, 3000), min_size=1, max_size=3),
    st.booleans(),
    st.sampled_from([1, 64, 288, 4096]),
    st.booleans(),
)
def test_candidates_and_fitted_sizes_are_legal(extents, guarded, most, is_cpu):
    extents, limits = tuple(extents), sizes.Limits(most, (1024, 1024, 64), 4, is_cpu)
    pool = sizes.candidates(extents, guarded, limits)
    assert fitting.best_fit(pool, [fitting.rule(extents, limits, fitting.Group(8))]) in pool
    for size in pool:
        assert prod(size) <= most and size[2:] <= (64,)
        assert guarded or all(extent % local == 0 for extent, local in zip(extents, size, strict=True))
        assert sizes.why_illegal(size, extents, guarded, limits) is None


def test_a_prime_without_a_guard_has_only_its_divisors():
    assert sizes.candidates((757,), False, sizes.Limits(1024, (1024,))) == [(1,), (757,)]
