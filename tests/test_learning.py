"""Learning on a real driver: the program cannot tell, and what is learned becomes rows."""

import copy
import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pyopencl as cl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import observed
from layer import observant_app
from lwstune.capture import learned, native
from lwstune.capture.summary import read_summary
from lwstune.errors import InputError
from lwstune.store.database import read_store, scratch_store
from observed import APP, GENEROUS

LEARNED = [
    "events",
    "profiled_events",
    "user_events",
    "out_of_order",
    "threads_on_one_queue",
    "after_a_thread_that_was_passed_on",
    "beside_a_thread_that_is_passed_on",
    "two_queues",
    "sub_buffers_and_maps",
    "images",
    "never_waits",
    "reference_counts",
    "forks",
    "large_buffer",
    "program_released",
]
RACING = "in_place_shift", "large_shift", "data_at_rest"
# It launches until the library has settled a site, which takes as long as the machine makes it take.
UNTIL_SETTLED = """
import glob, os, sys, time
sys.path.insert(0, {folder!r})
from observant_app import App
app, end = App(), time.monotonic() + 60
sums = app.buffer()
kernel = app.kernel("add", sums)
while not glob.glob(os.environ["LWSTUNE_LEARN"] + "/sites/*/*.json") and time.monotonic() < end:
    for _ in range(20):
        app.launch(kernel).wait()
"""
TEN_LAUNCHES = UNTIL_SETTLED.partition("while")[0] + "for _ in range(10): app.launch(kernel).wait()"


def python(script, then=""):
    return sys.executable, "-c", script.format(folder=str(Path(observant_app.__file__).parent)) + then


def live_rows(db):
    with read_store(db) as store:
        return [tuning for tuning in store.tunings(served=True) if tuning.mode == "live"]


@pytest.fixture(scope="module")
def alone():
    return dict(
        line.split(" ", 1)
        for line in subprocess.check_output([*APP, *LEARNED, *RACING], text=True, timeout=120).splitlines()
    )


@pytest.fixture
def learning(queue, tmp_path):
    return os.environ | observed.settings(queue, tmp_path) | {"OPENCL_LAYERS": str(native.library())}


@pytest.fixture(scope="module")
def note(queue, tmp_path_factory):
    folder = tmp_path_factory.mktemp("noted")
    settings = observed.settings(queue, folder) | {"OPENCL_LAYERS": str(native.library())}
    subprocess.run([*APP, "user_events"], env=os.environ | settings, check=True, timeout=120)
    return folder / "home", json.loads(next(folder.glob("home/sites/*/*.json")).read_text())


