"""Release 0.1 writes its files on this device, and this tree must open them whole. Needs git's history."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from lwstune import Tunings
from lwstune.runtime.schema import private_copy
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
    python("-m", "lwstune", "tune", "examples/suite.toml", "recording", *RESHAPE, "--mode", "rapid")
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
        assert added == (5 if request.param == "imported" else 0)
    yield json.loads((released / "list.json").read_text())
    assert (db.read_bytes() == (released / "old.db").read_bytes()) == (request.param == "unmigrated")


@pytest.mark.filterwarnings("ignore:.*earlier release")
def test_every_row_is_whole_and_only_the_built_ins_are_served(old_rows, released, cli, queue, db):
    assert len(old_rows) == 5 and OLD_RESHAPE_ID in [row["config_id"] for row in old_rows]
    for then, now in zip(old_rows, cli("list", "--json").json, strict=True):
        assert now | then == now | {"config_id": then["config_id"]}
        hit = Tunings().lookup(queue.device, then["config_id"])
        with closing(sqlite3.connect(db)) as connection, closing(private_copy(connection)) as converted:
            query = "SELECT global_x, time_ns FROM best_sizes WHERE config_id = ?"
            viewed = converted.execute(query, [then["config_id"]]).fetchall()
        if then["config_id"].startswith(("gemm_reshape", "pixelwise_mul", "winograd")):
            assert json.dumps(hit[1:3]) == json.dumps([then["local_size"], then["global_size"]])
            assert hit.status != "miss" and viewed == [(then["global_size"][0], then["time_ns"])]
        else:
            assert (hit.status, now["warrant"], viewed) == ("miss", "", []) and "history" in hit.reason
    exported = map(json.loads, cli("export").out.splitlines()[1:])
    for then, now in zip(map(json.loads, (released / "old.jsonl").read_text().splitlines()[1:]), exported, strict=True):
        assert all(now[name] == value for name, value in then.items() if name != "config_id")


def test_its_examples_baseline_and_recording_work_unchanged(released, cli, db, tmp_path):
    shutil.copy(released / "old.db", db)
    for name, start in [("own_kernel.py", "exact: "), ("built_in.py", ""), ("plain_app.py", "peak ")]:
        printed = subprocess.check_output([sys.executable, released / "examples" / name], text=True)
        assert printed and printed.startswith(start)
    suites = released / "examples" / "suite.toml", released / "recording"
    assert [row["status"] for row in cli("tune", *suites, "--mode", "rapid", "--json").json] == ["tuned"] * 3
    cli("run", "--no-learn", "--summary", "summary.json", "--", sys.executable, released / "examples" / "plain_app.py")
    assert json.loads((tmp_path / "summary.json").read_text())["missed"] == 0
    (finding,) = cli("check", suites[1], "--baseline", released / "baseline.jsonl", "--code-only", "--json").json
    assert finding["verdict"] == "ok"
    subprocess.run(["cc", released / "examples" / "lookup.c", "-lsqlite3", "-o", tmp_path / "lookup"], check=True)
    (device,) = (device for device in cli("devices", "--json").json if device["default"])
    kind = device["platform"], device["model"], str(device["compute_units"])
    assert subprocess.check_output([tmp_path / "lookup", db, *kind, OLD_RESHAPE_ID]).startswith(b"global ")


def test_a_built_ins_global_size_by_name_still_covers_its_kernel(released):
    """A lookup by name, and the view for C, hand out a stored global size. A smaller one could leave output out."""
    script = """if True:
        from itertools import product
        from lwstune.families import multiply, reshape, winograd
        forms = [(name, layout) for name, variant in winograd.VARIANTS.items() for layout in variant.layouts]
        multiply, reshape, winograd = (getattr(m, "operation", None) or m.plan for m in (multiply, reshape, winograd))
        for dtype, n in product(["f32", "f16"], [3, 6, 12, 24, 35]):
            calls = [winograd(dtype, (2, n, n, n), variant=name, layout=layout) for name, layout in forms]
            calls += [multiply(kind, (2, 3, n)) for kind in (dtype, "qasymm8")]
            calls += [reshape(kind, (2, 9, n), k0=8) for kind in (dtype, "s8")]
            print(*(extent for call in calls for extent in call.workload.global_size))
    """
    then, now = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings, text=True)
        for settings in ({"PYTHONPATH": str(released / "tuner")}, {})
    )
    assert then and all(int(old) <= int(new) for old, new in zip(then.split(), now.split(), strict=True))
