"""What is kept of a program, and the figures worked out from it."""

import json
import random
import shutil
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from lwstune.capture import pace, running
from lwstune.cli.results import report_program
from lwstune.families import multiply
from lwstune.store import program_rows
from lwstune.store.programs import part_for
from lwstune.workload.gains import Account, Part
from lwstune.workload.key import compact_json, digest
from records import board, made_up, reported

APP = """
import pyopencl as cl
queue = cl.CommandQueue(context := cl.Context([cl.get_platforms()[{}].get_devices()[{}]]))
k = cl.Program(context, "kernel void k(global int *o) {{ o[get_global_id(0)] = {}; }}").build().k
out = cl.Buffer(context, cl.mem_flags.READ_WRITE, 1024)
for _ in range(3):
    k(queue, (256,), (1,), out).wait()
"""


def launch(name, share, **changes):
    workload = replace(multiply.operation("f32", [8]).workload, config_id=name, built_in=None, program="app")
    return made_up(replace(workload, share=share), board(), (2, 1, 1), **{"group_blind": True} | changes)[0]


def record(store, tunings, *others):
    store.merge(tunings)
    parts = [*(part_for(tuning, "waiting", "it is not tuned") for tuning in tunings), *others]
    return report_program(store.path, "app", [board().id], parts)


@pytest.fixture
def app(queue, tmp_path):
    import pyopencl as cl

    def app(value):
        platform = queue.device.platform
        place = cl.get_platforms().index(platform), platform.get_devices().index(queue.device)
        (tmp_path / "app.py").write_text(APP.format(*place, value))
        return "--", sys.executable, "app.py"

    return app


def test_a_programs_gain_is_weighted_by_share_and_the_rest_is_explained(store):
    own_size = {"group_blind": False, "default_size": (1, 1, 1), "group_reason": "calls barrier"}
    said = record(store, [launch("a", 0.5), launch("b", 0.3, **own_size), launch("c", 0.15, time_ns=2000)])
    assert said[:3] == [
        "app: expected gain in device time 1.33x; 50% of it gets a faster size.",
        "  left alone: 30% in pixelwise_mul: it is not group-blind: calls barrier",
        "  left alone: 15% in pixelwise_mul: no other size was faster",
    ]
    assert said[3].startswith("  left alone: 5% in other launches")


def test_rounded_shares_make_the_whole():
    for count in range(1, 300, 7):
        account = Account(Part("k", "left", share=random.Random(n).random() ** 8) for n in range(count))
        assert sum(account.tenths) == 1000
        assert all(abs(t - 1000 * part.share) < 1 for t, part in zip(account.tenths, account.parts, strict=True))


def test_programs_travel_with_an_export_and_the_later_one_stays(cli, store, tmp_path):
    record(store, [], Part("k", "left", "it calls barrier", 1))
    cli("export", "-o", "first.jsonl")
    record(store, [launch("a", 0.5, built_in=True)], Part("k", "left", "it calls barrier", 0.5))
    cli("export", "-o", "second.jsonl")
    for name, files in ("a.db", ["first.jsonl", "second.jsonl"]), ("b.db", ["second.jsonl", "first.jsonl"]):
        cli("import", "--db", name, *files)
        assert reported(cli, tmp_path, "--db", name)["programs"] == reported(cli, tmp_path)["programs"]
    assert '"type":"program"' not in cli("export", "--slim").out
    (tmp_path / "bad.jsonl").write_text((tmp_path / "first.jsonl").read_text().replace('"saved":0.0', '"saved":2'))
    assert "line 2" in cli("import", "bad.jsonl", status=2).err
    cli("prune", "--served", "--device", "Mali")
    assert not list(store.programs())


def test_the_programs_of_format_2_are_kept(cli, db, tmp_path):
    shutil.copy(Path(__file__).parent / "fixtures" / "format-2.db", db)
    with closing(sqlite3.connect(db)) as old, old:
        *device, name, key, scalars = old.execute(
            "SELECT platform, model, compute_units, config_id, launch_key, scalars FROM tunings t JOIN devices d "
            "ON d.id = device_id WHERE standing = 2 AND kernel = 'scale'"
        ).fetchone()
        tuned = digest(compact_json((name, key, json.loads(scalars))))
        for row in (tuned, 0.75, ""), ("other", 0.25, "sum is not group-blind: calls barrier"):
            old.execute("INSERT INTO program_launches VALUES (?, 'app', ?, ?, ?)", (compact_json(device), *row))
    ((story,),) = (program["stories"] for program in reported(cli, tmp_path)["programs"])
    assert [(line["kernel"], line["percent"]) for line in story["kernels"]["lines"]] == [
        ("scale", "75%"),
        ("sum", "25%"),
    ]
    assert "no warrant" in story["left"]["lines"][0]["reason"]
    assert len(story["rows"]) == 1 and story["left"]["lines"][-1]["reason"] == "it is not group-blind: calls barrier"


def test_the_page_follows_a_program_through_optimize_run_and_an_edit(cli, app, tmp_path):
    said = cli("optimize", "--mode", "rapid", *app("1")).err
    cli("run", *app("1"))
    ((run, recording),) = (program["stories"] for program in reported(cli, tmp_path)["programs"])
    assert f"device time {recording['gain']}" in said if recording["gain"] else "no gain" in said
    assert (run["launches"], run["run"]["pace"][-1][1], len(run["rows"])) == (3, 3, 1)
    assert run["rows"] == recording["rows"]
    assert "no gain" in cli("optimize", *app("get_local_id(0)")).err
    ((recording, _),) = (program["stories"] for program in reported(cli, tmp_path)["programs"])
    assert (recording["gain"], recording["states"], recording["rows"]) == ("", {"left": "100%"}, [])


def test_noting_a_run_keeps_its_plan_unless_another_wrote_meanwhile(store, tmp_path, monkeypatch):
    def plan():
        return running._plan_for(store.path, tmp_path / "spare", tmp_path)

    def note(number):
        running._note({"name": "app", "devices": [], "kind": "run", "seen_at": str(number)}, store.path, tmp_path)

    first = plan()
    for number in range(3):
        note(number)
        assert plan() == first
    store.merge([launch("a", None)])
    note(3)
    assert (second := plan()) != first

    def put_after_another(connection, program, put=program_rows.put):
        connection.commit()
        store.merge([launch("b", None)])
        put(connection, program)

    monkeypatch.setattr(program_rows, "put", put_after_another)
    note(4)
    assert plan() != second


def test_a_run_that_learns_nothing_leaves_an_older_or_locked_database_alone(cli, app, db):
    shutil.copy(old := Path(__file__).parent / "fixtures" / "format-2.db", db)
    cli("run", *app("get_local_id(0)"))
    assert Path(db).read_bytes() == old.read_bytes()
    with closing(sqlite3.connect(db, isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        assert "locked" not in cli("run", *app("get_local_id(0)")).err


def test_a_run_of_days_keeps_few_points_spread_over_it(tmp_path, monkeypatch):
    now = 0.0
    monkeypatch.setattr(pace.time, "monotonic", lambda: now)
    watched = pace.Pace(tmp_path)
    while now < 3 * 86400:
        now += watched._interval
        watched.sample()
    times = [point[0] for point in watched.points]
    assert len(times) <= pace.MOST_POINTS and max(map(float.__sub__, times[1:], times)) < now / 30
