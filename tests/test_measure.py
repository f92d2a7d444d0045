"""Users' kernels, well and badly behaved, on the real device."""

from dataclasses import replace

import numpy as np
import psutil
import pytest

from lwstune import InputError
from lwstune.measure.launcher import Launcher
from lwstune.measure.protocol import Trial
from lwstune.measure.runner import WorkloadRunner
from lwstune.measure.session import DeviceSession
from lwstune.tuning import measuring
from lwstune.tuning.jobs import Job, Options
from lwstune.workload.config import Config
from lwstune.workload.sizes import Limits
from records import chosen
from support import made_up, tune, write_suite

OUT = 'global_size = [64]\nlocal_size = [2]\nargs = [{ dtype = "f32", shape = [64], fill = 0 }]\n'
# Slow enough to time, so that a size which skips it is clearly the fastest.
WORK = "float v = 1; for (int n = 0; n < 20000; n++) v = v * 0.999f + 0.5f; x[get_global_id(0)] = v;"
NUMBER = "x[get_global_id(0)] = get_global_id(0);"


def kernel(body, parameters="global float *x"):
    return f"kernel void k({parameters}) {{ {body} }}"


def tune_one(session, store, tmp_path, source, entry=OUT, **options):
    (outcome,) = tune(session, store, write_suite(tmp_path, source, entry), **options)
    return outcome


def rejections(outcome):
    return {config.local_size: failure.status for config, failure in outcome.rejected}


def tried(store):
    return {candidate.local_size for stored in store.tunings(full=True) for candidate in stored.candidates}


@pytest.mark.parametrize("planted", [4, 8])
def test_a_planted_faster_size_wins(session, store, tmp_path, planted):
    """Every other size does twenty times the work, for the same result. No driver can choose a non-divisor."""
    source = kernel(
        f"float v = 1; for (int n = 0; n < (get_local_size(0) == {planted} ? 2000 : 40000); n++) v = v * 0.5f + 1;"
        "if (get_global_id(0) < 13) x[get_global_id(0)] = v + get_global_id(0);"
    )
    outcome = tune_one(session, store, tmp_path, source, OUT.replace("64", "13") + "guarded = true")
    assert (outcome.served.local_size, outcome.rejected) == ((planted,), ())
    assert outcome.served.speedup > 2 and not outcome.served.kept_default


def test_the_fastest_size_is_rejected_and_named_if_it_is_wrong(session, store, tmp_path):
    outcome = tune_one(session, store, tmp_path, kernel(f"if (get_local_size(0) == 8) return; {WORK}"))
    assert rejections(outcome) == {(8,): "wrong_output"}
    assert "element 0 of argument `x` is 0.0" in outcome.rejected[0][1].reason
    assert outcome.served.local_size != (8,)


@pytest.mark.parametrize(
    ("damage", "reason"), [("x[64] = 1;", "past the end of argument `x`"), ("y[3] = -1;", "argument `y`")]
)
def test_every_buffer_and_its_canary_is_checked(session, store, tmp_path, damage, reason):
    source = kernel(
        f"x[get_global_id(0)] = 1; if (get_local_size(0) == 8) {{ {damage} }}", "global float *x, global float *y"
    )
    (workload,) = write_suite(tmp_path, source, OUT.replace("}]", '}, { dtype = "f32", shape = [4] }]'))
    runner = WorkloadRunner(session, workload, 30, False)
    assert reason in runner.verify(Trial("subject", Config((8,)))).reason
    assert runner.verify(Trial("subject", Config((4,)))) is None


def test_a_kernel_that_overruns_by_default_is_not_tuned(session, store, tmp_path):
    outcome = tune_one(session, store, tmp_path, kernel("x[get_global_id(0) + 1] = 1;"))
    assert outcome.status == "failed" and "past the end" in outcome.note


def test_without_a_guard_only_divisors_run(session, store, tmp_path):
    tune_one(
        session,
        store,
        tmp_path,
        kernel("x[get_global_id(0)] = 1;"),
        'global_size = [757]\nargs = [{ dtype = "f32", shape = [757] }]',
    )
    assert {None, (1,)} <= tried(store) <= {None, (1,), (757,)}


def test_a_required_size_is_the_only_one(session, store, tmp_path):
    source = "__attribute__((reqd_work_group_size(16, 1, 1))) " + kernel("x[get_global_id(0)] = 1;")
    outcome = tune_one(session, store, tmp_path, source, OUT.replace("local_size = [2]", ""))
    assert tried(store) == {(16,)} and outcome.served.kept_default


