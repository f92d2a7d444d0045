from itertools import cycle, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lwstune import InputError, ops
from lwstune.families import reference, reshape
from support import launch, on, values

ACL_CASES = [
    *product(["s32"], [2, 3], [2, 3], [False, True]),
    *product(["s16"], [4], [4, 8], [False, True]),
    *product(["s8"], [8], [16], [False, True]),
    *product(["s16"], [5], [4, 8], [False]),
    *product(["s8"], [6, 7], [16], [False]),
]


@pytest.mark.parametrize(("dtype", "m0", "k0", "transpose"), ACL_CASES)
def test_acl_shapes(queue, dtype, m0, k0, transpose):
    for batches, matrix, v0, interleave in product([1, 2], [(72, 63), (8, 9, 63)], [1, 2, 3], [False, True]):
        a = values((batches, *matrix), dtype)
        layout = m0, k0, v0, transpose, interleave, len(matrix) == 3
        np.testing.assert_array_equal(
            ops.gemm_reshape_lhs(on(queue, a), *layout).get(), reference.reshape_lhs(a, *layout)
        )


@pytest.mark.parametrize(
    ("transpose", "interleave", "wanted"),
    [(False, False, "12345678"), (False, True, "12563478"), (True, False, "13245768"), (True, True, "13572468")],
)
def test_the_four_orders_by_hand(queue, transpose, interleave, wanted):
    a = np.arange(1, 9, dtype=np.uint8).reshape(4, 2)
    for result in (
        ops.gemm_reshape_lhs(on(queue, a), 2, 2, 2, transpose, interleave).get(),
        reference.reshape_lhs(a, 2, 2, 2, transpose, interleave),
    ):
        assert result.tolist() == [[int(digit) for digit in wanted]]


@pytest.mark.parametrize(("dtype", "k0"), [("f32", 4), ("f16", 8), ("s8", 16)])
@pytest.mark.parametrize(
    ("transpose", "interleave", "width"),
    [(False, True, 128), (True, False, 128), (True, True, 131), (False, False, 131)],
)
def test_the_gpu_pattern_on_common_blocks(queue, dtype, k0, transpose, interleave, width):
    a = values((2, 19, width), dtype)
    operation = reshape.operation(dtype, a.shape, k0=k0, transpose=transpose, interleave=interleave)
    wanted = reference.reshape_lhs(a, 4, k0, 2, transpose, interleave)
    np.testing.assert_array_equal(launch(queue, operation, [a], (5, 2, 3), cpu=False), wanted)


@pytest.mark.parametrize(("dtype", "k0", "transpose"), [("s8", 16, False), ("s8", 16, True), ("f16", 4, False)])
def test_the_gpu_pattern_at_every_offset_of_a_row_and_size_of_a_team(queue, dtype, k0, transpose):
    for height, width in zip(range(1, 35), cycle([*range(17, 32), 1, 5])):
        a = values((3, height, width + (width % k0 == 0)), dtype)
        operation = reshape.operation(dtype, a.shape, k0=k0, transpose=transpose)
        wanted = reference.reshape_lhs(a, 4, k0, 2, transpose, False)
        np.testing.assert_array_equal(launch(queue, operation, [a], (3, 3, 1), cpu=False), wanted)


@settings(max_examples=40)
@given(
    st.sampled_from(["u8", "f16", "f32", "s64"]),
    st.tuples(st.integers(1, 2), st.integers(1, 45), st.integers(1, 90)),
    st.tuples(st.integers(2, 8), st.sampled_from(reshape.K0_VALUES), st.integers(1, 5), st.booleans(), st.booleans()),
    st.tuples(st.integers(1, 9), st.integers(1, 5), st.integers(1, 3)),
    st.booleans(),
)
def test_any_block_at_any_local_size_with_zeros_in_the_gaps(queue, dtype, shape, layout, local_size, cpu):
    a = values(shape, dtype)
    operation = reshape.operation(
        dtype, shape, **dict(zip(("m0", "k0", "v0", "transpose", "interleave"), layout, strict=True))
    )
    np.testing.assert_array_equal(launch(queue, operation, [a], local_size, cpu=cpu), reference.reshape_lhs(a, *layout))


@pytest.mark.parametrize(
    ("shape", "options", "rule"),
    [
        ((8, 8), {"m0": 9}, "m0: must be from 2 to 8"),
        ((8, 8), {"k0": 5}, "k0: must be one of"),
        ((8, 8), {"v0": 0}, "v0: must be 1 or more"),
        ((8, 8), {"as_3d": True}, "D, H, K"),
        ((8, 8), {"v0": 2**28}, "2\\^31"),
    ],
)
def test_refusals_name_the_rule(shape, options, rule):
    with pytest.raises(InputError, match=rule):
        reshape.operation("f32", shape, **options)
