"""Parameters on a real device, from the suite or Kernel to each reader of the result."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import psutil
import pytest

from lwstune import InputError, Kernel, Tunings, TuningWarning
from lwstune.measure.build_pool import BuildPool
from lwstune.measure.session import DeviceSession
from lwstune.store.plan import plan_rows
from lwstune.suite import load_suites
from lwstune.tuning import suite_run
from lwstune.tuning.explorer import warm_builders
from records import chosen
from support import on, tune, write_suite

# WORK = 2 is the fastest that is right. 3 is faster and wrong, though not on zeros.
SCALE = """
    kernel void k(global const float *x, global float *y, int per_item)
    {
        for (int i = get_global_id(0) * per_item; i < (get_global_id(0) + 1) * per_item; i++) {
            volatile int spin = 0;
            while (spin < (WORK == 1 ? 2000 : WORK == 2 ? 100 : 0)) spin++;
            y[i] = WORK == 3 ? x[i] : x[i] * (WORK == 2 ? 3.000001f : 3);
        }
    #if WORK == 4
        no_such_function();
    #elif WORK == 6
        for (volatile int forever = 1; forever;) {}
    #elif WORK == 8
        volatile local float huge[1 << 26];
        huge[per_item] = 1;
    #endif
    }
"""
ENTRY = """
    config_id = "scale"
    shapes = [{{ n = 768 }}]
    parameters = {{ WORK = {} }}
    local_size = ["min(4 * WORK, 8)"]
    global_size = ["n // WORK"]
    args = [
      {{ dtype = "f32", shape = ["n"], fill = 0 }},
      {{ dtype = "f32", shape = ["n"], fill = 0 }},
      {{ dtype = "s32", value = "WORK" }},
    ]
