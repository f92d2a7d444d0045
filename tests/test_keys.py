"""The vectors of docs/keys.md, which the native layer must reproduce too."""

import json
from hashlib import sha256
from pathlib import Path

import pytest

from lwstune.runtime.released_codes import CODES
from lwstune.source.bundled import bundled_source
from lwstune.source.includes import resolve_includes
from lwstune.workload.key import Key, Launch, code_of

VECTORS = json.loads((Path(__file__).parent / "fixtures" / "key-vectors.json").read_text())
BUILT_IN_FILES = {
    "pixelwise_mul": "pixelwise_mul.cl",
    "gemm_reshape_lhs": "gemm_reshape_lhs.cl",
    "winograd_output_transform": "winograd_output.cl",
}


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


def test_the_runtime_knows_the_code_of_each_built_in():
    """If this fails after an edit, put the new hash there, and retune tuning_db/."""
    bundled = {kernel: code_of(bundled_source(file)) for kernel, file in BUILT_IN_FILES.items()}
    assert bundled == {kernel: codes[0] for kernel, codes in CODES.items()}
