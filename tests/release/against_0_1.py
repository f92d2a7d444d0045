"""Release 0.1 writes its files on this device, and this tree must open them whole. Needs git's history."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from lwstune import Tunings
from lwstune.runtime.schema import private_copy
from release import built_ins
from release.trees import unpack

RELEASE = "71e74cd"
RESHAPE = "--op", "gemm_reshape_lhs", "--shape", "64,32", "--set", "interleave=true"
OLD_RESHAPE_ID = "gemm_reshape_lhs_matrix_f32_256_8_1_4_4_2_1_0"
PLAIN_APP = "--", sys.executable, "examples/plain_app.py"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A folder with the release's tree, and the database, export, baseline and recording that it wrote."""
    folder = tmp_path_factory.mktemp("release")
    python = unpack(RELEASE, folder)
    python("-m", "lwstune", "record", "-o", "recording", *PLAIN_APP)
    python("-m", "lwstune", "tune", "examples/suite.toml", "recording", "smoke", *RESHAPE, "--mode", "rapid")
    python("examples/own_kernel.py")
    python("-m", "lwstune", "check", "recording", "--baseline", "baseline.jsonl", "--update", "--mode", "rapid")
    python("-m", "lwstune", "export", "-o", "old.jsonl")
    (folder / "list.json").write_text(python("-m", "lwstune", "list", "--json"))
    assert (folder / "old.jsonl").read_text().startswith('{"format":"lwstune","version":1}')
    return folder


@pytest.fixture(params=["unmigrated", "migrated", "imported"])
def old_rows(request, released, cli, db, tmp_path):
    """The release's rows, in this test's database."""
    for name in ("examples", "recording"):
        shutil.copytree(released / name, tmp_path / name)
    if request.param != "imported":
        shutil.copy(released / "old.db", db)
    if request.param != "unmigrated":
        added = cli("import", released / "old.jsonl", "--json").json[0]["added"]
        assert added == (9 if request.param == "imported" else 0)
    yield json.loads((released / "list.json").read_text())
    assert (db.read_bytes() == (released / "old.db").read_bytes()) == (request.param == "unmigrated")


@pytest.mark.filterwarnings("ignore:.*earlier release")
def test_every_row_is_whole_and_is_history(old_rows, released, cli, queue, db):
    assert len(old_rows) == 9 and OLD_RESHAPE_ID in [row["config_id"] for row in old_rows]
    for then, now in zip(old_rows, cli("list", "--json").json, strict=True):
        assert now | then == now | {"config_id": then["config_id"]}
        hit = Tunings().lookup(queue.device, then["config_id"])
        with closing(sqlite3.connect(db)) as connection, closing(private_copy(connection)) as converted:
            query = "SELECT global_x, time_ns FROM best_sizes WHERE config_id = ?"
            viewed = converted.execute(query, [then["config_id"]]).fetchall()
        assert (hit.status, viewed) == ("miss", [])
        if not then["config_id"].startswith(built_ins.FAMILIES):
            assert now["warrant"] == "" and "history" in hit.reason
    built_ins.check_outputs(queue, db, cli("list", "--json").json)
    exported = map(json.loads, cli("export").out.splitlines()[1:])
    for then, now in zip(map(json.loads, (released / "old.jsonl").read_text().splitlines()[1:]), exported, strict=True):
        assert all(now[name] == value for name, value in then.items() if name != "config_id")


def test_its_examples_baseline_and_recording_work_unchanged(released, cli, db, tmp_path):
    shutil.copy(released / "old.db", db)
    for name, start in [("own_kernel.py", "exact: "), ("built_in.py", ""), ("plain_app.py", "peak ")]:
        printed = subprocess.check_output([sys.executable, released / "examples" / name], text=True)
        assert printed and printed.startswith(start)
    suites = released / "examples" / "suite.toml", released / "recording"
    assert [row["status"] for row in cli("tune", *suites, *RESHAPE, "--mode", "rapid", "--json").json] == ["tuned"] * 4
    cli("run", "--no-learn", "--summary", "summary.json", "--", sys.executable, released / "examples" / "plain_app.py")
    assert json.loads((tmp_path / "summary.json").read_text())["missed"] == 0
    (finding,) = cli("check", suites[1], "--baseline", released / "baseline.jsonl", "--code-only", "--json").json
    assert finding["verdict"] == "ok"
    subprocess.run(["cc", released / "examples" / "lookup.c", "-lsqlite3", "-o", tmp_path / "lookup"], check=True)
    (device,) = (device for device in cli("devices", "--json").json if device["default"])
    kind = device["platform"], device["model"], str(device["compute_units"])
    assert subprocess.check_output([tmp_path / "lookup", db, *kind, OLD_RESHAPE_ID]).startswith(b"global ")
