import random
from types import SimpleNamespace
from xml.etree import ElementTree

import msgspec
import numpy as np
import pytest

from lwstune.check import doubts, gate, inquiry
from lwstune.check.judge import compare
from lwstune.device.wire import Fact
from lwstune.measure.runner import WorkloadRunner
from lwstune.workload.results import Failure
from support import board, made_up, tune, write_suite

# The verdicts below rest on slowdowns of ten times, which no noise can hide or fake.
SOURCE = """
kernel void k(global float *x) {
    float v = get_global_id(0);
    for (int n = 0; n < TURNS; n++) v = v * 0.5f + 1;
    x[get_global_id(0)] = v;
}
"""
ENTRY = 'global_size = [64]\nlocal_size = [2]\nargs = [{ dtype = "f32", shape = [64], fill = 0 }]\n'


def suite(folder, turns=4000, edit=("", ""), entry=ENTRY):
    return write_suite(folder, SOURCE.replace("TURNS", str(turns)).replace(*edit), entry)


def mapping(folder, body, contents="", parameter="", argument="", keys=""):
    """A kernel from `a` to `o`."""
    source = f"kernel void k(global const float *a, global float *o{parameter}) {{ int i = get_global_id(0); {body} }}"
    buffers = f'{{ dtype = "f32", shape = [64]{contents} }}, {{ dtype = "f32", shape = [64], fill = 0 }}'
    return write_suite(folder, source, f"global_size = [64]\nargs = [{buffers}{argument}]\n{keys}")


def check(session, store, workloads, **settings):
    return list(
        gate.check(session, session.device, store, workloads, gate.Settings(**{"limit": 1.0} | settings), print)
    )


@pytest.mark.parametrize(
    ("today", "verdict"),
    [
        ({}, "ok"),
        ({"edit": ("float v", "/* a remark */ float v")}, "ok"),
        ({"turns": 40000}, "regressed"),
        ({"turns": 200}, "faster"),
        ({"edit": ("+ 1", "+ 2")}, "wrong_output"),
        ({"edit": ("+ 1", "+ oops")}, "wrong_output"),
        ({"entry": ENTRY.replace("64", "32")}, "missing"),
    ],
)
def test_verdicts_on_the_code(session, store, tmp_path, today, verdict):
    tune(session, store, suite(tmp_path), mode="rapid")
    before = list(store.tunings())
    (finding,) = check(session, store, suite(tmp_path, **today))
    assert finding.verdict == verdict, finding
    assert list(store.tunings()) == before


def test_a_changed_option_is_a_change_of_code(session, store, tmp_path):
    tune(session, store, suite(tmp_path, "N", entry=ENTRY + 'options = "-DN=4000"'), mode="rapid")
    assert check(session, store, suite(tmp_path, "N", entry=ENTRY + 'options = "-DN=40000"'))[0].verdict == "regressed"


@pytest.mark.parametrize("stored_size", [(8,), (48,)])
def test_a_bad_or_illegal_stored_size_wants_retuning(session, store, tmp_path, stored_size):
    (workload,) = suite(tmp_path, "(get_local_size(0) == 8 ? 40000 : 4000)")
    store.merge(made_up(workload, session.device, stored_size))
    (finding,) = check(session, store, [workload])
    assert finding.verdict == "retune" and any(f"stored size {stored_size[0]}" in note for note in finding.notes)


