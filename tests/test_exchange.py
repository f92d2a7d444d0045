import io
import json
import os
import shlex
import subprocess
from importlib.metadata import files
from itertools import permutations
from pathlib import Path

import jsonschema
import pytest

from lwstune import InputError, Tunings
from lwstune.families import multiply, reshape
from lwstune.store import exchange, jsonl
from lwstune.store.database import open_store, scratch_store
from lwstune.store.selection import Selection
from lwstune.workload.results import AclRow, Candidate
from support import board, made_up

ROOT = Path(__file__).parent.parent
MULTIPLY = multiply.operation("f32", [2, 13, 27]).workload
RESHAPE = reshape.operation("f32", [72, 63], interleave=True).workload
REAL_2019 = "depthwise_convolution_3x3_f32_150_150_32_150_150;1;6;2\n"


def exported(store, slim=False):
    text = io.StringIO()
    jsonl.write(exchange.entries(store, Selection(), slim), text)
    return text.getvalue()


def test_export_import_export_gives_the_same_bytes(store, cli, tmp_path, db):
    store.merge(
        made_up(MULTIPLY, board("Mali é"), (4, 4, 1), budget_s=2.0)
        + made_up(RESHAPE, board(), None)
        + [AclRow("other_kernel_f32_8", (1, 6, 2), "2026-01-01T00:00:00.000000Z")]
    )
    cli("export", "-o", "first.jsonl")
    first = (tmp_path / "first.jsonl").read_bytes()
    (tmp_path / "windows.jsonl").write_bytes(b"\xef\xbb\xbf" + first.replace(b"\n", b"\r\n\r\n"))
    for index, source in enumerate(["first.jsonl", "windows.jsonl", db]):
        assert cli("import", source, "--db", f"{index}.db", "--json").json[0]["added"] == 3
        assert cli("export", "--db", f"{index}.db").out.encode() == first
    assert "database itself" in cli("export", "-o", db, status=2).err


def test_merging_is_idempotent_and_independent_of_order(store):
    one, two = board(units=8), board(units=12)
    thorough, source = made_up(MULTIPLY, one, (2, 1, 1), effort=30)
    batches = [
        [thorough, source, AclRow("k", (1, 1, 1), "2026-01-02T00:00:00.000000Z")],
        [thorough.slim(), AclRow("k", (2, 2, 2), "2026-01-01T00:00:00.000000Z")],
        made_up(MULTIPLY, one, (4, 1, 1), 9) + made_up(MULTIPLY, two, (1, 4, 1), 2),
        made_up(MULTIPLY, two, (1, 2, 1), 1),
    ]
    texts = set()
    for order in permutations(batches):
        with scratch_store("") as merged:
            assert sum(map(merged.merge, order)) >= 5 and sum(map(merged.merge, order)) == 0
            texts.add(exported(merged))
    assert len(texts) == 1
    store.merge(entry for batch in batches for entry in batch)
    assert [Tunings().lookup(device, MULTIPLY.config_id).local_size for device in (one, two)] == [(2, 1, 1), (1, 4, 1)]


def test_filters_and_the_slim_form(store, cli, tmp_path):
    other = multiply.operation("f32", [5]).workload
    for workload, device, day in [
        (MULTIPLY, board(), 1),
        (MULTIPLY, board(), 2),
        (MULTIPLY, board("Adreno"), 1),
        (other, board(), 1),
    ]:
        store.merge(made_up(workload, device, (day, 1, 1), day))
    cli("export", "-o", "slim.jsonl", "--slim", "--device", "mali", "--suite", "smoke")
    (tuning,) = jsonl.read(tmp_path / "slim.jsonl")
    assert (tuning.local_size, tuning.candidates) == ((2, 1, 1), ())
    cli("import", "slim.jsonl", "--db", "shipped.db")
    assert Tunings(tmp_path / "shipped.db").lookup(board(), MULTIPLY.config_id).status == "exact"
    cli("export", "--device", "voodoo", status=2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"local_size":[4,4,1],"time', '"local_size":[4,0,1],"time', "line 2"),
        ('"local_size":[4,4,1],"time', '"local_size":[4],"time', "line 2"),
        ('"local_size":[4,4,1],"time', '"local_size":[4096,4096,1],"time', "line 2: local_size: .* any device"),
        ('"guarded":true,', "", "line 2: local_size: 4x4x1 does not divide"),
        ('"text":"', '"text":"edited', "line 3"),
        ('"version":3', '"version":4', "line 1.*upgrade"),
        ("}\n", "\n", "line 1"),
    ],
)
def test_a_malformed_export_is_refused_by_line(store, tmp_path, old, new, message):
    store.merge(made_up(MULTIPLY, board(), (4, 4, 1)))
    (tmp_path / "bad.jsonl").write_text(exported(store).replace(old, new))
    with pytest.raises(InputError, match=rf"bad\.jsonl: {message}"):
        list(exchange.read(tmp_path / "bad.jsonl"))


def test_one_bad_row_imports_nothing(cli, tmp_path, db):
    (tmp_path / "good.csv").write_text(REAL_2019)
    (tmp_path / "bad.csv").write_text("lws\na;1;2;3\n\nb;1;2\n")
    assert "bad.csv: line 4" in cli("import", "good.csv", "bad.csv", status=2).err
    assert not db.exists()


def test_t4_is_valid_against_kernel_tuners_schema(store, cli):
    tried = Candidate(None, (2000,)), Candidate((4, 4, 1), (1,), (1000,)), Candidate((8, 1, 1), status="timeout")
    store.merge(made_up(MULTIPLY, board(), (4, 4, 1), candidates=tried))
    document = cli("export", "--format", "t4").json
    schema = next(file for file in files("kernel_tuner") if file.name == "results-schema.json")
    jsonschema.validate(document, json.loads(schema.read_text()))
    assert [(r["invalidity"], r["times"]["runtimes"]) for r in document["results"]] == [
        ("correct", [0.002]),
        ("correct", [0.001]),
        ("timeout", []),
    ]


def test_a_c_program_reads_a_shipped_database(store, db, tmp_path):
    store.merge(made_up(MULTIPLY, board(), (4, 4, 1)) + made_up(MULTIPLY, board(units=4), (1, 1, 1)))
    compiler = shlex.split(os.environ.get("CC", "cc"))
    subprocess.run(
        [*compiler, "-Wall", "-Werror", ROOT / "examples" / "lookup.c", "-lsqlite3", "-o", tmp_path / "lookup"],
        check=True,
    )
    command = [tmp_path / "lookup", db, "ARM Platform", "Mali-G71", "8"]
    assert subprocess.check_output([*command, MULTIPLY.config_id], text=True) == "global 8 16 2, local 4 4 1\n"
    assert subprocess.run([*command, "absent"]).returncode == 1


def test_the_reference_tunings_import(db):
    paths = list((ROOT / "tuning_db").glob("*.jsonl"))
    with open_store(db, create=True) as store:
        assert paths and all(store.merge(jsonl.read(path)) for path in paths)