@pytest.mark.parametrize("scenario", LEARNED)
def test_the_program_cannot_tell(scenario, alone, learning, tmp_path):
    done = subprocess.run([*APP, scenario], env=learning, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == (f"{scenario} {alone[scenario]}\n", "")
    results = learned.read_folder(tmp_path / "home")
    assert results and all(result.result != "differs" and len(result.entrants) > 3 for result in results)


@pytest.mark.parametrize("scenario", RACING)
def test_a_race_is_found_before_any_launch_is_changed(scenario, alone, learning, tmp_path):
    assert subprocess.check_output([*APP, scenario], env=learning, text=True, timeout=120).split()[1] == alone[scenario]
    assert [result.result for result in learned.read_folder(tmp_path / "home")] == ["differs"]


def test_launches_that_crowd_a_cpu_are_left_alone_and_the_summary_says_why(queue, learning, tmp_path):
    (journal := tmp_path / "journal").mkdir()
    subprocess.run([*APP, "many_queues"], env=learning | {"LWSTUNE_JOURNAL": str(journal)}, check=True, timeout=120)
    summary = read_summary(journal)
    is_cpu = bool(queue.device.type & cl.device_type.CPU)
    assert ("too many queues" in list(summary.story("db"))[-1]) == is_cpu == (summary.changed == 0)


def test_a_kernel_that_may_race_is_learned_only_for_the_floats_that_steered_it(learning, tmp_path, store):
    in_order = {"POCL_MAX_PTHREAD_COUNT": "1"}
    command = *APP, "race_at_another_float"
    outputs = {subprocess.check_output(command, env=each | in_order, timeout=120) for each in (os.environ, learning)}
    learned.store_results(store, tmp_path / "home", learned.read_folder(tmp_path / "home"))
    assert len(outputs) == 1 and [row.checked for row in store.tunings()] == [(((1, "00000000"),),)]


def test_run_learns_on_an_empty_database_and_the_next_run_is_served(cli, db, tmp_path):
    def totals(*words):
        ran = cli("run", "--summary", "summary.json", *words, **GENEROUS)
        return json.loads((tmp_path / "summary.json").read_text()), ran.err

    first, story = totals("--", *python(UNTIL_SETTLED))
    assert first["learned"] == 1 and 0 < first["trials"] < first["launches"] and first["changed"] > 0
    assert "of the device time could be changed" in story and "1 site settled" in story and story.count("\n") <= 4
    (row,) = cli("list", "--json").json
    assert (row["config_id"], row["mode"]) == ("add_u32_64_64", "live")
    for words in ([], ["--no-learn"]):
        later, _ = totals(*words, "--", *python(TEN_LAUNCHES))
        assert (later["changed"] + later["kept"], later["trials"]) == (10, 0)


def test_storing_what_was_learned_loads_no_large_library(note, db):
    script = f"""
import sys
from pathlib import Path
from lwstune.capture import judge, learned, running
from lwstune.store import database, plan
with database.open_store({str(db)!r}, create=True) as store:
    added, _ = learned.store_results(store, home := Path({str(note[0])!r}), learned.read_folder(home))
    plan.for_run(store)
print(added > 0, *{{"numpy", "pyopencl", "sqlite_utils"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"


def test_what_a_killed_program_has_learned_is_stored(cli, db):
    cli("run", "--", *python(UNTIL_SETTLED, "os.kill(os.getpid(), 9)"), status=-signal.SIGKILL, **GENEROUS)
    assert len(live_rows(db)) == 1


def test_a_locked_database_costs_one_warning_and_loses_nothing(cli, db, store):
    with closing(sqlite3.connect(db, isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        ran = cli("run", "--", *python(UNTIL_SETTLED, "print('done')"), **GENEROUS)
    assert ran.out == "done\n" and ran.err.count("is locked") == 1 and not live_rows(db)
    cli("run", "--", "true")
    assert len(live_rows(db)) == 1


def test_a_plan_for_any_device_learns_without_python_and_its_folder_is_imported(cli, db, tmp_path):
    cli("run", "--db", "first.db", "--", *python(UNTIL_SETTLED), **GENEROUS)
    cli("export", "--db", "first.db", "--format", "plan", "--device", "any", "-o", "any.plan")
    shipped = {"OPENCL_LAYERS": str(native.library()), "LWSTUNE_PLAN": "any.plan", "LWSTUNE_LEARN": "phone"}
    subprocess.run(python(UNTIL_SETTLED), cwd=tmp_path, env=os.environ | GENEROUS | shipped, check=True)
    assert [cli("import", "--json", "phone").json[0]["added"] for _ in range(2)] == [1, 0]
    assert [row.warrant for row in live_rows(db)] == ["proven"]

    (note,), (source,) = (tmp_path / "phone").glob("sites/*/*.json"), (tmp_path / "phone").glob("sources/*.cl")
    source.write_text(source.read_text() + "\n")
    assert f"{source.name}: this source cannot be used" in cli("import", "--db", "new.db", "phone", status=2).err
    note.write_text(note.read_text()[:-40])
    assert f"{note.name}: it is no note" in cli("import", "--db", "new.db", "phone", status=2).err
    assert "nothing was learned" in cli("import", "--db", "new.db", ".", status=2).err
    assert not (tmp_path / "new.db").exists()


def test_optimize_replays_only_what_it_has_not_learned(cli, db):
    once = "other = app.buffer()\napp.launch(app.kernel('shift', other, sums)).wait()"
    cli("optimize", "--mode", "rapid", "--total-budget", "600", "--", *python(UNTIL_SETTLED, once))
    assert {row["config_id"].split("_")[0]: row["mode"] for row in cli("list", "--json").json} == {
        "add": "live",
        "shift": "rapid",
    }


@given(st.data())
def test_a_note_with_any_value_in_any_place_is_stored_or_refused(tmp_path_factory, note, data):
    (folder, fields), anything = note, st.recursive(st.none() | st.integers() | st.text(max_size=4), st.lists)
    changed = place = copy.deepcopy(fields)
    while isinstance(
        place[key := data.draw(st.sampled_from([*place] if place is changed else range(len(place))))], list
    ):
        if not place[key] or data.draw(st.booleans()):
            break
        place = place[key]
    place[key] = data.draw(anything)
    (path := tmp_path_factory.mktemp("note") / "site.json").write_text(json.dumps(changed))
    with suppress(InputError), scratch_store("scratch") as store:
        added, unproven = learned.store_results(store, folder, [learned.read_result(path)])
        assert len(list(store.tunings(full=True))) == added == 1 - len(unproven)