@pytest.mark.parametrize("limit", [1, 288])
def test_a_kernel_limit_bounds_every_candidate_and_seed(tmp_path, limit):
    (workload,) = write_suite(tmp_path, "", "global_size = [576, 4]")
    job = Job(workload, Options(), stored=(Config((576, 1)),), imported=((144, 4, 1),))
    problem = measuring._problem(job, Limits(limit, (1024,) * 3), set())
    offered = [config.local_size for config in (*problem.configs, *problem.stored, *problem.seeds)]
    assert max(x * y for x, y in filter(None, offered)) == limit


def test_local_memory_follows_the_size_and_a_refusal_is_recorded(session, store, queue, tmp_path):
    per_item = queue.device.local_mem_size // 20
    body = (
        "t[get_local_id(0)] = get_global_id(0); barrier(CLK_LOCAL_MEM_FENCE); x[get_global_id(0)] = t[get_local_id(0)];"
    )
    entry = OUT.replace("}]", f"}}, {{ local_per_item = {per_item // 4 * 4} }}]")
    outcome = tune_one(session, store, tmp_path, kernel(body, "global float *x, local float *t"), entry)
    assert rejections(outcome) == {(32,): "refused", (64,): "refused"}
    assert tried(store) == {(n,) for n in (1, 2, 4, 8, 16, 32, 64)}


@pytest.mark.parametrize(
    ("fault", "status"), [("for (;;) x[0] += 1;", "timeout"), ("x[(size_t)1 << 44] = 1;", "crashed")]
)
def test_a_size_that_hangs_or_crashes_costs_only_itself(session, store, tmp_path, fault, status):
    source = kernel(f"if (get_local_size(0) == 8) {{ {fault} }} {NUMBER}", "volatile global float *x")
    outcome = tune_one(session, store, tmp_path, source, timeout=3)
    assert rejections(outcome) == {(8,): status}
    assert outcome.status == "tuned" and tried(store) >= {(4,), (16,), (64,)}


def test_a_launch_that_outlasts_the_budget_is_abandoned(session, store, tmp_path):
    source = kernel(f"while (get_local_size(0) != 2) x[0] += 1; {NUMBER}", "volatile global float *x")
    outcome = tune_one(session, store, tmp_path, source, budget=1, timeout=250)
    assert outcome.served.cut_short and outcome.served.local_size == (2,)
    assert [tune_one(session, store, tmp_path, source, budget=1).status] == ["cached"]


def test_a_total_budget_also_ends_the_run_at_todays_size(session, store, tmp_path):
    source = kernel("for (volatile int never = 0; !never;) x[get_global_id(0)] = 1;")
    outcome = tune_one(session, store, tmp_path, source, total_budget=1, timeout=250)
    assert (outcome.status, outcome.out_of_time) == ("skipped", True) and not any(store.tunings())


def test_a_budget_too_small_for_any_search_keeps_the_default(session, store, tmp_path):
    outcome = tune_one(session, store, tmp_path, kernel(WORK), budget=1e-6)
    assert outcome.served.cut_short and outcome.served.kept_default


def test_a_kernel_that_adds_in_place_is_reset_and_tuned(session, store, tmp_path):
    source = kernel("y[get_global_id(0)] = x[get_global_id(0)] + 1;", "global float *x, global float *y")
    np.save(tmp_path / "ones.npy", np.ones(64, np.float32))
    outcome = tune_one(
        session, store, tmp_path, source, OUT.replace("}]", ', expected = "ones.npy" }, { same_as = 0 }]')
    )
    assert (outcome.status, outcome.rejected) == ("tuned", ())


@pytest.mark.parametrize(("tolerance", "status"), [("", "failed"), ("tolerance = 0.02", "tuned")])
def test_an_expected_file_is_met_within_the_tolerance(session, store, tmp_path, tolerance, status):
    np.save(tmp_path / "wanted.npy", np.full(64, 1.01, np.float32))
    entry = OUT.replace("}]", ', expected = "wanted.npy" }]') + tolerance
    assert tune_one(session, store, tmp_path, kernel("x[get_global_id(0)] = 1;"), entry).status == status


@pytest.mark.parametrize("lie", [0, -1, 0.001])
@pytest.mark.parametrize("liars", [{}, {"SCRIPT_LIAR": 8}])
def test_lying_events_give_way_to_the_wall_clock(scripted, store, tmp_path, lie, liars):
    source = kernel(
        "for (int i = 0; i < (get_local_size(0) == 8 ? 9 : 1); i++) { "
        + WORK.replace("v = 1", "v = x[get_global_id(0)] * 0").replace("= v;", "= v + get_global_id(0);")
        + " }"
    )
    outcome = tune_one(scripted(SCRIPT_CLOCK=lie, **liars), store, tmp_path, source)
    assert (outcome.served.timer, outcome.rejected) == ("wall", ())
    assert (8,) in tried(store) and outcome.served.local_size != (8,)


