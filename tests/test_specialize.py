"""The search for a variant, and the commands around it. No test depends on which launch is faster."""

import dataclasses

import numpy as np
import pyopencl.array as cl_array
import pytest
from msgspec.structs import replace

import lwstune
from lwstune.cli.results import report_program
from lwstune.measure.protocol import Trial
from lwstune.measure.runner import WorkloadRunner
from lwstune.report.variants import variant_line
from lwstune.search import variants
from lwstune.search.variants import VariantProblem, search_variants
from lwstune.source.analysis import analyse, variant_template
from lwstune.source.facts import Target
from lwstune.store.plan import plan_rows
from lwstune.store.programs import part_for
from lwstune.tuning import other_values
from lwstune.workload.config import Config
from lwstune.workload.recipe import Recipe
from lwstune.workload.results import Failure
from lwstune.workload.sizes import Limits
from support import tune, write_suite
from variant_cases import with_made_up_variant

SOURCE = "kernel void k(global float *out, global const float *in, int n) { size_t i = get_global_id(0); BODY; }"
ENTRY = """
global_size = [67]
args = [{ dtype = "f32", shape = [67] }, { dtype = "f32", shape = [67], fill = 1 }, { dtype = "s32", value = 3 }]
"""


def suite(folder, body="out[i] = in[i] * n", entry=ENTRY):
    return write_suite(folder, SOURCE.replace("BODY", body), entry)


class Model:
    """A device on which each lever multiplies the time by a factor, and a build takes 0.2 s."""

    def __init__(self, factors, wrong=()):
        self.factors, self.wrong, self.built, self.now = factors, wrong, [], 0.0

    def build(self, recipe):
        self.built.append(recipe)
        self.now += 0.2
        return Limits(256, (256, 256, 64), 8, multiple=32)

    def time(self, configs, seconds):
        self.now += 1e-4 * len(configs)
        recipes = [Recipe.read(config.specialization) for config in configs]
        return [round(1e5 * np.prod([self.factors.get(each, 1) for each in (*r.levers, r.items)])) for r in recipes]

    def verify(self, config):
        return Failure("wrong_output", "differs") if set(dict(config.specialization)) & set(self.wrong) else None

    def search(self, refused=(), budget=float("inf")):
        problem = VariantProblem(Config((1, 1)), (1021, 509), False, (2,), refused)
        return search_variants(problem, self, "normal", budget, lambda: self.now)


@pytest.mark.parametrize(
    ("factors", "wrong", "refused", "winner"),
    [
        ({}, (), (), None),
        ({"restrict": 0.99}, (), (), None),
        ({"padding": 0.5}, (), (), Recipe(padding=True)),
        ({"restrict": 0.5, "constants": 0.995}, (), (), Recipe(restrict=True)),
        ({"restrict": 0.5, "constants": 0.8, (1, 4): 0.9, (1, 8): 0.7}, (), (), Recipe(True, (1, 8), (2,), True)),
        ({(2, 1): 0.8, (4, 1): 0.9}, (), (), Recipe(True, (2, 1))),
        ({"constants": 0.1, "restrict": 0.5}, ["constants"], (), Recipe(restrict=True)),
        ({"constants": 0.5, "restrict": 0.1, (4, 1): 0.1}, (), ["restrict", "items"], Recipe(constants=(2,))),
        ({"padding": 5, "constants": 0.5}, (), (), Recipe(constants=(2,))),
        ({"padding": 0.5}, ["padding"], (), None),
    ],
)
def test_the_fastest_right_recipe_with_the_fewest_changes_wins(factors, wrong, refused, winner):
    model = Model(factors, wrong)
    result = model.search(refused)
    assert (result.winner and Recipe.read(result.winner.config.specialization)) == winner
    assert len(model.built) == len(set(model.built)) <= 8
    assert not any(lever in recipe.levers for recipe in model.built for lever in refused)
    for lever, gain in result.gains.items():
        assert gain == pytest.approx(1 / factors[winner.items if lever == "items" else lever], rel=1e-3)
    if winner:
        assert result.gains and result.winner.build_ns == pytest.approx(0.2e9, rel=0.01)


def test_a_budget_ends_the_builds():
    model = Model({"restrict": 0.5})
    result = model.search(budget=0.5)
    assert result.cut_short and len(model.built) <= 3 and result.winner.gain == 2


