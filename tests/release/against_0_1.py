"""Release 0.1 writes its files on this device, and this tree must open them whole and hit. Needs git's history."""

import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest

from lwstune import Tunings

RELEASE = "71e74cd"
RESHAPE = "--op", "gemm_reshape_lhs", "--shape", "64,32", "--set", "interleave=true"
OLD_RESHAPE_ID = "gemm_reshape_lhs_matrix_f32_256_8_1_4_4_2_1_0"
PLAIN_APP = "--", sys.executable, "examples/plain_app.py"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A folder with the release's tree, and the database, export, baseline and recording that it wrote."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[2])
    with tarfile.open(fileobj=io.BytesIO(archive)) as tree:
        tree.extractall(folder, filter="data")
    for package in ("kernels", "tuning_db"):
        shutil.copytree(folder / package, folder / "tuner" / "lwstune" / package)
    environment = os.environ | {"PYTHONPATH": str(folder / "tuner"), "LWSTUNE_DB": str(folder / "old.db")}

    def python(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=environment, text=True)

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


def test_every_row_is_whole_and_hits(old_rows, released, cli, queue, db):
    assert len(old_rows) == 5 and OLD_RESHAPE_ID in [row["config_id"] for row in old_rows]
    for then, now in zip(old_rows, cli("list", "--json").json, strict=True):
        assert now | then == now | {"config_id": then["config_id"]}
        hit = Tunings().lookup(queue.device, then["config_id"])
        assert hit.status != "miss" and json.dumps(hit[1:3]) == json.dumps([then["local_size"], then["global_size"]])
        with closing(sqlite3.connect(db)) as connection:
            query = "SELECT global_x, time_ns FROM best_sizes WHERE config_id = ?"
            assert connection.execute(query, [then["config_id"]]).fetchall() == [
                (then["global_size"][0], then["time_ns"])
            ]
    exported = map(json.loads, cli("export").out.splitlines()[1:])
    for then, now in zip(map(json.loads, (released / "old.jsonl").read_text().splitlines()[1:]), exported, strict=True):
        assert all(now[name] == value for name, value in then.items() if name != "config_id")
    assert "100 of 100 launches hit" in cli("run", *PLAIN_APP).err


def test_its_examples_baseline_and_recording_work_unchanged(released, cli, db, tmp_path):
    shutil.copy(released / "old.db", db)
    for name, start in [("own_kernel.py", "exact: "), ("built_in.py", ""), ("plain_app.py", "peak ")]:
        printed = subprocess.check_output([sys.executable, released / "examples" / name], text=True)
        assert printed and printed.startswith(start)
    suites = released / "examples" / "suite.toml", released / "recording"
    assert [row["status"] for row in cli("tune", *suites, "--mode", "rapid", "--json").json] == ["cached"] * 3
    (finding,) = cli("check", suites[1], "--baseline", released / "baseline.jsonl", "--code-only", "--json").json
    assert finding["verdict"] == "ok"
    subprocess.run(["cc", released / "examples" / "lookup.c", "-lsqlite3", "-o", tmp_path / "lookup"], check=True)
    (device,) = (device for device in cli("devices", "--json").json if device["default"])
    kind = device["platform"], device["model"], str(device["compute_units"])
    assert subprocess.check_output([tmp_path / "lookup", db, *kind, OLD_RESHAPE_ID]).startswith(b"global ")


def test_the_built_ins_keep_their_geometry(released):
    """A lookup by name, and the view for C, hand out a stored global size. With another, output would be missing."""
    script = """if True:
        from itertools import product
        from lwstune.families import multiply, reshape, winograd
        forms = [(name, layout) for name, variant in winograd.VARIANTS.items() for layout in variant.layouts]
        for dtype, n in product(["f32", "f16"], [3, 6, 12, 24, 35]):
            plans = [winograd.plan(dtype, (2, n, n, n), variant=name, layout=layout) for name, layout in forms]
            plans += [multiply.plan(kind, (2, 3, n)) for kind in (dtype, "qasymm8")]
            plans += [reshape.plan(kind, (2, 9, n), k0=8) for kind in (dtype, "s8")]
            print([(plan.workload.global_size, plan.workload.options) for plan in plans])
    """
    then, now = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings, text=True)
        for settings in ({"PYTHONPATH": str(released / "tuner")}, {})
    )
    assert then == now


@pytest.mark.parametrize(
    "name",
    [
        *("matching.Hit", "runtime.Tunings", "runtime.Hit", "workload.Local", "workload.Workload", "kernel.Kernel"),
        *("capture.apply.apply", "errors.InputError", "errors.TuningWarning", "ops.operators.bind", "ops.bound.Bound"),
        *("results.Tuning", "dbfile.FORMAT_VERSION", "tuning.Job", "identity.identify", "families.reference.multiply"),
    ],
)
def test_its_names_import_from_where_they_were(name):
    module, _, attribute = name.rpartition(".")
    assert hasattr(import_module(f"lwstune.{module}"), attribute)