"""


def statuses(outcome):
    return {dict(config.parameters)["WORK"]: failure.status for config, failure in outcome.rejected}


def test_a_bad_setting_costs_only_itself(session, store, tmp_path):
    (outcome,) = tune(session, store, write_suite(tmp_path, SCALE, ENTRY.format([1, 2, 3, 4, 6, 8])), timeout=2)
    assert outcome.served.parameters == (("WORK", 2),)
    assert statuses(outcome) == {3: "wrong_output", 4: "build_failed", 6: "timeout", 8: "refused"}
    assert any("no_such_function" in failure.reason for _, failure in outcome.rejected)


def test_builders_beside_a_gpu_start_early_and_are_gone_before_the_next_workload(session, store, tmp_path):
    (first,) = write_suite(tmp_path, SCALE, ENTRY.format([1, 2, 3]))
    second = load_suites(["smoke"])[0]
    before = set(psutil.Process().children())
    with DeviceSession() as apart:
        apart.use(session.device._replace(hardware="a card of its own"))
        outcomes = tune(apart, store, [first, second], mode="rapid")
        assert len(set(psutil.Process().children()) - before) == 1
    assert outcomes[0].served.parameters == (("WORK", 2),) and statuses(outcomes[0]) == {3: "wrong_output"}


def test_no_builder_starts_before_the_device_is_open(session, tmp_path, monkeypatch):
    (workload,) = write_suite(tmp_path, SCALE, ENTRY.format([1, 2]))
    steps = []
    monkeypatch.setattr(BuildPool, "warm_up", lambda _: steps.append("builders"))
    monkeypatch.setattr(session, "probe", lambda: steps.append("open"))
    warm_builders(session, session.device, workload, 1).close()
    assert steps == ["open", "builders"]


def test_every_reader_gets_the_winner_or_nothing(cli, queue, db, tmp_path):
    write_suite(tmp_path, SCALE, ENTRY.format([1, 2, 3]))
    ran = cli("tune", "k.toml", "--json")
    (row,) = ran.json
    assert (row["parameters"], row["global_size"], row["local_size"]) == ({"WORK": 2}, [384], [8])
    assert "rejected 8 WORK=3 (wrong_output): on test data" in ran.err and "rounding" in ran.err

    cli("export", "-o", "all.jsonl")
    assert "--override" in cli("import", "all.jsonl", "--db", "copy.db").err
    assert Tunings(tmp_path / "copy.db").lookup(queue.device, "scale", parameters=True).status == "miss"
    cli("import", "all.jsonl", "--db", "copy.db", "--override", "k")
    tunings = Tunings(tmp_path / "copy.db")
    hit = tunings.lookup(queue.device, "scale", parameters=True)
    status, local_size, global_size, *_ = hit
    assert (status, local_size, global_size, hit.parameters) == ("exact", (8,), (384,), {"WORK": 2})
    old = tunings.lookup(queue.device, "scale")
    assert (old.status, old.local_size, old.parameters) == ("miss", None, {}) and "parameters=True" in old.reason
    assert "-DWORK=2" in cli("lookup", "scale").out
    with closing(sqlite3.connect(db)) as connection:
        assert connection.execute("SELECT * FROM best_sizes").fetchall() == []
        rows = connection.execute("SELECT build_options, global_x, local_x FROM best_configs").fetchall()
        assert rows == [("-DWORK=2", 384, 8)]
    results = json.loads(cli("export", "--format", "t4").out)["results"]
    assert {r["configuration"]["WORK"]: r["invalidity"] for r in results} == {
        1: "correct",
        2: "correct",
        3: "correctness",
    }

    text = (tmp_path / "all.jsonl").read_text()
    (tmp_path / "edited.jsonl").write_text(text.replace('"launch_size":[384]', '"launch_size":[768]'))
    assert "launch_size" in cli("import", "edited.jsonl", status=2).err

    source = (tmp_path / "k.cl").read_text()
    kernel = Kernel(queue.context, source, "k", parameters={"WORK": (1, 3, 2)}, local_size=["min(4*work, 8)"])
    for n, wanted in ((768, ("exact", {"WORK": 2})), (96, ("miss", {"WORK": 1}))):
        x, y = on(queue, np.arange(n, dtype=np.float32), np.zeros(n, np.float32))
        launch = queue, (f"{n} // WORK",), x, y, "WORK"
        assert (kernel.lookup(*launch).status, kernel.lookup(*launch).parameters) == wanted
        kernel(*launch)
        np.testing.assert_array_equal(y.get(), x.get() * np.float32(3.000001 if n == 768 else 3))

    assert cli("check", "k.toml", "--code-only", "--json").json[0]["verdict"] == "ok"
    (tmp_path / "k.cl").write_text(source.replace("3.000001f", "4"))
    assert "WORK=2" in cli("check", "k.toml", "--code-only", status=1).out


def test_an_interrupted_search_serves_nothing_and_resumes(session, store, tmp_path, monkeypatch):
    workloads = write_suite(tmp_path, SCALE, ENTRY.format([1, 4, 3, 2]))
    keep, kept = suite_run.SuiteRun.keep, []

    def keep_then_stop(run, workload, candidates):
        keep(run, workload, candidates)
        kept.extend(dict(candidate.parameters)["WORK"] for candidate in candidates)
        if sorted(kept) == [1, 2, 3, 4]:
            raise KeyboardInterrupt

    monkeypatch.setattr(suite_run.SuiteRun, "keep", keep_then_stop)
    with pytest.raises(KeyboardInterrupt):
        tune(session, store, workloads)
    assert list(store.tunings()) == []
    (outcome,) = tune(session, store, workloads)
    assert (outcome.served.parameters, statuses(outcome)) == ((("WORK", 2),), {3: "wrong_output", 4: "build_failed"})
    assert sorted(kept[4:]) == [1, 2]  # only those that can win are measured again
    assert store.connection.execute("SELECT * FROM unfinished").fetchall() == []


# GROUPS = 7 leaves out the last elements.
SUM = """
    kernel void k(global const float *x, global float *partial, global int *scratch, local float *sums)
    {
        float sum = 0;
        for (int i = 0; i < 4096 / (GROUPS * 4); i++) sum += x[i * GROUPS * 4 + get_global_id(0)];
        sums[get_local_id(0)] = sum;
        scratch[0] = GROUPS;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0) == 0) partial[get_group_id(0)] = sums[0] + sums[1] + sums[2] + sums[3];
    }