@pytest.mark.parametrize(
    ("looks", "verdict"),
    [
        ("...", "ok"),
        ("S.S......", "ok"),
        ("SSSSSSSS....", "inconclusive"),
        ("S.S.S.S.S.S.", "inconclusive"),
        ("SS.SSSS.SSSS", "retune"),
        ("SSSSSS...SSSSSSSSSSSSSSS", "retune"),
        ("SSF.........", "inconclusive"),
    ],
)
def test_a_stored_size_must_keep_losing(session, store, tmp_path, monkeypatch, looks, verdict):
    """The stored size is Slow when first timed. At each later look it is Slow, Fails or is as fast as any."""
    spells, paused = iter("S" + looks * 2), []
    load, time = WorkloadRunner.__init__, WorkloadRunner.time

    def load_in_a_spell(runner, session, workload, *setup):
        runner.spell = next(spells) if workload is doubted else "."
        load(runner, session, workload, *setup)

    def time_in_a_spell(runner, trials):
        time(runner, trials)
        ours = {"S": 10_000, "F": Failure("crashed", "the process died"), ".": 1000}[runner.spell]
        return [ours if trial.config.local_size == (8,) else 1000 for trial in trials]

    before, doubted, after = workloads = [
        suite(tmp_path, entry=ENTRY.replace("64", extent))[0] for extent in ("32", "64", "128")
    ]
    for workload in workloads:
        store.merge(made_up(workload, session.device, (8,)))
    monkeypatch.setattr(WorkloadRunner, "__init__", load_in_a_spell)
    monkeypatch.setattr(WorkloadRunner, "time", time_in_a_spell)
    monkeypatch.setattr(gate, "cores_busy", lambda _: False)
    monkeypatch.setattr(gate.time, "sleep", paused.append)
    findings = check(session, store, workloads)
    assert [(finding.config_id, finding.verdict) for finding in findings] == [
        (before.config_id, "ok"),
        (doubted.config_id, verdict),
        (after.config_id, "ok"),
    ]
    assert any("for a moment" in note for note in findings[1].notes) == (verdict == "ok" and "S" in looks)
    assert len(paused) >= 2 * len(looks) - len(list(spells)) >= 3


@pytest.mark.parametrize(("ours", "busy", "forgiven"), [(1150, False, False), (1150, True, True), (1250, True, False)])
def test_busy_cores_double_the_limit_for_a_stored_size(session, store, tmp_path, monkeypatch, ours, busy, forgiven):
    (workload,) = suite(tmp_path)
    store.merge(made_up(workload, session.device, (8,)))
    monkeypatch.setattr(
        WorkloadRunner, "time", lambda _, trials: [ours if t.config.local_size == (8,) else 1000 for t in trials]
    )
    monkeypatch.setattr(gate, "cores_busy", lambda _: busy)
    monkeypatch.setattr(gate, "PAUSE_S", 0)
    (finding,) = check(session, store, [workload], limit=0.1)
    forgiven &= session.device.type_name == "CPU"  # a GPU's launches do not run on the cores
    assert (finding.verdict, finding.size_ratio) == ("inconclusive" if forgiven else "retune", ours / 1000)
    assert any("cores are busy" in note for note in finding.notes) == forgiven


def test_cores_are_busy_when_the_agent_must_take_turns(session):
    for percent, busy in ("100", False), ("95", False), ("66", True), ("10", True):
        assert doubts.cores_busy(SimpleNamespace(fact=lambda _, percent=percent: percent)) == busy
    assert 0 < int(session.fact(Fact.FREE_CORE)) < 110


def test_another_devices_baseline_counts_only_on_request(session, store, tmp_path):
    store.merge(made_up(*suite(tmp_path), board(), (4,)))
    slower = suite(tmp_path, 40000)
    assert [check(session, store, slower, any_device=flag)[0].verdict for flag in (False, True)] == [
        "missing",
        "regressed",
    ]


@pytest.mark.parametrize(
    ("yardstick_too", "dedicated", "verdict"), [(False, False, "ok"), (False, True, "regressed"), (True, True, "ok")]
)
def test_a_time_that_moved_fails_only_on_request(session, store, tmp_path, yardstick_too, dedicated, verdict):
    (workload,) = suite(tmp_path)
    # As if the kernel had once been far faster; and perhaps the whole device.
    store.merge(
        made_up(
            workload, session.device, (2,), time_ns=10**3, yardstick_ns=1 if yardstick_too else 10**7, candidates=()
        )
    )
    (finding,) = check(session, store, [workload], dedicated=dedicated)
    assert finding.verdict == verdict and finding.time_ratio > 2
    assert yardstick_too or "its stored time" in finding.notes[0]


