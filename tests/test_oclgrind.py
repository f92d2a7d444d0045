"""Oclgrind exits 0 whatever it finds, so what counts is that it prints nothing."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def under_oclgrind(*args, cases="oclgrind_cases.py"):
    checker = ["oclgrind", "--data-races", "--uniform-writes", "--max-errors", "20"]
    checker += ["--build-options", "-cl-opt-disable"]  # optimised code uses intrinsics that it cannot run
    command = [*checker, sys.executable, "-W", "ignore", Path(__file__).with_name(cases), *args]
    done = subprocess.run(command, env=os.environ | {"PYOPENCL_NO_CACHE": "1"}, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
    return done.stderr


def test_built_in_kernels_have_no_invalid_access_or_race():
    assert under_oclgrind() == ""


def test_variants_match_their_originals_with_no_invalid_access_or_race():
    assert under_oclgrind("6", cases="variant_cases.py") == ""


@pytest.mark.parametrize(
    ("body", "finding"), [("x[get_global_id(0) + 1] = 1;", "Invalid write"), ("x[0] = 1;", "data race")]
)
def test_the_check_bites(body, finding):
    assert finding in under_oclgrind(body)
