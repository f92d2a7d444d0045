"""The vectors of workload/key.py, which the native layer must reproduce too."""

import json
from hashlib import sha256
from pathlib import Path

import pytest

from lwstune.source.includes import resolve_includes
from lwstune.workload.key import Key, Launch, code_of

VECTORS = json.loads((Path(__file__).parent / "fixtures" / "key-vectors.json").read_text())


@pytest.mark.parametrize("vector", VECTORS["launches"])
def test_launch_keys(vector):
    launch = Launch(None, code="", **{name: value for name, value in vector.items() if name in Launch._fields})
    assert launch.key == vector["key"] == sha256(vector["text"].encode("ascii")).hexdigest()[:32]


@pytest.mark.parametrize("vector", VECTORS["codes"])
def test_codes(vector):
    assert code_of(resolve_includes(vector["source"], [])) == vector["code"]


@pytest.mark.parametrize(
    ("given", "differing"),
    [
        (((1, 7), (2, (3, 99)), (4, 5)), []),
        (((1, 8), (2, (3, 99))), [1]),
        (((1, 7), (2, (4, 99))), [2]),
        (((1, 7), (2, (3,))), [2]),
        (((2, (None, 99)),), [1, 2]),
    ],
)
def test_a_key_allows_any_value_that_it_does_not_pin(given, differing):
    key = Key("", "", ((1, 7), (2, (3, None))))
    assert (key.differing(given), key.allows(given)) == (differing, not differing)