"""


def verdicts(candidates):
    return {candidate.parameters[0][1]: candidate.status for candidate in candidates}


def test_a_reductions_group_count_is_tuned(session, store, tmp_path):
    entry = """
        parameters = { GROUPS = [2, 16, 7, 8] }
        restrictions = ["local_x == 4"]
        global_size = ["GROUPS * local_x"]
        args = [
          { dtype = "f32", shape = [4096] },
          { dtype = "f32", shape = ["GROUPS - (GROUPS == 8)"], compare = "sum" },
          { dtype = "s32", shape = [1], compare = "ignore" },
          { dtype = "f32", local = "local_x" },
        ]
    """
    (outcome,) = tune(session, store, write_suite(tmp_path, SUM, entry))
    (tuning,) = store.tunings(full=True)
    assert verdicts(tuning.candidates) == {2: "ok", 16: "ok", 7: "wrong_output", 8: "wrong_output"}
    reasons = {config.parameters[0][1]: failure.reason for config, failure in outcome.rejected}
    assert "the sum of argument `partial`" in reasons[7] and "past the end of argument `partial`" in reasons[8]


def test_verify_runs_in_the_callers_process(queue):
    kernel = Kernel(queue.context, SUM, "k", parameters={"GROUPS": [2, 16, 7]}, restrictions=["local_x == 4"])
    x = np.random.default_rng(0).random((64, 64), np.float32)
    launch = queue, ("4 * GROUPS",), *on(queue, x, np.zeros(16, np.float32), np.zeros(1, np.int32)), "4 * local_x"

    def same_sum(wanted, got):
        assert wanted[0].shape == (64, 64)
        return np.isclose(wanted[1].sum(), got[1].sum(), rtol=1e-4)

    with pytest.raises(InputError, match="verify: returned None"):
        kernel.tune(*launch, verify=lambda wanted, got: None)
    assert verdicts(kernel.tune(*launch, verify=same_sum).candidates) == {2: "ok", 16: "ok", 7: "wrong_output"}


def test_an_atomic_append_may_come_in_any_order(session, store, tmp_path):
    source = """
        kernel void k(global const float *x, global float *out, global int *count)
        {
            const float value = x[ORDER == 1 ? 511 - get_global_id(0) : get_global_id(0)];
            if (value > 0.25f) out[atomic_inc(count)] = ORDER == 2 ? x[get_global_id(0) / 2] : value;
        }
    """
    entry = """
        parameters = { ORDER = [0, 1, 2] }
        global_size = [512]
        local_size = ["min(ORDER + 8, 8)"]
        args = [
          { dtype = "f32", shape = [512] },
          { dtype = "f32", shape = [512], fill = 0, compare = "unordered" },
          { dtype = "s32", shape = [1], fill = 0 },
        ]
    """
    tune(session, store, write_suite(tmp_path, source, entry))
    assert verdicts(next(store.tunings(full=True)).candidates) == {0: "ok", 1: "ok", 2: "wrong_output"}


def test_restrictions_alone_narrow_the_sizes(session, store, queue, tmp_path):
    source = "kernel void k(global int *x) { if (get_global_id(0) < 100) x[get_global_id(0)] = get_global_id(0); }"
    entry = """
        global_size = [100]
        guarded = true
        restrictions = ["local_x == 7 or local_x == 11"]
        args = [{ dtype = "s32", shape = [100] }]
    """
    (outcome,) = tune(session, store, write_suite(tmp_path, source, entry))
    assert {candidate.local_size for candidate in next(store.tunings(full=True)).candidates} == {(7,), (11,)}
    hit = Tunings().lookup(queue.device, "k_s32_100")
    assert (hit.local_size, hit.global_size) == (outcome.served.local_size, outcome.served.global_to_launch)


def test_verify_sees_a_skipped_write_that_the_callers_zeros_would_hide(queue):
    source = """
        kernel void k(global const float *x, global float *y)
        {
            const int i = get_global_id(0);
            if (i > 0) y[i] = x[i];
            else if (!SKIP) y[i] = 0;
        }
    """
    kernel = Kernel(queue.context, source, "k", parameters={"SKIP": [0, 1]}, restrictions=["local_x == 8"])
    arrays = on(queue, np.arange(64, dtype=np.float32), np.zeros(64, np.float32))
    hit = kernel.tune(queue, (64,), *arrays, verify=lambda wanted, got: np.allclose(wanted[1], got[1]))
    assert verdicts(hit.candidates) == {0: "ok", 1: "wrong_output"}


# It strides by the global size, and a group with nothing to do writes nothing.
STRIDED = """
    kernel void k(global const float *x, global float *partial)
    {
        float sum = 0;
        for (int i = get_global_id(0); i < 32; i += get_global_size(0)) sum += x[i];
        if (get_global_id(0) < 32) partial[get_global_id(0)] = sum;
    }
