"""Release 0.2 writes its files on this device. This tree must open them whole, and run what its manual shows."""

import json
import shutil
import subprocess
import sys
from filecmp import dircmp

import pytest

from check_docs import ROOT, blocks, run_page  # noqa: F401 (a fixture)
from lwstune import Tunings
from lwstune.capture import native
from lwstune.capture.summary import read_summary
from release import built_ins
from release.trees import unpack

RELEASE = "eccea36"
PAGES = subprocess.check_output(["git", "ls-tree", "--name-only", RELEASE, "README.md", "docs/"], cwd=ROOT, text=True)
SUITES = "examples/suite.toml", "examples/matmul.toml", "recording", "smoke"


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    return folder, unpack(RELEASE, folder)


@pytest.fixture(scope="module")
def released(tree):
    """The release's folder, with the database, export, baseline, recording and plan that it wrote."""
    folder, python = tree
    subprocess.run(["cc", "examples/plain_app.c", "-lOpenCL", "-o", "app"], cwd=folder, check=True)
    python("-m", "lwstune", "record", "-o", "recording", "--", "./app")
    python("-m", "lwstune", "tune", *SUITES, "--mode", "rapid")
    python(
        "-m", "lwstune", "check", SUITES[0], "recording", "--baseline", "baseline.jsonl", "--update", "--mode", "rapid"
    )
    python("-m", "lwstune", "export", "-o", "old.jsonl")
    python("-m", "lwstune", "export", "-o", "old.plan")
    (folder / "list.json").write_text(python("-m", "lwstune", "list", "--json"))
    assert (folder / "old.jsonl").read_text().startswith('{"format":"lwstune","version":2}')
    return folder


@pytest.mark.parametrize("way", ["unmigrated", "migrated", "imported"])
def test_every_row_is_whole_and_all_but_the_built_ins_are_served(way, released, cli, queue, db):
    old_rows = json.loads((released / "list.json").read_text())
    if way != "imported":
        shutil.copy(released / "old.db", db)
    if way != "unmigrated":
        declared = [word for kernel in ("transpose", "matmul") * (way == "imported") for word in ("--override", kernel)]
        added = cli("import", released / "old.jsonl", *declared, "--json").json[0]["added"]
        assert added == len(old_rows) * (way == "imported")
    for then, now in zip(old_rows, cli("list", "--json").json, strict=True):
        is_built_in = then["config_id"].startswith(built_ins.FAMILIES)
        assert now | then | {"current": not is_built_in} == now
        hit = Tunings().lookup(queue.device, then["config_id"], then["global_size"], parameters=True)
        if is_built_in:
            assert hit.status == "miss"
        else:
            assert hit.status != "miss"
            assert json.dumps(hit[1:3]) == json.dumps([then["local_size"], then["global_size"]])
    built_ins.check_outputs(queue, db, old_rows)
    exported = (row for row in map(json.loads, cli("export").out.splitlines()[1:]) if row["type"] != "program")
    for then, now in zip(map(json.loads, (released / "old.jsonl").read_text().splitlines()[1:]), exported, strict=True):
        assert now | then == now
    cli("run", "--no-learn", "--summary", "summary.json", "--", released / "app")
    assert json.loads((db.parent / "summary.json").read_text())["missed"] == 1
    assert (db.read_bytes() == (released / "old.db").read_bytes()) == (way == "unmigrated")


def test_its_recording_and_baseline_work_unchanged(released, cli, db):
    shutil.copy(released / "old.db", db)
    suites = released / SUITES[0], released / "recording"
    tuned = cli("tune", *suites, released / SUITES[1], "--mode", "rapid", "--json").json
    assert {row["status"] for row in tuned} == {"cached", "skipped"}
    findings = cli("check", *suites, "--baseline", released / "baseline.jsonl", "--code-only", "--json").json
    assert {finding["verdict"] for finding in findings} == {"ok"}


def test_its_plan_is_served(released, tmp_path):
    environment = native.with_library(tmp_path, {"LWSTUNE_PLAN": str(released / "old.plan")})
    assert subprocess.check_output([released / "app"], env=environment) == subprocess.check_output([released / "app"])
    summary = read_summary(tmp_path)
    assert summary.changed + summary.kept == 40


@pytest.mark.parametrize("name", ["built_in.py", "own_kernel.py", "plain_app.py", "reduction.py", "tiled_product.py"])
def test_its_examples_run(tree, name):
    assert subprocess.check_output([sys.executable, tree[0] / "examples" / name])


@pytest.mark.parametrize("page", [name for name in PAGES.split() if name.endswith(".md")])
def test_the_code_in_its_manual_runs(tree, page, run_page):  # noqa: F811
    """`make test-docs` runs the code that today's manual still has."""
    folder, _ = tree
    then, now = (
        [block.content for block in blocks(root / page)] if (root / page).exists() else [] for root in (folder, ROOT)
    )
    examples = dircmp(folder / "examples", ROOT / "examples")
    if then and (then != now or examples.diff_files or examples.left_only):
        done = run_page(folder / page, folder)
        assert done.returncode == 0, done.stdout
