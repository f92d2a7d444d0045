"""Full disks, pipes, odd names and mistaken paths end in a message and the right exit status."""

import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from lwstune import Tunings
from lwstune.families import multiply
from lwstune.store.database import open_store
from lwstune.workload.results import AclRow
from support import board, made_up, write_suite

WORKLOAD = multiply.operation("f32", [2, 13, 27]).workload
LWSTUNE = sys.executable, "-m", "lwstune"


@pytest.fixture
def stocked(store):
    store.merge(made_up(WORKLOAD, board(), (4, 4, 1)))
    return store


@pytest.mark.parametrize(
    "arguments",
    [
        ["check", "k.toml", "--junit", "tunings.db"],
        ["check", "k.toml", "--markdown", "link.db", "--baseline", "base.jsonl"],
        ["check", "k.toml", "--baseline", "base.jsonl", "--junit", "base.jsonl"],
        ["check", "k.toml", "--junit", "k.toml"],
        ["check", "k.toml", "--markdown", "k.cl"],
        ["check", "k.toml", "--junit", "out", "--markdown", "./out"],
        ["export", "--suite", "k.toml", "-o", "k.h"],
        ["report", "-o", "link.db"],
    ],
)
def test_no_output_overwrites_an_input(stocked, cli, tmp_path, db, arguments):
    (tmp_path / "k.h").write_text("// a header")
    write_suite(tmp_path, '#include "k.h"\nkernel void k() {}', "global_size = [4]")
    (tmp_path / "base.jsonl").write_text('{"format":"lwstune","version":1}\n')
    (tmp_path / "link.db").symlink_to(db)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "name another file" in cli(*arguments, status=2).err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("arguments", [["export"], ["list"], ["export", "-o", "/dev/full"]])
def test_a_full_disk_under_the_output(stocked, arguments):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*LWSTUNE, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (3, 1) and "No space left" in done.stderr


@pytest.mark.parametrize("exists", [False, True])
def test_a_full_disk_under_the_database_loses_nothing(db, tmp_path, exists):
    if exists:
        with open_store(db, create=True):
            pass
    (tmp_path / "in.csv").write_text("".join(f"key_{n};1;1;1\n" for n in range(2000)))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    most = db.stat().st_size if exists else 8192
    done = subprocess.run(
        [*LWSTUNE, "import", tmp_path / "in.csv"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3 and str(db) in done.stderr and "room" in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("damage", ["scalars = '{'", "local_x = 'wide'", "standing = 'x'", "tuned_at = 3"])
def test_a_damaged_row_is_named(stocked, cli, damage):
    stocked.connection.execute(f"UPDATE tunings SET {damage}")
    assert "row 1 of tunings is damaged" in cli("list", status=2).err


def test_long_and_undecodable_names(stocked, cli, tmp_path):
    cli("export", "-o", "x" * 250)
    assert (tmp_path / ("x" * 250)).stat().st_size > 0
    assert "too long" in cli("export", "-o", "x" * 300, status=2).err
    assert "UTF-8" in cli("show", os.fsdecode(b"\xff"), status=2).err


def test_a_name_never_starts_a_line(store, cli):
    name = "k\n::error::FAKE"
    store.merge(made_up(WORKLOAD, board(name, driver=name), (4, 4, 1), config_id=name))
    for ran in (
        cli("list"),
        cli("show", name),
        cli("show", f"x{name}", status=1),
        cli("export", "-o", f"/{name}/x", status=2),
    ):
        assert "FAKE" in ran.out + ran.err
        assert not [line for line in (ran.out + ran.err).splitlines() if line.lstrip().startswith("::")]


def test_pipes_work_as_input(stocked, cli, tmp_path, db):
    for index, contents in enumerate([cli("export").out.encode(), db.read_bytes(), b"lws\nk;4;2;1\n"]):
        command = [*LWSTUNE, "import", "/dev/stdin" if index else "-", "--db", tmp_path / f"{index}.db"]
        assert b"Added 1 new" in subprocess.run(command, input=contents, capture_output=True, check=True).stdout


def test_an_export_that_nobody_reads_blocks_no_writer(store, db):
    store.merge(AclRow(f"key_{n}", (1, 1, 1), "2026-01-01T00:00:00.000000Z") for n in range(5000))
    with subprocess.Popen([*LWSTUNE, "export"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as export:
        export.stdout.read(1)
        writer = sqlite3.connect(db, timeout=0)
        writer.executescript("BEGIN EXCLUSIVE; COMMIT")
        writer.close()
        assert export.poll() is None
        export.stdout.close()
        assert export.stderr.read() == b""


def test_standard_output_is_written_to_and_never_replaced(stocked, tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    with (tmp_path / "log").open("a") as log:
        subprocess.run([*LWSTUNE, "export", "-o", "/dev/stdout"], stdout=log, check=True)
    assert (tmp_path / "log").read_text().startswith('earlier\n{"format"')


def test_an_illegal_row_of_format_1_travels_but_is_never_served(cli, db, tmp_path):
    shutil.copy(Path(__file__).parent / "fixtures" / "format-1.db", db)
    with closing(sqlite3.connect(db)) as old, old:
        old.execute("UPDATE tunings SET local_x = 7 WHERE local_x = 16")
    cli("export", "-o", "all.jsonl")
    assert cli("import", "all.jsonl", "--db", "new.db", "--json").json[0]["added"] == 3
    for path in (db, tmp_path / "new.db"):
        assert cli("list", "--json", "--db", path).json[0]["local_size"] == [8, 8]
        assert Tunings(path).lookup(board(), "scale_f32_64_48").status == "miss"