"""


@pytest.mark.parametrize("shape", ["64", '"GROUPS"'])
def test_every_group_must_leave_its_partial_sum(session, store, tmp_path, shape):
    entry = f"""
        parameters = {{ GROUPS = [1, 8, 64] }}
        global_size = ["GROUPS"]
        local_size = ["min(GROUPS, 1)"]
        args = [{{ dtype = "f32", shape = [32] }}, {{ dtype = "f32", fill = 0, shape = [{shape}], compare = "sum" }}]
    """
    tune(session, store, write_suite(tmp_path, STRIDED, entry))
    assert verdicts(next(store.tunings(full=True)).candidates) == {1: "ok", 8: "ok", 64: "wrong_output"}


def test_a_setting_may_not_shrink_its_output(session, store, tmp_path):
    entry = """
        parameters = { W = [1, 16] }
        global_size = ["100 // W * W"]
        local_size = ["W"]
        args = [{ dtype = "s32", shape = ["100 // W * W"] }]
    """
    source = "kernel void k(global int *x) { x[get_global_id(0)] = -get_global_id(0); }"
    (outcome,) = tune(session, store, write_suite(tmp_path, source, entry))
    assert ["the default writes further" in failure.reason for _, failure in outcome.rejected] == [True]


def test_a_size_that_is_right_only_as_a_sum_reaches_no_reader_of_sizes(session, store, queue, tmp_path):
    source = """
        kernel void k(global const float *x, global float *partial)
        {
            if (get_local_id(0) > 0) return;
            float sum = 0;
            for (int i = 0; i < get_local_size(0); i++) sum += x[get_global_id(0) + i];
            partial[get_group_id(0)] = sum;
        }
    """
    entry = """
        global_size = [64]
        local_size = [4]
        override = true
        args = [{ dtype = "f32", shape = [64] }, { dtype = "f32", shape = [64], compare = "sum" }]
    """
    (workload,) = write_suite(tmp_path, source, entry)
    tune(session, store, [workload])
    assert store.connection.execute("SELECT * FROM best_sizes").fetchall() == plan_rows(store) == []
    assert Tunings().lookup(queue.device, workload.config_id).status == "miss"
    assert chosen(workload, queue.device, unedited=True).status == "miss"
    kernel = Kernel(queue.context, workload.source, "k", local_size=(4,))
    assert kernel.lookup(queue, (64,), *on(queue, *np.zeros((2, 64), np.float32))).status == "exact"


@pytest.mark.parametrize(
    "keywords", [{"restrictions": lambda p: True}, {"local_size": 50}, {"local_size": (2.5,)}, {"default": {"X": 1}}]
)
def test_kernel_names_a_bad_keyword_before_it_builds(queue, keywords):
    with pytest.raises(InputError, match=f"^{next(iter(keywords))}: "):
        Kernel(queue.context, "not a program", "k", parameters={"W": [1]}, **keywords)


def test_a_verify_that_compares_maxima_keeps_the_default(queue):
    source = """
        kernel void k(global const float *x, global float *partial)
        {
            float most = -INFINITY;
            for (int i = get_global_id(0); i < 4096 - 256 * SHORT; i += 64) most = fmax(most, x[i]);
            partial[get_global_id(0)] = most;
        }
    """
    kernel = Kernel(queue.context, source, "k", parameters={"SHORT": [0, 1]}, restrictions=["local_x == 16"])
    arrays = on(queue, np.random.default_rng(0).random(4096, np.float32), np.zeros(64, np.float32))
    with pytest.warns(TuningWarning, match="part of the work was left out"):
        hit = kernel.tune(queue, (64,), *arrays, verify=lambda wanted, got: wanted[1].max() == got[1].max())
    assert verdicts(hit.candidates) == {0: "ok"}