def test_a_variant_is_checked_bit_for_bit_and_on_test_data(session, tmp_path):
    """The two are different kernels here, and differ only in the sign of zeros that the given data never make."""
    (today,) = suite(tmp_path, "out[i] = in[i] < 0 ? -0.0f : n")
    (other,) = suite(tmp_path, "out[i] = in[i] < 0 ? 0.0f : n")
    runner = WorkloadRunner(session, today, baseline=other)
    config = Config((16,), specialization=Recipe(True, (2, 1), (2,), True).specialization)
    failure = runner.verify(Trial("baseline", config))
    assert failure.status == "wrong_output" and "on test data" in failure.reason and "0.0, not -0.0" in failure.reason
    assert runner.verify(Trial("subject", config)) is None


@pytest.fixture
def variants_win(monkeypatch):
    """Real builds, launches and checks, but only `restrict` is reported to gain anything."""
    from lwstune.tuning.specializing import _Variants

    time = _Variants.time

    def reported(self, configs, seconds):
        pairs = zip(configs, time(self, configs, seconds), strict=False)
        return [
            (500 if ("restrict", ()) in c.specialization else 1000) if isinstance(ns, int) else ns for c, ns in pairs
        ]

    monkeypatch.setattr(_Variants, "time", reported)
    monkeypatch.setattr(variants._VariantSearch, "try_items", lambda *_: None)  # spares three builds


def test_a_tuned_launch_is_searched_again_and_keeps_its_plain_size(session, store, queue, cli, tmp_path, variants_win):
    workloads = suite(tmp_path)
    name = workloads[0].config_id
    (plain,) = tune(session, store, workloads, mode="normal")
    assert plain.served.specialized is None
    (outcome,) = tune(session, store, workloads, mode="rapid", specialize=True)
    assert (outcome.status, outcome.served.stored_variant.recipe) == ("tuned", Recipe(restrict=True))
    assert lwstune.Tunings(store.path).lookup(queue.device, name).local_size == plain.served.local_size
    assert len(store.db.execute("SELECT * FROM best_sizes").fetchall()) == 1
    for specialize in (True, False):
        (again,) = tune(session, store, workloads, mode="rapid", specialize=specialize)
        assert (again.status, again.served.specialized) == ("cached", outcome.served.specialized)
    (shown,) = cli("tune", "k.toml", "--specialize", "--json").json
    assert (shown["specialization"]["levers"], shown["specialization"]["gains"]) == ({"restrict": []}, {"restrict": 2})
    assert "restrict (2.00x): no two buffers overlap" in cli("show", name).out
    assert not outcome.served.specialized.kernel_only and plan_rows(store)[0].variant
    listing = cli("show", name, "--source").out
    assert "*restrict lwstune_arg_out" in listing and "\n__kernel void lwstune_variant(" in listing
    cli("export", "-o", "all.jsonl")
    assert "lwstune_variant" not in (tmp_path / "all.jsonl").read_text()
    cli("import", "all.jsonl", "--db", "copy.db")
    assert cli("show", name, "--source", "--db", "copy.db").out == listing


def test_a_variant_that_no_plan_can_hold_says_so(session, store, tmp_path, variants_win):
    (tmp_path / "times.h").write_text("#ifndef TIMES\n#define TIMES(a, b) a * b\n#endif")
    workloads = write_suite(
        tmp_path, '#include "times.h"\n' + SOURCE.replace("BODY", "out[i] = TIMES(in[i], n)"), ENTRY
    )
    (outcome,) = tune(session, store, workloads, mode="rapid", specialize=True)
    assert outcome.served.stored_variant
    assert ("not served by `run`" in variant_line(outcome.served)) == (plan_rows(store)[0].variant is None)


def test_kernel_tunes_and_then_launches_its_variant(queue, db, variants_win):
    source = SOURCE.replace("BODY", "out[i] = in[i] * n")
    kernel = lwstune.Kernel(queue.context, source, "k", tunings=db, specialize=True)
    out, given = (cl_array.to_device(queue, np.arange(67, dtype=np.float32)) for _ in range(2))
    assert "not tuned" in kernel.why_no_variant(queue, (67,), out, given, 3)
    kernel.tune(queue, (67,), out, given, 3, mode="rapid")
    assert kernel.why_no_variant(queue, (67,), out, given, 3) is None
    assert kernel.why_no_variant(queue, (67,), out, out, 3) == "two arguments share memory"
    assert kernel(queue, (67,), out, given, 3) == out.events[-1] and (out.get() == 3 * given.get()).all()


