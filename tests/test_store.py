import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import msgspec
import pytest

from lwstune import Tunings
from lwstune.families import multiply
from lwstune.store import exchange, jsonl
from lwstune.store.database import open_store
from lwstune.store.selection import Selection
from lwstune.workload.results import Tuning
from support import board, made_up

FIXTURES = Path(__file__).parent / "fixtures"
WORKLOAD = multiply.operation("f32", [2, 13, 27]).workload


def test_a_tuning_comes_back_whole(store):
    evidence = {"sharing": ((0, 2, -4),), "checked": (((1, "01000000"),),), "macros": (("A", True, None),)}
    entries = made_up(WORKLOAD, board(), (4, 4, 1), budget_s=2.0, cut_short=True, **evidence)
    assert (store.merge(entries), store.merge(entries)) == (1, 0)
    assert list(exchange.entries(store, Selection())) == entries


def test_the_view_and_the_runtime_serve_the_more_thorough_then_the_newer(store):
    for day, size, effort in [(1, (1, 1, 1), 30), (2, (2, 1, 1), 30), (3, (4, 1, 1), 10)]:
        store.merge(made_up(WORKLOAD, board(), size, day, effort=effort))
    assert store.db.execute("SELECT local_x, global_x, speedup FROM best_sizes").fetchall() == [(2, 8, 2.0)]
    assert Tunings().lookup(board(), WORKLOAD.config_id).local_size == (2, 1, 1)
    assert [tuning.local_size for tuning in store.tunings(served=True)] == [(2, 1, 1)]


def test_a_failed_merge_leaves_nothing(store):
    def entries():
        yield from made_up(WORKLOAD, board(), (4, 4, 1))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.merge(entries())
    assert [table.count for table in store.db.tables] == [0] * 8


WRITER = """
import os, sys
if sys.argv[2] == "absent":
    del os.link
elif sys.argv[2] == "refused":
    def refuse(*paths):
        raise PermissionError(1, "Operation not permitted")
    os.link = refuse
from lwstune.store.selection import Selection
from records import board, made_up
from lwstune.families import multiply
from lwstune.store.database import open_store
print(flush=True)
sys.stdin.read()
for row in range(1, 6):
    with open_store(None, create=True) as store:
        store.merge(made_up(multiply.operation("f32", [int(sys.argv[1]), row]).workload, board(), None))
"""


@pytest.mark.parametrize("hard_links", [["present"], ["absent", "refused"]])
def test_sixteen_processes_create_and_write_while_one_reads(db, hard_links):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parent}
    commands = [[sys.executable, "-c", WRITER, str(n), hard_links[n % len(hard_links)]] for n in range(1, 17)]
    writers = [subprocess.Popen(command, **options) for command in commands]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", ".*locked")
        while any(writer.poll() is None for writer in writers):
            assert Tunings().lookup(board(), "absent").status == "miss"
    assert [writer.returncode for writer in writers] == [0] * 16
    with open_store(db) as store:
        assert len(list(store.tunings(served=True))) == 80
    assert [path.name for path in db.parent.iterdir()] == [db.name]


READER = """
import os, sys
from lwstune.store.selection import Selection
from records import board
from lwstune import InputError
from lwstune import Tunings
from lwstune.source import bundled as source
from lwstune.store.database import open_store, read_store
source.bundled_source("pixelwise_mul.cl")
if os.getuid() == 0:  # who may write anywhere
    os.setuid(65534)
print(Tunings(sys.argv[1]).lookup(board(), sys.argv[2]).status)
with read_store(sys.argv[1]) as store:
    print(len(list(store.tunings())))
try:
    with open_store(sys.argv[1]):
        pass
except InputError as error:
    print(error)
"""


@pytest.mark.parametrize("format_1", [False, True])
def test_a_read_only_folder_is_read(format_1):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "shipped.db"
        with open_store(path, create=True) as store:
            store.merge(made_up(WORKLOAD, board(), (4, 4, 1)))
        if format_1:
            shutil.copy(FIXTURES / "format-1.db", path)
        path.chmod(0o444)
        os.chmod(folder, 0o555)
        lines = subprocess.check_output(
            [sys.executable, "-c", READER, path, "scale_f32_64_48" if format_1 else WORKLOAD.config_id],
            cwd=Path(__file__).parent,
            text=True,
        ).splitlines()
    assert lines[:2] == (["miss", "2"] if format_1 else ["exact", "1"]) and "read-only" in lines[2]


