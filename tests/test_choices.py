"""Python and the C library give a launch the same size, or both leave it alone."""

import json
from collections import Counter
from pathlib import Path

import pytest

import choices
from choices import UNCHANGED

VECTORS = list(map(json.loads, (Path(__file__).parent / "fixtures" / "choice-vectors.jsonl").read_text().splitlines()))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return choices.build_library(tmp_path_factory.mktemp("choose"))


def test_both_follow_the_vectors(library, tmp_path):
    answers = choices.answers(library, tmp_path / "vectors.db", VECTORS)
    wrong = [(case["rule"], launch, *got) for case, launch, *got in answers if got != [launch["gets"]] * 2]
    assert not wrong and len(answers) > len(VECTORS)


def test_both_agree_on_random_launches(library, tmp_path):
    """benchmarks/agreement.py runs many more."""
    answers = choices.random_answers(library, tmp_path, seed=0, case_count=60)
    assert [answer for answer in answers if answer[2] != answer[3]][:1] == []
    changed = Counter(case["verdict"]["blind"] for case, _, size, _ in answers if size != UNCHANGED)
    assert changed[True] > 100 and changed[False] > 10