@pytest.mark.parametrize(
    ("stored_ns", "expected", "verdict"),
    [(10**9, 2, "ok"), (10**3, 2, "inconclusive"), (10**9, 3, "wrong_output"), (10**9, None, "inconclusive")],
)
@pytest.mark.parametrize("cause", ["arguments changed", "slim"])
def test_unpaired_code_passes_only_on_expected_files_and_the_stored_time(
    session, store, tmp_path, cause, stored_ns, expected, verdict
):
    stored = made_up(*suite(tmp_path), session.device, (2,), time_ns=stored_ns, yardstick_ns=10**7, candidates=())
    store.merge(stored[:1] if cause == "slim" else stored)
    edit, entry = ("float v", "/* a remark */ float v"), ENTRY
    if cause == "arguments changed":
        edit, entry = ("(global", "(float unused, global"), ENTRY.replace("[{", '[{ dtype = "f32", value = 1 }, {')
    if expected:
        np.save(tmp_path / "wanted.npy", np.full(64, expected, np.float32))
        entry = entry.replace("}]", ', expected = "wanted.npy" }]')
    (finding,) = check(session, store, suite(tmp_path, edit=edit, entry=entry))
    assert finding.verdict == verdict, finding
    assert verdict == "wrong_output" or cause in finding.notes[0]
    assert ("output was not compared" in finding.notes[0]) == (expected is None)


@pytest.mark.parametrize(
    ("parameter", "argument", "body", "verdict"),
    [
        ("float s", "value = 2", "o[i] = a[i] * s;", "ok"),
        ("float s", "value = 2", "o[i] = 0;", "wrong_output"),
        ("global float *s", "shape = [64], fill = 2", "o[i] = a[i] * s[i];", "ok"),
        ("global float *s", "shape = [64], fill = 0", "o[i] = a[i] * 2; s[i] = 0;", "inconclusive"),
    ],
)
def test_code_with_an_appended_argument_is_compared(session, store, tmp_path, parameter, argument, body, verdict):
    store.merge(made_up(*mapping(tmp_path, "o[i] = a[i] * 2;"), session.device, None))
    today = mapping(tmp_path, body, parameter=f", {parameter}", argument=f', {{ dtype = "f32", {argument} }}')
    assert check(session, store, today, code_only=True, limit=100)[0].verdict == verdict


@pytest.mark.parametrize(
    ("contents", "before", "after", "verdict"),
    [
        ("", "o[i] = i % 16 ? -1e9f : a[i] * 2;", "o[i] = i % 16 ? -1e9f : a[i] * 2.01f;", "wrong_output"),
        ("", "o[i] = i % 16 ? -1e9f : a[i] * 3;", "o[i] = i % 16 ? -1e9f : a[i] * 3.000001f;", "ok"),
        (", fill = 0", "o[i] = a[i] * 2;", "o[i] = a[i] * 5;", "wrong_output"),
        ("", "o[i] = i % 2 ? a[i] : 0;", "if (i % 2) o[i] = a[i];", "wrong_output"),
        ("", "if (a[i] > 9) o[i] = 1;", "if (a[i] > 9) o[i] = 2;", "inconclusive"),
    ],
)
def test_neither_a_mask_nor_blank_data_hide_a_change(session, store, tmp_path, contents, before, after, verdict):
    store.merge(made_up(*mapping(tmp_path, before, contents), session.device, None))
    assert check(session, store, mapping(tmp_path, after, contents), code_only=True, limit=100)[0].verdict == verdict


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("o[i] = a[i] + get_local_size(0) / 128;", "ok"),
        ("o[i] = a[get_group_id(0) * 16 + get_local_id(0) & 63];", "wrong_output"),
        ("o[i] = a[(int)a[i] + get_local_id(0) & 63];", "inconclusive"),
    ],
)
def test_an_earlier_releases_size_is_verified_on_test_data(session, store, tmp_path, body, verdict):
    """On the suite's zeros, all three kernels look right at any size."""
    (workload,) = mapping(tmp_path, body, ", fill = 0", keys="local_size = [16]")
    store.merge(made_up(workload, session.device, (8,), group_blind=None))
    (finding,) = check(session, store, [workload], code_only=True)
    assert finding.verdict == verdict, finding


