"""Tunings of a built-in kernel that a later release has rewritten."""

import pytest

from lwstune import Tunings, TuningWarning
from lwstune.families import winograd
from lwstune.runtime import matching
from lwstune.runtime.released_codes import CODES
from lwstune.store import jsonl
from lwstune.suite import load_suites
from lwstune.workload import sizes
from records import board, made_up

WORKLOAD = winograd.operation("f32", (1, 14, 14, 64)).workload
EARLIER = CODES[WORKLOAD.kernel][-1]
LIMITS = sizes.device_limits(board())


def answers(workload=WORKLOAD):
    return [Tunings().lookup(board(), workload.config_id), Tunings().resolve(board(), workload.launch, LIMITS)]


def test_they_are_stale_until_tuned_again(store, cli):
    store.merge(made_up(WORKLOAD, board(), (16, 4, 1), code=EARLIER)[:1])
    with pytest.warns(TuningWarning, match="earlier release's kernel"):
        assert [hit[:3] for hit in answers()] == [("stale", (16, 4, 1), (64, 16, 1))] * 2
    assert [row["local_size"] for row in cli("list", "--json").json] == [[16, 4, 1]]
    store.merge(made_up(WORKLOAD, board(), (8, 8, 1), day=2))
    assert [hit[:2] for hit in answers()] == [("exact", (8, 8, 1))] * 2
    assert store.db.execute("SELECT local_x FROM best_sizes").fetchall() == [(8,)]


def test_a_later_tuning_by_the_earlier_release_does_not_displace_this_one(store):
    store.merge(made_up(WORKLOAD, board(), (8, 8, 1)) + made_up(WORKLOAD, board(), (16, 4, 1), 2, code=EARLIER)[:1])
    assert [hit[:2] for hit in answers()] == [("exact", (8, 8, 1))] * 2


def test_with_another_geometry_they_give_a_legal_nearest_size(store):
    store.merge(made_up(WORKLOAD, board(), (16, 4, 1), code=EARLIER, global_size=(16, 16, 1))[:1])
    hit = Tunings().resolve(board(), WORKLOAD.launch, LIMITS)
    assert hit.status == "nearest" and hit.global_size == sizes.round_up(WORKLOAD.global_size, hit.local_size)
    assert sizes.why_illegal(hit.local_size, hit.global_size, False, LIMITS) is None


def test_code_that_no_release_had_is_not_served(store):
    store.merge(made_up(WORKLOAD, board(), (16, 4, 1), code="0" * 32)[:1])
    assert [(hit.status, hit.reason[:12]) for hit in answers()] == [("miss", "code differs")] * 2


def test_the_reference_tunings_answer_every_bundled_workload(store, request):
    folder = request.config.rootpath / "tuning_db"
    workloads = load_suites([str(path) for path in (folder / "suites").glob("*.toml")])
    for name in ("nvidia-h200", "pocl-epyc"):
        records = list(jsonl.read(folder / f"{name}.jsonl"))
        store.merge(records)
        limits = sizes.Limits(4096, (4096,) * 3)
        for workload in workloads:
            hit = matching.by_launch(store.reader, records[0].device, limits, workload.launch, None)
            assert hit.status == "exact", (name, workload.config_id)
