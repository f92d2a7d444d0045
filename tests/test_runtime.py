import itertools
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lwstune import Tunings, TuningWarning
from lwstune.families import multiply
from lwstune.runtime import matching
from lwstune.runtime import tunings as runtime
from lwstune.store.database import open_store
from lwstune.workload import fitting, sizes
from lwstune.workload.device import identify
from support import board, made_up

WORKLOAD = multiply.operation("f32", [2, 13, 27]).workload
ID = WORKLOAD.config_id
LIMITS = sizes.device_limits(board())


def test_an_exact_hit_has_the_global_size_to_launch_with(store):
    store.merge(made_up(WORKLOAD, board(), (4, 4, 1)))
    assert Tunings().lookup(board(), ID)[:3] == ("exact", (4, 4, 1), (8, 16, 2))


def test_looking_up_loads_no_heavy_library(store, db):
    store.merge(made_up(WORKLOAD, board(), (4, 4, 1)))
    program = f"""
import sys, types, lwstune
device = types.SimpleNamespace(**{board()._asdict() | {"platform": None}})
device.platform = types.SimpleNamespace(**{board().platform._asdict()})
print(lwstune.Tunings().lookup(device, {ID!r}).status, *{{"numpy", "pyopencl", "sqlite_utils"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "exact\n"


def test_a_miss_names_the_part_and_the_file(store, db):
    store.merge(made_up(WORKLOAD, board(), (4, 4, 1)))
    tunings, launch = Tunings(nearest=False), WORKLOAD.launch
    misses = {
        "device differs": tunings.lookup(board(units=4), ID),
        "nothing is stored": tunings.lookup(board(), "other"),
        "global size": tunings.lookup(board(), ID, [7, 13, 3]),
        "code differs": tunings.resolve(board(), launch._replace(code="edited"), LIMITS),
        "build options": tunings.resolve(board(), launch._replace(options=("-DX",)), LIMITS),
        "integer arguments": tunings.resolve(board(), launch._replace(scalars=((6, 1),)), LIMITS),
    }
    for part, hit in misses.items():
        assert (hit.status, hit.local_size) == ("miss", None)
        assert part in hit.reason and str(db) in hit.reason


def test_a_built_in_tuned_by_another_release_is_a_miss(store):
    store.merge(made_up(WORKLOAD, board(), (4, 4, 1), code="of an older kernel"))
    assert "code differs" in Tunings().lookup(board(), ID).reason


def test_a_shared_config_id_is_ambiguous_until_narrowed(store):
    four, five = (multiply.operation("f32", [n, 3, 9, 9]).workload for n in (4, 5))
    store.merge(made_up(four, board(), (1, 1, 4)) + made_up(five, board(), (1, 1, 5)))
    assert "ambiguous" in Tunings().lookup(board(), four.config_id).reason
    assert Tunings().lookup(board(), four.config_id, global_size=(3, 9, 15)).local_size == (1, 1, 5)


def test_two_devices_with_one_name_have_their_own_rows(store):
    small, large = board("Intel(R) UHD 'x'", 24), board("Intel(R) UHD 'x'", 96)
    store.merge(made_up(WORKLOAD, small, (2, 1, 1)) + made_up(WORKLOAD, large, (4, 1, 1)))
    assert [Tunings().lookup(device, ID).local_size for device in (small, large)] == [(2, 1, 1), (4, 1, 1)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (board(driver="r1"), board(driver="r2")),
        (
            board("AMD Radeon RX 6800 (navi21, LLVM 15.0.6, DRM 3.49, 6.1.0-13-amd64)"),
            board("AMD Radeon RX 6800 (navi21, LLVM 17.0.1, DRM 3.54, 6.5.3-1)"),
        ),
        (
            board("AMD TAHITI (DRM 2.50.0 / 4.19.0-6-amd64, LLVM 7.0.1)"),
            board("AMD TAHITI (DRM 2.51.0 / 5.10.0-8-amd64, LLVM 11.0.1)"),
        ),
        (board("llvmpipe (LLVM 15.0.6, 256 bits)"), board("llvmpipe (LLVM 16.0.0, 256 bits)")),
    ],
)
def test_after_a_software_update_the_size_is_stale_with_one_warning(store, before, after):
    other = multiply.operation("f32", [64]).workload
    store.merge(made_up(WORKLOAD, before, (4, 4, 1)) + made_up(other, before, (4, 1, 1)))
    tunings = Tunings()
    with pytest.warns(TuningWarning, match="driver differs") as caught:
        hits = [tunings.lookup(after, config_id) for config_id in (ID, other.config_id)]
    assert len(caught) == 1
    assert [hit[:2] for hit in hits] == [("stale", (4, 4, 1)), ("stale", (4, 1, 1))]


def test_a_stale_size_that_is_no_longer_legal_is_a_miss(store):
    store.merge(made_up(WORKLOAD, board(), (8, 16, 2)))
    assert "not legal" in Tunings().lookup(board(driver="r2", max_items=64), ID).reason


def test_adreno_models_are_told_apart_by_their_version():
    models = {
        identify(board("QUALCOMM Adreno(TM)")._replace(version=f"OpenCL 2.0 Adreno(TM) {n}")).model for n in (630, 740)
    }
    assert models == {"QUALCOMM Adreno(TM) 630", "QUALCOMM Adreno(TM) 740"}


def test_an_untuned_shape_gets_a_legal_nearest_size_unless_that_is_off(store, monkeypatch):
    tuned, thin = (multiply.operation("f32", shape).workload for shape in ([1024, 1024], [3, 1024]))
    store.merge(made_up(tuned, board(), (16, 16, 1)))
    hit = Tunings().resolve(board(), thin.launch, LIMITS)
    assert hit.status == "nearest" and hit.local_size[1] <= 4
    assert sizes.why_illegal(hit.local_size, hit.global_size, False, LIMITS) is None
    monkeypatch.setenv("LWSTUNE_NEAREST", "0")
    assert Tunings().resolve(board(), thin.launch, LIMITS, thin.preferred)[:2] == ("miss", None)


def test_a_mistyped_path_is_named_and_not_created(tmp_path):
    path = tmp_path / "what? 100% #1.db"
    assert str(path) in Tunings(path).lookup(board(), ID).reason
    assert not list(tmp_path.iterdir())
    with open_store(path, create=True) as store:
        store.merge(made_up(WORKLOAD, board(), (4, 4, 1)))
    assert Tunings(path).lookup(board(), ID).status == "exact"


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(statement)


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "cut off": lambda path: path.write_bytes(path.read_bytes()[:8192]),
    "cut off in its last page": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "text": lambda path: path.write_text("not a database\n" * 100),
    "foreign": lambda path: (path.unlink(), run_sql(path, "CREATE TABLE tunings (x)")),
    "newer": lambda path: run_sql(path, "PRAGMA user_version = 99"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_an_unusable_file_warns_once_and_commands_leave_it_alone(db, cli, damage):
    with open_store(db, create=True) as store:
        store.merge(made_up(WORKLOAD, board(), (4, 4, 1)))
    DAMAGE[damage](db)
    before, tunings = db.read_bytes(), Tunings()
    with pytest.warns(TuningWarning, match="cannot be used") as caught:
        assert [tunings.lookup(board(), config_id)[:2] for config_id in (ID, "other")] == [("miss", None)] * 2
    assert len(caught) == 1
    assert str(db) in cli("tune", "smoke", status=2).err
    assert db.read_bytes() == before


def test_a_damaged_row_is_a_miss(store, db):
    store.merge(made_up(WORKLOAD, board(), (4, 4, 1)))
    run_sql(db, "UPDATE tunings SET scalars = '{', local_x = 'wide'")
    with pytest.warns(TuningWarning):
        assert Tunings().lookup(board(), ID).status == "miss"


def test_a_locked_database_is_a_miss_that_is_not_remembered(store, monkeypatch):
    store.merge(made_up(WORKLOAD, board(), (4, 4, 1)))
    assert runtime.LOCK_WAIT_S < 1
    tunings = Tunings()
    store.connection.execute("BEGIN EXCLUSIVE")
    with pytest.warns(TuningWarning, match="locked"):
        assert tunings.lookup(board(), ID).status == "miss"
    store.connection.execute("COMMIT")
    assert "locked" in tunings.lookup(board(), "other").reason  # it does not wait again so soon
    later = runtime.time.monotonic() + runtime.RETRY_LOCKED_S
    monkeypatch.setattr(runtime.time, "monotonic", lambda: later)
    assert tunings.lookup(board(), ID).status == "exact"


def test_answers_are_remembered_until_refresh(store):
    tunings = Tunings()
    assert tunings.lookup(board(), ID).status == "miss"
    tuning, source = made_up(WORKLOAD, board(), (4, 4, 1))
    store.merge([msgspec.structs.replace(tuning, local_size=None), source])
    assert tunings.lookup(board(), ID).status == "miss"
    tunings.refresh()
    with warnings.catch_warnings(action="error"):
        assert tunings.lookup(board(), ID)[:3] == ("exact", None, (7, 13, 2))


def test_a_fork_waits_for_another_threads_lookup(store):
    """The child would inherit SQLite's mutexes in whatever state that thread had them."""
    store.merge(made_up(WORKLOAD, board(), (4, 4, 1)))
    program = f"""
import os, threading, time
from lwstune import Tunings
from records import board
inside, left = threading.Event(), []
def slow_query(reader):
    inside.set()
    time.sleep(0.2)
    left.append(True)
threading.Thread(target=Tunings()._read, args=[slow_query]).start()
inside.wait()
if not os.fork():
    print(left, Tunings().lookup(board(), {ID!r}).status, flush=True)
    os._exit(0)
os.wait()
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parent, text=True, timeout=60)
    assert printed == "[True] exact\n"


def test_lookups_and_the_c_query_read_no_history(store):
    """Counted in steps of SQLite's virtual machine, which no other process can disturb."""

    def steps():
        count = itertools.count()
        store.connection.set_progress_handler(lambda: next(count) < 0, 1)
        assert matching.by_config_id(store.reader, board().id, LIMITS, "k", None)[0].status == "exact"
        query = "SELECT * FROM best_sizes WHERE platform = ? AND model = ? AND compute_units = ? AND config_id = 'k'"
        assert len(store.connection.execute(query, board().id.kind).fetchall()) == 1
        store.connection.set_progress_handler(None, 1)
        return next(count)

    def history(runs):
        for run in runs:
            when = f"2026-01-01T00:00:00.{run:06}Z"
            changes = {"config_id": "k", "built_in": False, "tuned_at": when, "code": str(run // 3)}
            yield made_up(WORKLOAD, board(driver="r1" if run % 3 == 2 else str(run)), (4, 4, 1), **changes)[0]

    store.merge(history(range(9)))
    few = steps()
    store.merge(history(range(9, 300)))
    assert steps() <= 1.1 * few


@given(
    st.lists(st.integers(1, 3000), min_size=1, max_size=3),
    st.booleans(),
    st.booleans(),
    st.lists(st.tuples(st.integers(1, 64), st.integers(1, 16)), min_size=1, max_size=4),
)
def test_the_quick_fit_is_as_good_as_trying_every_candidate(extents, guarded, is_cpu, models):
    extents, limits = tuple(extents), sizes.Limits(256, (256, 256, 64), 4, is_cpu, 32)
    wishes = [fitting.resemble(model, (512, 512), extents, limits) for model in models]
    pool = sizes.candidates(extents, guarded, limits)
    quick, thorough = fitting.fit(extents, guarded, limits, wishes), fitting.best_fit(pool, wishes)
    assert quick in pool
    assert sum(wish(quick) for wish in wishes) == pytest.approx(sum(wish(thorough) for wish in wishes))