@pytest.mark.parametrize(
    ("body", "entry", "reason"),
    [
        ("out[i] = in[i] * n + get_local_id(0) * 0", ENTRY, "not group-blind"),
        ("int lwstune_n = n; out[i] = in[i] * lwstune_n", ENTRY, "starts with lwstune_"),
    ],
)
def test_a_kernel_that_is_left_alone_keeps_its_tuning(session, store, tmp_path, body, entry, reason):
    (outcome,) = tune(session, store, suite(tmp_path, body, entry), mode="rapid", specialize=True)
    assert outcome.status == "tuned" and outcome.served.stored_variant is None
    assert reason in outcome.served.specialized.reason


def test_check_covers_a_stored_variant(queue, store, cli, tmp_path):
    (workload,) = suite(tmp_path)
    store.merge(with_made_up_variant(queue, workload, Recipe(padding=True), (16,)))
    (finding,) = cli("check", "k.toml", "--json", "--limit", "100000").json
    assert finding["verdict"] == "ok" and "the stored variant takes" in str(finding["notes"])
    suite(tmp_path, "int lwstune_n = n; out[i] = in[i] * lwstune_n")
    (finding,) = cli("check", "k.toml", "--json", "--limit", "100000", status=1).json
    assert finding["verdict"] == "retune" and "starts with lwstune_" in str(finding["notes"])


def test_check_fails_a_stored_variant_that_is_wrong(queue, store, cli, tmp_path):
    """`guarded` is a false promise here: today's launch is rounded up to 80, and the kernel can tell."""
    entry = f"guarded = true\nlocal_size = [16]{ENTRY}"
    (workload,) = suite(tmp_path, "if (i < 67) out[i] = get_global_size(0)", entry)
    store.merge(with_made_up_variant(queue, workload, Recipe(padding=True), (16,)))
    (finding,) = cli("check", "k.toml", "--json", "--code-only", status=1).json
    assert finding["verdict"] == "wrong_output" and "variant (padding): element 0" in str(finding["notes"])


@pytest.mark.parametrize(("has_source", "gain"), [(True, "2.00x"), (False, "")])
def test_the_expected_gain_counts_only_a_variant_that_a_run_gets(queue, store, tmp_path, has_source, gain):
    tuning, source = with_made_up_variant(queue, suite(tmp_path)[0], Recipe(padding=True), (16,))
    store.merge([replace(tuning, default_time_ns=tuning.time_ns), *[source] * has_source])
    part = dataclasses.replace(part_for(tuning, "waiting", ""), share=1, launches=100)
    said, *_ = report_program(store.path, "app", [tuning.device], [part])
    assert (f"{gain}; 100% of it gets a faster size or variant" if gain else "no gain is expected") in said


@pytest.mark.parametrize("standard", ["CL1.0", "CL1.1"])
def test_a_kernel_for_an_early_standard_can_have_a_variant(standard):
    source = SOURCE.replace("BODY", "out[i] = in[i] * n")
    assert variant_template(source, (f"-cl-std={standard}",), "k", Target()).refusals == ()
    assert not analyse(SOURCE.replace("BODY", 'printf("%d", n)'), (f"-cl-std={standard}",), "k").group_blind


LOOK_UP = "out[i] = in[i] * in[0] + in[(int)in[i] & 7]"
RESAMPLE = "out[i] = in[(int)(i * n) & 7]"


@pytest.mark.parametrize(
    ("body", "given", "scale", "more", "hiding"),
    [
        (LOOK_UP, np.arange(67) / 4, 0.3, "", "argument `in`"),
        (LOOK_UP, np.arange(67) / 4, 0.3, "tolerance = 1e-6", None),
        (LOOK_UP, np.arange(67) / 7, 0.5, "", None),
        (RESAMPLE, np.arange(67), 0.5, "", "argument `n`"),
        (RESAMPLE, np.arange(67), 0.3, "", None),
    ],
)
def test_round_numbers_that_no_test_data_may_replace_leave_a_kernel_alone(
    session, store, tmp_path, monkeypatch, body, given, scale, more, hiding
):
    monkeypatch.setattr(variants._VariantSearch, "best_of", lambda *_: None)  # spares every build
    np.save(tmp_path / "in.npy", given.astype(np.float32))
    entry = ENTRY.replace("fill = 1", 'file = "in.npy"').replace('"s32", value = 3', f'"f32", value = {scale}')
    workloads = write_suite(tmp_path, SOURCE.replace("int n", "float n").replace("BODY", body), more + entry)
    (outcome,) = tune(session, store, workloads, mode="rapid", specialize=True)
    assert outcome.served.specialized.reason.startswith(f"{hiding} holds only round" if hiding else "each one")