def test_honest_events_are_believed_on_a_device_that_is_slow_to_wake(scripted, store, tmp_path):
    outcome = tune_one(scripted(SCRIPT_WAKING=1500), store, tmp_path, kernel("x[get_global_id(0)] = 1;"))
    assert outcome.served.timer != "wall"


@pytest.mark.parametrize(("jitter", "status"), [(1e-6, "tuned"), (0.5, "failed")])
def test_a_kernel_that_differs_from_itself(session, store, tmp_path, monkeypatch, jitter, status):
    """As float atomics do. A hidden argument makes it so on every device."""
    enqueue, noise = Launcher.enqueue, np.random.default_rng(0)

    def jittered(launcher, trial, index):
        if trial.code == "subject":
            launcher._varied.add(1)
            launcher._scalars[1] = np.float32(noise.uniform(-jitter, jitter)).tobytes()
        enqueue(launcher, trial, index)

    monkeypatch.setattr(Launcher, "enqueue", jittered)
    source = kernel("x[get_global_id(0)] += 1 + e;", "global float *x, float e")
    outcome = tune_one(session, store, tmp_path, source, OUT.replace("}]", '}, { dtype = "f32", value = 0 }]'))
    assert (outcome.status, outcome.rejected) == (status, ())
    assert status == "tuned" or "from run to run" in outcome.note


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ('{ dtype = "f32", shape = [4] }', r"k\(float\* data, int count\) takes 2 arguments, but 1"),
        ('{ dtype = "f32", shape = [4] }, { dtype = "f32", value = 1 }', r"args\[1\]: parameter `count` of k is int"),
        ('{ dtype = "f32", shape = [4] }, { dtype = "s64", value = 1 }', "parameter `count`"),
        ('{ dtype = "s32", shape = [4] }, { dtype = "s32", value = 1 }', "parameter `data`.*a buffer of s32"),
        ('{ local = 16 }, { dtype = "s32", value = 1 }', "parameter `data`.*a local"),
    ],
)
def test_mismatched_arguments_are_refused_by_name(session, store, tmp_path, args, message):
    with pytest.raises(InputError, match=f"k.toml: workload 1.*{message}"):
        tune_one(
            session, store, tmp_path, kernel("", "global float *data, int count"), f"global_size = [4]\nargs = [{args}]"
        )


def test_a_change_of_source_include_option_or_bound_is_tuned_again(session, store, tmp_path):
    source = '#include "h.h"\n' + kernel(
        "for (int i = 0; i < n; i++) x[get_global_id(0)] = A + H;", "global float *x, int n"
    )
    entry = OUT.replace("}]", '}, { dtype = "s32", value = 3 }]') + 'options = "-DA=1"'
    versions = [
        (source, entry, 1),
        (source + "//", entry, 1),
        (source, entry, 2),
        (source, entry.replace("A=1", "A=2"), 1),
        (source, entry.replace("= 3", "= 4"), 1),
    ]
    for text, keys, header in versions:
        (tmp_path / "h.h").write_text(f"#define H {header}")
        (workload,) = write_suite(tmp_path, text, keys)
        assert chosen(workload, session.device).status == "miss"
        assert [tune(session, store, [workload], mode="rapid")[0].status for _ in range(2)] == ["tuned", "cached"]


def test_a_new_driver_and_a_cold_cache_are_measured_again(session, store, tmp_path):
    (workload,) = write_suite(tmp_path, kernel("x[get_global_id(0)] = 1;"), OUT)
    store.merge(made_up(workload, session.device.id._replace(driver="older"), (4,), effort=30))
    outcomes = tune(session, store, [workload, replace(workload)]) + tune(session, store, [workload], cold_cache=True)
    assert [(outcome.status, outcome.served.cache) for outcome in outcomes] == [
        ("tuned", "warm"),
        ("cached", "warm"),
        ("tuned", "cold"),
    ]


def test_the_agent_is_not_served_counted_or_recorded_with_its_parent(monkeypatch):
    names = {"LWSTUNE_PLAN", "LWSTUNE_LEARN", "LWSTUNE_JOURNAL", "LWSTUNE_RECORD"}
    for name in names:
        monkeypatch.setenv(name, "/absent")
    before = set(psutil.Process().children())
    with DeviceSession() as session:
        session.devices()
        (started,) = set(psutil.Process().children()) - before
        assert not names & started.environ().keys() and "LWSTUNE_DB" in started.environ()