@pytest.mark.parametrize(
    ("is_cpu", "stored_timer", "verdict"),
    [(False, "events", "inconclusive"), (False, "wall", "ok"), (True, "events", "ok")],
)
def test_a_gpu_that_fell_back_on_the_wall_clock_is_no_pass(
    session, store, tmp_path, monkeypatch, is_cpu, stored_timer, verdict
):
    class OnWallClock(WorkloadRunner):
        def __init__(self, *setup, **baseline):
            super().__init__(*setup, **baseline)
            self.wall_clock = True
            self.limits = {code: limits._replace(is_cpu=is_cpu) for code, limits in self._load().limits.items()}

    monkeypatch.setattr(inquiry, "WorkloadRunner", OnWallClock)
    store.merge(made_up(*suite(tmp_path), session.device, (2,), timer=stored_timer))
    (finding,) = check(session, store, suite(tmp_path, edit=("float v", "/* a remark */ float v")), code_only=True)
    assert finding.verdict == verdict, finding
    assert ("wall clock" in finding.notes[-1]) == (verdict == "inconclusive")


def test_checking_nothing_is_no_pass():
    assert gate.exit_status([]) == 3


def test_a_baseline_file_changes_only_when_told_to(cli, tmp_path, db):
    suite(tmp_path)
    assert cli("check", "k.toml", "--json", status=1).json[0]["verdict"] == "missing"
    against = "check", "k.toml", "--baseline", "base.jsonl", "--limit", 100
    cli(*against, "--update", "--mode", "rapid")
    baseline = (tmp_path / "base.jsonl").read_bytes()
    suite(tmp_path, 40000)
    assert "1 regressed" in cli(*against, "--junit", "out.xml", "--markdown", "out.md", status=1).out
    assert ElementTree.parse(tmp_path / "out.xml").find(".//failure").get("type") == "regressed"
    assert "| k_f32_64 | regressed |" in (tmp_path / "out.md").read_text()
    assert (tmp_path / "base.jsonl").read_bytes() == baseline
    cli(*against, "--update", "--mode", "rapid")
    assert cli(*against, "--json").json[0]["verdict"] == "ok"
    assert (
        len(list(map(msgspec.json.decode, (tmp_path / "base.jsonl").read_text().splitlines()))) == 3 and not db.exists()
    )


def standing(ratios, noise, seed):
    """`ratios` gives the true slowdown for each call to the sampler, and then stays at its last."""
    draw, ratios = random.Random(seed).lognormvariate, list(ratios)

    def sample(keys, rounds):
        ratio = ratios.pop(0) if len(ratios) > 1 else ratios[0]
        return {key: [1e5 * (ratio if key == "new" else 1) * draw(0, noise) for _ in range(rounds)] for key in keys}

    return compare(sample, "new", ["old"], 0.1, 0.001)["old"].standing


@pytest.mark.parametrize(
    ("ratios", "noise", "wanted"),
    [
        ([1], 0.2, "within"),
        ([1.05], 0.05, "within"),
        ([1.2], 0.2, "slower"),
        ([2, 1], 0.01, "within"),
        ([1.1], 3, "unclear"),
    ],
)
def test_a_slowdown_must_be_past_the_limit_clear_and_confirmed(ratios, noise, wanted):
    assert sum(standing(ratios, noise, seed) == wanted for seed in range(20)) >= 19


def test_code_that_blank_indices_never_reach_is_not_called_ok(session, store, tmp_path):
    source = """kernel void k(global const int *rows, global const float *v, global float *o) {
        float s = 0; for (int j = 0; j < rows[get_global_id(0)]; j++) s += v[j]; o[get_global_id(0)] = s; }"""
    floats = '{ dtype = "f32", shape = [64] }'
    entry = f'global_size = [64]\nargs = [{{ dtype = "s32", shape = [64], fill = 0 }}, {floats}, {floats}]'
    tune(session, store, write_suite(tmp_path, source, entry), mode="rapid")
    (finding,) = check(session, store, write_suite(tmp_path, source.replace("+= v[j]", "-= 7"), entry), limit=100)
    assert finding.verdict == "inconclusive" and "`rows` holds almost nothing" in finding.notes[0]
