"""What the library learns, on a SIMULATED GPU whose times are exact. test_learning.py has a real driver."""

import signal
from dataclasses import replace

import pytest

import stand_in
from lwstune.capture import journal, native
from lwstune.capture.launches import read_launches
from lwstune.capture.summary import launches_in
from lwstune.source.facts import Races
from lwstune.store.plan_file import PlanRow
from simulated import MAY_RACE, PROVEN, Learner


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Learner(tmp_path_factory.mktemp("learner"), native.library())


@pytest.fixture
def learner(built, tmp_path):
    return built.keep_in(tmp_path)


@pytest.mark.parametrize("best", [2, 16, 64, 256])
def test_it_settles_on_the_best_size_and_the_next_run_starts_there(learner, best):
    assert learner(200, best=best).widths[-50:] == [best] * 50
    (result,) = learner.results()
    assert result.size_of(result.entrants[result.winner]) == (best,) and result.winner_ns == 120000
    assert learner(5, best=best).widths == [best] * 5


def test_a_recording_times_the_programs_own_size_even_if_another_has_been_learned(learner, tmp_path):
    learner(200)
    (journal := tmp_path / "journal").mkdir()
    assert learner(5, LWSTUNE_JOURNAL=journal, LWSTUNE_RECORD=10**7).widths == [4] + [64] * 4
    (recorded,) = read_launches(journal, 10**7).recorded
    assert recorded.ns == 5 * learner.results()[0].own_ns


def test_the_programs_own_size_stays_where_nothing_beats_it(learner):
    assert learner(200, best=4).widths[-100:] == [4] * 100
    assert [result.winner for result in learner.results()] == [0]


@pytest.mark.parametrize(("stored_ns", "races"), [(118_000, False), (100_000, True), (200_000, True)])
def test_a_size_as_good_as_one_stored_for_another_of_the_programs_needs_no_race(learner, stored_ns, races):
    row = PlanRow(stand_in.tuning(1024, 16, own=8, group_blind=True, time_ns=stored_ns), PROVEN)
    assert (set(learner(200, best=4, rows=[row]).widths) != {4}) == races == bool(learner.results())


def test_short_runs_go_on_where_the_last_one_stopped(learner):
    runs = [learner(12).widths for _ in range(12)]
    assert runs[-1] == [64] * 12 and len(learner.results()) == 1


@pytest.mark.parametrize(
    "verdict",
    [
        None,
        replace(PROVEN, group_blind=False),
        replace(PROVEN, races=Races("", access="")),  # nobody knows what it writes
        replace(MAY_RACE, built_ins=frozenset({"get_global_size"})),  # no size and no split can reorder its items
    ],
)
def test_nothing_is_tried_without_a_proof_and_a_check(learner, verdict):
    assert set(learner(200, verdict=verdict).widths) == {4} and not learner.results()


def test_a_site_whose_output_differs_is_left_alone_for_good(learner):
    for _ in range(2):
        ran = learner(200, SIMULATED_WRONG=4)
        assert set(ran.widths) == {4} and ran.output == 2
    assert [(result.result, result.winner) for result in learner.results()] == [("differs", 0)]


def test_a_size_that_the_driver_refuses_costs_only_its_trial(learner):
    assert learner(200, size=13 * 16, best=14).widths[-1] == 16


def test_a_size_that_a_process_died_with_is_never_tried_again(learner):
    learner(200, SIMULATED_FATAL=32, status=-signal.SIGKILL)
    for _ in range(2):
        widths = learner(200, SIMULATED_FATAL=32).widths
        assert 32 not in widths and widths[-1] == 64


def test_private_memory_bounds_the_group(learner):
    assert max(learner(200, best=256, verdict=replace(PROVEN, private_bytes=1 << 15)).widths) == 32


def test_integers_that_recur_split_a_site_and_a_counter_does_not(learner, tmp_path):
    learner(600, modes=3)
    assert sorted(result.pinned[4] for result in learner.results()) == ["00000000", "01000000", "02000000"]
    (tmp_path / "counting").mkdir()
    assert learner.keep_in(tmp_path / "counting")(200, modes=10**6).widths[-1] == 64
    assert [result.pinned for result in learner.results()] == [{}]
    assert learner(3, modes=10**6).widths == [64] * 3