def test_a_variant_is_also_checked_with_floats_that_are_not_round(session, tmp_path):
    """The two differ only where n's products are inexact, as a fused multiply and add would."""
    entry = ENTRY.replace('"s32", value = 3', '"f32", value = 2')
    today, other = (
        write_suite(tmp_path, SOURCE.replace("int n", "float n").replace("BODY", body), entry)[0]
        for body in ("out[i] = n * i", "out[i] = n * i + fma(n, (float)i, -n * i) * 1024")
    )
    config = Config((16,), specialization=Recipe(padding=True).specialization)
    failure = WorkloadRunner(session, today, baseline=other).verify(Trial("baseline", config))
    assert failure and failure.status == "wrong_output"


@pytest.mark.parametrize("slowdown", [1, 1000])
def test_a_variant_must_also_gain_at_the_other_values_of_an_integer(
    variants_win, session, store, tmp_path, monkeypatch, slowdown
):
    seen = []

    class Scripted(WorkloadRunner):
        def time(self, trials):
            assert all(isinstance(sample, int) for sample in super().time(trials))
            seen.append(self._workload.args[2].value)
            return [10**7 * slowdown if trial.config.specialization else 15 * 10**6 for trial in trials]

    monkeypatch.setattr(other_values, "WorkloadRunner", Scripted)
    entry = ENTRY.replace("value = 3", "value = 3, varies = true, other_values = [4, 5, 6, 7, 8]")
    (outcome,) = tune(session, store, suite(tmp_path, entry=entry), specialize=True, mode="rapid")
    assert seen == [4, 5, 6, 7, 8]
    specialized = outcome.served.specialized
    assert (specialized.winner is None) == ("other values" in specialized.reason) == (slowdown > 1)
    if winner := specialized.winner:  # it took 500 ns against 1,000 at the value that was searched
        assert winner.gain == pytest.approx(1.5, rel=1e-3) and not winner.gains


@pytest.mark.parametrize("tolerance", ["", "tolerance = 1e-6"])
def test_only_a_tolerance_lets_levers_into_a_branch_that_an_unchecked_value_takes(
    session, store, tmp_path, monkeypatch, tolerance
):
    tried = set()
    monkeypatch.setattr(variants._VariantSearch, "best_of", lambda _, recipe: tried.update(recipe.levers))
    entry = ENTRY.replace("value = 3 }", 'value = 3 }, { dtype = "s32", value = 0, varies = true, other_values = [1] }')
    source = SOURCE.replace("int n", "int n, int t").replace("BODY", "out[i] = t < 20 ? in[i] : in[i / n] * in[i]")
    (outcome,) = tune(session, store, write_suite(tmp_path, source, tolerance + entry), mode="rapid", specialize=True)
    assert tried == ({"padding", "constants", "restrict"} if tolerance else {"padding"})
    assert ("`t` may vary" in str(outcome.served.specialized)) != bool(tolerance)


@pytest.mark.parametrize(
    ("body", "is_served"),
    [("out[i] = in[i] * n", True), ("out[i] = n < 9 ? in[i] : in[i] * n + 1", False), ("out[i] = in[__LINE__]", False)],
)
def test_no_plan_holds_a_stored_variant_that_could_round_or_count_lines_otherwise(
    queue, store, tmp_path, body, is_served
):
    entry = ENTRY.replace('"s32", value = 3', '"f32", value = 3')
    (workload,) = write_suite(tmp_path, SOURCE.replace("int n", "float n").replace("BODY", body), entry)
    store.merge(with_made_up_variant(queue, workload, Recipe(restrict=True), None))
    assert bool(plan_rows(store)[0].variant) == is_served