def test_format_1_opens_whole(db, cli):
    """The fixtures were written by the release that introduced format 1, and are never regenerated."""
    shutil.copy(FIXTURES / "format-1.db", db)
    assert "history" in Tunings().lookup(board(), "scale_f32_64_48").reason
    assert [(row["local_size"], row["warrant"]) for row in cli("list", "--json").json[:1]] == [([16, 4], "")]
    assert len(cli("export").out.splitlines()) == 5
    assert db.read_bytes() == (FIXTURES / "format-1.db").read_bytes()  # only a command that writes migrates it
    with open_store(db) as store:
        entries = list(exchange.entries(store, Selection()))
        assert store.merge(jsonl.read(FIXTURES / "format-1.jsonl")) == 0
    assert entries == list(jsonl.read(FIXTURES / "format-1.jsonl"))
    assert {type(entry).__name__ for entry in entries} == {"Tuning", "Source", "AclRow"}
    assert "history" in Tunings().lookup(board(), "scale_f32_64_48").reason


def test_format_2_opens_whole(db):
    """These fixtures add a row with parameters and one with a variant, and are never regenerated either."""
    shutil.copy(FIXTURES / "format-2.db", db)
    with open_store(db) as store:
        entries = list(exchange.entries(store, Selection()))
        assert store.merge(jsonl.read(FIXTURES / "format-2.jsonl")) == 0
        tunings = {tuning.config_id: tuning for tuning in store.tunings()}
    assert len(entries) == 8 and entries == list(jsonl.read(FIXTURES / "format-2.jsonl"))
    assert dict(tunings["matmul_100"].parameters) == {"TILE": 8, "WPT": 4}
    assert tunings["total"].specialized.winner.local_size == (16,)
    assert Tunings().lookup(board(), "total")[:2] == ("exact", None)
    assert [tunings[name].warrant for name in ("scale_f32_64_48", "total", "matmul_100")] == ["", "proven", "declared"]


def test_prune_removes_history_and_keeps_what_is_served(store, cli):
    for day in (1, 2, 3):
        store.merge(made_up(WORKLOAD, board(), (day, 1, 1), day))
    assert "Would remove 2" in cli("prune", "--dry-run").out
    assert "Removed 0" in cli("prune", "--older-than", 36500).out
    assert "Removed 2" in cli("prune").out
    assert [tuning.local_size for tuning in store.tunings()] == [(3, 1, 1)]
    assert store.db["candidates"].count == 2
    for mistake in (
        [],
        ["--device", ""],
        ["--device", " "],
        ["--device", "all"],
        ["--older-than", "nan"],
        ["--older-than", 0, "--db", ""],
    ):
        cli("prune", "--served", *mistake, status=2)
    assert store.db["tunings"].count == 1
    cli("prune", "--served", "--device", "mali")
    assert store.db["sources"].count == 0


def test_a_tuning_keeps_its_uid_on_its_way_from_a_worker():
    tuning, _ = made_up(WORKLOAD, board(), (4, 4, 1))
    assert pickle.loads(pickle.dumps(tuning)).uid == tuning.uid


def test_a_stored_field_needs_only_a_column_of_its_name(store):
    """Whoever adds a field and forgets its migration, or the other way round, hears of it here."""
    elsewhere = {"platform", "model", "compute_units", "candidates", "global_size", "local_size", "launch_size"}
    derived = {"id", "device_id", "launch_key", "uid", "build_options", "standing", "wanted_at", "pinned", "alias"}
    spread = {f"{size}_{axis}" for size in ("global", "local", "launch") for axis in "xyz"}
    fields = {field.encode_name for field in msgspec.structs.fields(Tuning)}
    assert set(store.db["tunings"].columns_dict) - derived - spread == fields - elsewhere
