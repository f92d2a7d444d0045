"""Every reader gives one answer, whatever was done to the database. Only the measuring is made up."""

import itertools
import json
import os
import sqlite3
import tempfile
import warnings
from contextlib import closing, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from click.testing import CliRunner
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from lwstune import Tunings
from lwstune.check.baselines import find_baseline, open_baselines
from lwstune.check.update import update_file
from lwstune.cli import main
from lwstune.search.modes import MODES
from lwstune.store import jsonl
from lwstune.store.database import open_store
from lwstune.textfile import portable_name
from lwstune.tuning import here
from lwstune.tuning.jobs import Options
from lwstune.workload.arguments import Scalar
from lwstune.workload.config import Config
from lwstune.workload.problem import Workload
from lwstune.workload.results import TIMESTAMP_FORMAT, Candidate, Specialized
from records import BLIND, NOT_BLIND, board, chosen, made_up

EXTENT = 720720  # so many divisors that each tuning can have a size of its own
DIVISORS = [n for n in range(2, 8192) if EXTENT % n == 0]
DRIVERS = ("r1", "r2")
# A kernel alone under its name, two that differ by one integer, and two that differ only in their source.
ENTRIES = {"alone": ("a", 0), "one": ("n", 1), "two": ("n", 2), "left": ("twin", 0), "right": ("twin", 0)}
SUITES = [("alone",), ("one",), ("two",), ("left", "right"), tuple(ENTRIES)]


def device(driver="r1"):
    return board(driver=driver, max_items=8192)


def workload(entry, version=0, **changes):
    name, integer = ENTRIES[entry]
    source = f"// {entry if name == 'twin' else name}, version {version}"
    plain = Workload(name, source, name, (), (EXTENT,), (), (Scalar("s32", integer),), source_name=f"{entry}.cl")
    return replace(plain, **changes)


def command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


class Bench:
    """Stands in for the device. Each search finds a size that no other found."""

    def __init__(self, blind=False):
        self.sizes, self.changes, self.blind = itertools.cycle(DIVISORS), {}, blind
        self.analyse = lambda workload: BLIND if blind else NOT_BLIND
        self.use = self.check_signature = lambda _: None
        self.child = self

    def attempt(self, session, device, job, upcoming, keep, builders):
        mode, now = job.options.mode, datetime.now(UTC).strftime(TIMESTAMP_FORMAT)
        self.job, self.found = job, (next(self.sizes),)
        fields = {"mode": mode, "effort": MODES[mode].effort, "tuned_at": now, "group_blind": self.blind}
        return made_up(job.workload, device, self.found, **fields | self.changes)[0]

    def plugged_in(self):
        return patch.multiple(here, attempt=self.attempt, exclusive=lambda *_: nullcontext(0))

    def tune(self, store, workloads, driver="r1", **options):
        with self.plugged_in():
            yield from here.tune(self, device(driver), store, workloads, Options(**options), print)

    def update(self, path, workloads, driver="r1"):
        with self.plugged_in():
            yield from update_file(path, self, device(driver), workloads, Options(force=True), print)


