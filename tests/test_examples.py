import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


def python(name):
    return subprocess.check_output([sys.executable, EXAMPLES / name], text=True)


def test_suite(cli):
    assert [row["status"] for row in cli("tune", EXAMPLES / "suite.toml", "--json").json] == ["tuned"] * 2


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("own_kernel.py", "exact: "),
        ("tiled_product.py", "{'TILE': "),
        ("reduction.py", "{'GROUPS': "),
        ("built_in.py", "miss: local size ("),
    ],
)
def test_programs(name, start):
    assert python(name).startswith(start)


def test_an_unedited_program(cli):
    command = "--", sys.executable, EXAMPLES / "plain_app.py"
    assert "100 launches as 1 workloads" in cli("record", "-o", "recording", *command).err
    cli("tune", "recording/suite.toml")
    ran = cli("run", "--no-learn", *command)
    assert ran.out == python("plain_app.py") and "100 of 100 launches hit" in ran.err