def test_a_kernel_that_may_race_is_left_alone_if_a_counter_steers_it(learner):
    assert set(learner(300, modes=10**6, verdict=replace(MAY_RACE, deciding=(4,))).widths) == {4}
    assert learner(300, size=512, modes=10**6, verdict=MAY_RACE).widths[-1] == 64
    assert [result.may_race for result in learner.results()] == [True]


def test_with_no_allowance_a_short_run_makes_no_trial(learner):
    assert set(learner(30, LWSTUNE_ALLOWANCE_MS=0).widths) == {4}


def test_a_size_that_saves_less_than_it_costs_to_serve_does_not_win(learner):
    assert learner(5000, SIMULATED_SPEED=1200, LWSTUNE_ALLOWANCE_MS=10**6).widths[-1] == 4
    assert [(result.result, result.winner) for result in learner.results()] == [("settled", 0)]


def test_a_short_launch_that_is_passed_on_while_it_waits_is_learned_in_the_end(learner):
    widths = learner(30000, SIMULATED_SPEED=200, LWSTUNE_ALLOWANCE_MS=0, pause_us=1).widths
    assert set(widths[:300]) == {4} and widths[-1] == 64


@pytest.mark.parametrize("threads", [1, 4])
def test_launches_that_are_passed_on_are_counted_with_their_time(learner, tmp_path, threads):
    learner(20000, threads=threads, modes=3, best=4, SIMULATED_SPEED=40, LWSTUNE_JOURNAL=tmp_path)
    (counted,) = journal.read(tmp_path)
    assert launches_in(counted) == 20000 * threads
    assert sum(counted.values[28:56]) == pytest.approx(3000 * 20000 * threads, rel=0.05)


def test_a_launch_that_is_passed_on_and_fails_is_not_counted(learner, tmp_path):
    learner(5000, verdict=None, SIMULATED_SPEED=40, SIMULATED_FAILS_AFTER=1000, LWSTUNE_JOURNAL=tmp_path)
    assert list(map(launches_in, journal.read(tmp_path))) == [1000]


def test_a_rare_site_keeps_its_size_among_launches_that_are_passed_on(learner):
    learner(200, RARE_EVERY=1)
    learner(5000, best=4, SIMULATED_SPEED=40)
    widths = learner(60000, best=4, SIMULATED_SPEED=40, RARE_EVERY=6000).widths
    assert [at for at, width in enumerate(widths) if width != 4] == list(range(5999, 60000, 6000))


def test_sizes_that_lose_by_the_wall_clock_are_taken_back(learner):
    widths = learner(4000, pause_us=100, SIMULATED_IDLE=1).widths
    assert 64 in widths and widths[-100:] == [4] * 100
    assert [(result.result, result.winner) for result in learner.results()] == [("taken back", 0)]


def test_sizes_that_win_by_the_wall_clock_stay(learner):
    widths = learner(4000, pause_us=100).widths
    assert 4 in widths[200:] and widths[-100:] == [64] * 100


def test_the_watch_withholds_a_much_faster_size_only_briefly(learner):
    widths = learner(4000, best=256, pause_us=20).widths
    assert widths[-1] == 256 and widths.count(4) < 200


def test_a_damaged_note_is_learned_again(learner):
    learner(200)
    (note,) = learner.home.glob("sites/*/*.json")
    note.write_text(note.read_text().replace("40000000", "20000000"))
    widths = learner(200).widths
    assert widths[0] == 4 and widths[-1] == 64


def test_a_folder_that_cannot_be_written_costs_one_warning(learner):
    learner.home.write_text("a file")
    assert learner(200, warning="lasts only for this run").widths[-1] == 64


def test_launches_that_hardly_recur_leave_no_files(learner):
    learner(60000, size="64+")
    assert not list(learner.home.glob("sites/*/*"))