class Database(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.names = tempfile.TemporaryDirectory(), itertools.count()
        self.db, self.baseline, self.bench = self.new_file(), self.new_file(), Bench(blind=True)
        self.driver, self.versions = "r1", dict.fromkeys(ENTRIES, 0)
        self.best = {}  # by (entry, version, driver): the effort and size of the search that must be served
        self.asked = {}  # by entry: the versions and drivers that `tune` was asked for, the latest last
        self.baselines, self.exports = {}, []

    def teardown(self):
        self.folder.cleanup()

    def new_file(self):
        return Path(self.folder.name) / str(next(self.names))

    def suite(self, entries):
        return [workload(entry, self.versions[entry]) for entry in entries]

    @initialize()
    def start(self):
        self.tune(("alone",), "normal", False)

    @rule(entries=st.sampled_from(SUITES), mode=st.sampled_from(list(MODES)), force=st.booleans())
    def tune(self, entries, mode, force):
        effort = MODES[mode].effort
        with open_store(self.db, create=True) as store:
            outcomes = self.bench.tune(store, self.suite(entries), self.driver, mode=mode, force=force)
            for entry, outcome in zip(entries, outcomes, strict=True):
                problem = entry, self.versions[entry], self.driver
                before, _ = self.best.get(problem, (0, None))
                assert outcome.status == ("cached" if before >= effort and not force else "tuned")
                if outcome.status == "tuned" and effort >= before:
                    self.best[problem] = effort, self.bench.found
                assert outcome.served.local_size == self.best[problem][1]
                self.asked.setdefault(entry, []).append(problem[1:])

    @rule(entry=st.sampled_from(list(ENTRIES)), version=st.integers(0, 1))
    def edit_or_revert(self, entry, version):
        self.versions |= dict.fromkeys(("one", "two") if ENTRIES[entry][0] == "n" else [entry], version)

    @rule()
    def change_driver(self):
        self.driver = DRIVERS[self.driver == DRIVERS[0]]

    @rule()
    def prune(self):
        command("prune", "--db", self.db)
        with open_store(self.db) as store:
            assert len(list(store.tunings())) == len(self.best)

    @rule(slim=st.booleans(), move=st.booleans())
    def export(self, slim, move):
        self.exports.append(self.new_file())
        command("export", "-o", self.exports[-1], "--db", self.db, *["--slim"] * slim)
        if move:
            self.db = self.new_file()
            command("import", self.exports[-1], "--db", self.db)

    @rule(which=st.integers(0, 9))
    def import_an_earlier_export(self, which):
        if self.exports:
            command("import", self.exports[which % len(self.exports)], "--db", self.db)

    @rule(entries=st.sampled_from([*SUITES, ("left",)]))
    def update(self, entries):
        for entry, outcome in zip(entries, self.bench.update(self.baseline, self.suite(entries)), strict=True):
            self.baselines[entry] = outcome.served.local_size
        with open_baselines(self.baseline, None) as store:
            assert len(list(store.tunings())) == len(self.baselines)
            suite = self.suite(self.baselines)
            assert [find_baseline(store, device().id, w, suite, False).local_size for w in suite] == [
                *self.baselines.values()
            ]

    def wanted(self, entry, version, driver):
        for on, status in [(driver, "exact"), *((other, "stale") for other in DRIVERS)]:
            if (entry, version, on) in self.best:
                return status, self.best[entry, version, on][1]
        return "miss", None

    @invariant()
    def a_program_hits_whatever_was_tuned_for_it(self):
        tunings = Tunings(self.db, nearest=False)
        with warnings.catch_warnings(action="ignore"):
            for entry, version, driver in itertools.product(ENTRIES, (0, 1), DRIVERS):
                hit = chosen(workload(entry, version), device(driver), BLIND, tunings=tunings)
                assert hit[:2] == self.wanted(entry, version, driver)

    @invariant()
    def readers_that_know_only_a_name_get_what_was_asked_for_last(self):
        last = {entry: self.best[(entry, *asked[-1])][1] for entry, asked in self.asked.items()}
        listed = json.loads(command("list", "--json", "--db", self.db))
        assert sorted(tuple(row["local_size"]) for row in listed) == sorted(size for _, size in self.best.values())
        assert sorted(tuple(row["local_size"]) for row in listed if row["current"]) == sorted(last.values())
        with closing(sqlite3.connect(self.db)) as connection:
            assert sorted(connection.execute("SELECT local_x FROM best_sizes")) == sorted(last.values())
        with warnings.catch_warnings(action="ignore"), open_store(self.db) as store:
            for entry, asked in self.asked.items():
                name, (version, driver) = ENTRIES[entry][0], asked[-1]
                hit = Tunings(self.db).lookup(device(self.driver), name)
                if sum(ENTRIES[other][0] == name for other in self.asked) > 1:
                    assert hit.status == "miss" and "ambiguous" in hit.reason
                else:
                    assert hit[:2] == self.wanted(entry, version, self.driver)
                suite = self.suite(ENTRIES)
                found = find_baseline(store, device(driver).id, *self.suite([entry]), suite, False)
                assert found.local_size == last[entry]


TestDatabase = Database.TestCase
TestDatabase.settings = settings(
    max_examples=int(os.environ.get("LWSTUNE_TEST_EXAMPLES", 12)), stateful_step_count=25, phases=[Phase.generate]
)


def resolve(problem, verdict=NOT_BLIND):
    return chosen(problem, device(), verdict)


def test_two_updates_at_once_keep_each_others_rows(tmp_path):
    path, bench = tmp_path / "baseline.jsonl", Bench()
    first = bench.update(path, [workload("one")])
    next(first)  # it has read the file and measured, but not yet written
    list(bench.update(path, [workload("two")]))
    list(first)
    assert sorted(entry.scalars for entry in jsonl.read(path) if hasattr(entry, "scalars")) == [((0, 1),), ((0, 2),)]


@pytest.mark.parametrize("blind", [True, False])
def test_a_row_with_no_warrant_is_history_and_is_measured_again(store, blind):
    problem, bench = workload("alone"), Bench(blind)
    store.merge(made_up(problem, device(), (720,), effort=30, mode="exhaustive", warrant=""))
    assert resolve(problem, bench.analyse(problem)).status == Tunings().lookup(device(), "a").status == "miss"
    for text in (command("list"), command("show", "a")):
        assert "720" in text and "history: no warrant" in text
    (outcome,) = bench.tune(store, [problem], mode="rapid")
    assert (outcome.status, bench.job.stored) == ("tuned", (Config((720,)),))
    assert resolve(problem, bench.analyse(problem)).local_size == bench.found
    assert "history" not in command("list")
    assert [outcome.status for outcome in bench.tune(store, [problem], mode="rapid")] == ["cached"]


def test_a_size_found_wrong_is_withdrawn_under_every_name_and_driver(store, db, tmp_path):
    problem, bench = workload("alone"), Bench()
    for name, driver in [("a", "r1"), ("other name", "r1"), ("a", "r2")]:
        store.merge(made_up(replace(problem, config_id=name), device(driver), (720,), effort=30, group_blind=False))
    command("export", "-o", tmp_path / "before.jsonl")
    bench.changes = {"candidates": (Candidate((720,), status="wrong_output"),)}
    list(bench.tune(store, [problem], mode="rapid", force=True))
    command("prune")
    command("import", tmp_path / "before.jsonl")
    assert [tuning.local_size for tuning in store.tunings(served=True)] == [bench.found]
    command("export", "--slim", "-o", tmp_path / "after.jsonl")
    command(
        "import",
        tmp_path / "before.jsonl",
        tmp_path / "after.jsonl",
        "--db",
        tmp_path / "shipped.db",
        "--override",
        "a",
    )
    assert Tunings(tmp_path / "shipped.db").lookup(device(), "a").local_size == bench.found


@pytest.mark.parametrize(
    ("guarded", "notes", "status"),
    [
        (False, {"group_blind": True}, "nearest"),
        (False, {"group_blind": False}, "miss"),
        (False, {}, "miss"),
        (True, {"group_blind": False}, "miss"),
        (True, {"group_blind": True}, "nearest"),
        (True, {"group_blind": True, "size_sensitive": True}, "miss"),
        (False, {"group_blind": True, "size_sensitive": True}, "miss"),
    ],
)
def test_an_untuned_shape_gets_a_size_only_where_any_is_right(store, guarded, notes, status):
    """What an earlier search learnt outlives its row."""
    tuned = workload("alone", guarded=guarded)
    store.merge(made_up(tuned, device(), (16,), **notes))
    store.merge(made_up(tuned, device(), (16,), 2, **notes | {"size_sensitive": False}))
    untuned, verdict = replace(tuned, global_size=(1000,)), BLIND if notes.get("group_blind") else NOT_BLIND
    for _ in range(2):
        hit = resolve(untuned, verdict)
        assert hit.status == status and (guarded or hit.global_size == (1000,))
        assert "Removed" in command("prune")
    assert resolve(replace(untuned, options=("-DTILED",)), verdict).status == "miss"


@pytest.mark.parametrize(
    "changes",
    [{"local_size": (17,)}, {"parameters": (("TILE", 8),)}, {"specialization": (("items", (2, 1)),)}],
)
def test_no_reader_of_sizes_gets_one_that_is_not_right_by_itself(store, changes):
    problem = workload("alone")
    store.merge(made_up(problem, device(), **{"local_size": (16,)} | changes))
    assert Tunings().lookup(device(), "a")[:2] == resolve(problem)[:2] == ("miss", None)
    assert store.db.execute("SELECT * FROM best_sizes").fetchall() == []


def test_an_integer_that_now_varies_takes_over_the_name(store):
    bench, pinned = Bench(), workload("one")
    for _ in range(2):
        list(bench.tune(store, [pinned]))
        (outcome,) = bench.tune(store, [replace(pinned, args=(Scalar("s32", 1, varies=True),))])
        assert Tunings().lookup(device(), "n")[:2] == ("exact", outcome.served.local_size)


@pytest.mark.parametrize(
    "other",
    [
        workload("left", guarded=True),
        workload("left", args=(Scalar("s32", 0, varies=True),)),
        workload("right"),
        workload("right", source_name=""),
    ],
)
def test_an_update_keeps_a_workload_that_is_nearly_its_own(tmp_path, other):
    path, bench, own = tmp_path / "baseline.jsonl", Bench(), workload("left")
    (kept, _) = bench.update(path, [other, own])
    list(bench.update(path, [own]))
    with open_baselines(path, None) as store:
        assert len(list(store.tunings())) == 2
        found = [find_baseline(store, device().id, each, [each], False).local_size for each in (other, own)]
    assert found == [kept.served.local_size, bench.found]


def test_files_of_one_name_in_two_folders_are_told_apart(tmp_path):
    (tmp_path / ".git").mkdir()
    assert portable_name(tmp_path / "x" / "kernels" / ".." / "kernels" / "k.cl") == "x/kernels/k.cl"


def test_a_total_budget_goes_to_the_largest_shares_first(store):
    shares = {"alone": 0.1, "one": 0.6, "two": 0.3}
    bench, clock = Bench(blind=True), SimpleNamespace(now=0.0)
    clock.monotonic = lambda: clock.now
    seen = []
    with patch("lwstune.tuning.suite_run.time", clock):
        for outcome in bench.tune(
            store, [workload(e, share=share) for e, share in shares.items()], total_budget=100, started=0
        ):
            seen.append((outcome.workload.share, outcome.status, round(bench.job.options.budget)))
            clock.now += 60
    assert seen == [(0.6, "tuned", 100), (0.3, "tuned", 40), (0.1, "skipped", 40)]


@pytest.mark.parametrize(
    ("changes", "turns"),
    [
        ({"specialized": Specialized(reason="the budget ran out", cut_short=True)}, [0.6, 0.3, 0.1, 0.6, 0.3]),
        ({"cut_short": True, "effort": 5, "budget_s": 0.9}, [0.6, 0.3, 0.1, 0.6, 0.3]),
        ({"cut_short": True, "effort": 5, "budget_s": 0.1}, [0.6] * 5),  # it had only what others had left
    ],
)
def test_searches_that_a_whole_budget_cut_short_go_last_and_take_turns(store, changes, turns):
    workloads = [workload(entry, share=share) for entry, share in {"one": 0.6, "two": 0.3, "alone": 0.1}.items()]
    bench, clock = Bench(blind=True), SimpleNamespace(now=0.0)
    bench.changes = changes
    clock.monotonic = lambda: clock.now
    tuned = []
    with patch("lwstune.tuning.suite_run.time", clock):
        for _ in range(5):
            for outcome in bench.tune(store, workloads, total_budget=1, specialize=True, started=clock.now):
                tuned += [outcome.workload.share] * (outcome.status == "tuned")
                clock.now += 1
    assert tuned == turns


@pytest.mark.parametrize(
    ("changes", "blind", "everything", "status"),
    [
        ({}, False, False, "skipped"),
        ({}, True, False, "tuned"),
        ({}, False, True, "tuned"),
        ({"override": True}, False, False, "tuned"),
        ({"default_size": None}, False, False, "skipped"),
        ({"share": None}, False, False, "tuned"),
    ],
)
def test_a_recorded_launch_that_run_cannot_change_is_skipped(store, changes, blind, everything, status):
    recorded = workload("alone", **{"share": 0.5, "default_size": (16,)} | changes)
    (outcome,) = Bench(blind).tune(store, [recorded], unchangeable_too=everything)
    assert outcome.status == status and ("calls barrier" in outcome.note) == (status == "skipped")
