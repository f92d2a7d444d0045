"""Tunings of a built-in kernel that a later release has rewritten."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from lwstune import Tunings
from lwstune.families import winograd
from lwstune.runtime import matching
from lwstune.store import jsonl
from lwstune.store.database import open_store
from lwstune.suite import load_suites
from lwstune.workload import sizes
from records import board, made_up

WORKLOAD = winograd.operation("f32", (1, 14, 14, 64)).workload
EARLIER = "0" * 32
LIMITS = sizes.device_limits(board())


def answers():
    return [Tunings().lookup(board(), WORKLOAD.config_id), Tunings().resolve(board(), WORKLOAD.launch, LIMITS)]


def best_sizes(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT kernel, local_x FROM best_sizes WHERE NOT old_spelling").fetchall()


def test_they_are_history_until_tuned_again(store, cli, db):
    store.merge(made_up(WORKLOAD, board(), (16, 4, 1), code=EARLIER)[:1])
    assert [(hit.status, hit.local_size, hit.reason[:12]) for hit in answers()] == [("miss", None, "code differs")] * 2
    assert [row["local_size"] for row in cli("list", "--json").json] == [[16, 4, 1]]
    with open_store(db) as reopened:
        assert best_sizes(db) == [] and [hit.status for hit in answers()] == ["miss"] * 2
        reopened.merge(made_up(WORKLOAD, board(), (8, 8, 1), day=2))
    assert [hit[:2] for hit in answers()] == [("exact", (8, 8, 1))] * 2
    assert best_sizes(db) == [(WORKLOAD.kernel, 8)]


def test_a_later_tuning_by_the_earlier_release_does_not_displace_this_one(store, cli, tmp_path):
    store.merge(made_up(WORKLOAD, board(), (8, 8, 1)))
    with (tmp_path / "earlier.jsonl").open("w") as file:
        jsonl.write(made_up(WORKLOAD, board(), (16, 4, 1), 2, code=EARLIER)[:1], file)
    cli("import", "earlier.jsonl")
    assert [hit[:2] for hit in answers()] == [("exact", (8, 8, 1))] * 2


@pytest.mark.parametrize("name", ["format-1.db", "format-2.db"])
def test_a_released_database_keeps_them_and_serves_none(name, db, request):
    shutil.copy(request.config.rootpath / "tests" / "fixtures" / name, db)
    with closing(sqlite3.connect(db)) as released, released:
        released.execute("UPDATE tunings SET kernel = 'pixelwise_mul', variant = 'f32 f32'")
        if name != "format-1.db":
            released.execute("UPDATE tunings SET built_in = 1")
        assert released.execute("SELECT 1 FROM best_sizes").fetchone()
    with open_store(db) as store:
        kept = [found for found in store.stored() if found.tuning.built_in]
    assert kept and not any(found.standing for found in kept)
    assert best_sizes(db) == []


def test_the_reference_tunings_answer_every_bundled_workload(store, request):
    folder = request.config.rootpath / "tuning_db"
    workloads = load_suites([str(path) for path in (folder / "suites").glob("*.toml")])
    for name in ("nvidia-h200", "pocl-epyc"):
        records = list(jsonl.read(folder / f"{name}.jsonl"))
        store.merge(records)
        limits = sizes.Limits(4096, (4096,) * 3)
        for workload in workloads:
            hit = matching.by_launch(store.reader, records[0].device, limits, workload.launch, None, builds=True)
            assert hit.status == "exact", (name, workload.config_id)
