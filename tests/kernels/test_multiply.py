import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lwstune import InputError, ops
from lwstune.families import epilogue, multiply, reference
from lwstune.workload.dtypes import DTYPES
from support import launch, on, values

# ACL's validation shapes, turned to NumPy order.
TINY = [(9, 9), (2, 13, 27)]
SMALL = [(11, 11), (7, 13, 27), (2, 17, 27, 31), (4, 2, 13, 27), (5, 3, 11, 11)]
BROADCAST = [
    ((9, 9), (2, 1, 9)),
    ((2, 13, 27), (2, 13, 1)),
    ((3, 5, 1, 128), (3, 1, 64, 128)),
    ((4, 3, 9, 9), (3, 1, 9)),
    ((4, 2, 13, 27), (1,)),
    ((5, 1, 1, 1), (5, 3, 9, 9)),
    ((128, 2, 10, 16, 1), (128, 1, 1, 1, 1)),
    ((128, 2, 10, 16, 1), (128,)),
]
SAME = [(shape, shape) for shape in SMALL]
TOLERANCE = {"f32": 1e-5, "f16": 1e-3}  # relative and absolute, against float64


def assert_close(actual, wanted, dtype):
    assert actual.shape == wanted.shape
    np.testing.assert_allclose(actual.astype(np.float64), wanted, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype] / 100)


@pytest.mark.parametrize(("dtype", "pairs"), [("f32", SAME + BROADCAST), ("f16", SAME)])
def test_floats(queue, dtype, pairs):
    for a_shape, b_shape in pairs:
        a, b = values(a_shape, dtype) * 50, values(b_shape, dtype, 1) * 50
        result = ops.pixelwise_mul(*on(queue, a, b), 1 / 255, rounding="nearest_up")
        assert_close(result.get(), reference.multiply(a, b, a.dtype, 1 / 255), dtype)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize("name", ["brelu", "logistic"])
def test_acl_activations(queue, dtype, name):
    for a_shape, b_shape in [(shape, shape) for shape in TINY] + BROADCAST[:2] * (dtype == "f32"):
        a, b = values(a_shape, dtype) * 20, values(b_shape, dtype, 1) * 20
        result = ops.pixelwise_mul(*on(queue, a, b), 1 / 255, activation=(name, 0.75, 0.25))
        wanted = reference.epilogue(reference.multiply(a, b, a.dtype, 1 / 255), [epilogue.Step(name, 0.75, 0.25)])
        assert_close(result.get(), wanted, dtype)


@pytest.mark.parametrize("name", epilogue.ACTIVATIONS)
def test_every_activation(queue, name):
    a = np.linspace(0 if name == "sqrt" else -100, 100, 4000, dtype=np.float32)
    result = ops.pixelwise_mul(*on(queue, a, np.ones_like(a)), activation={"name": name, "a": 0.75, "b": 0.25})
    wanted = reference.epilogue(a.astype(np.float64), epilogue.chain(activation=(name, 0.75, 0.25)))
    np.testing.assert_allclose(result.get(), wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("overflow", multiply.OVERFLOWS)
def test_s32_has_a_64_bit_accumulator(queue, overflow):
    for shape in SMALL:
        a, b = values(shape, "s32"), values(shape, "s32", 1) >> 28
        result = ops.pixelwise_mul(*on(queue, a, b), overflow=overflow, rounding="nearest_up")
        np.testing.assert_array_equal(result.get(), reference.multiply(a, b, np.int32, 1, overflow))


@pytest.mark.parametrize(
    "types",
    [("u8", "u8", "u8"), ("u8", "u8", "s16"), ("u8", "s16", "s16"), ("s16", "u8", "s16"), ("s16",) * 3, ("s32",) * 3],
)
@pytest.mark.parametrize(
    ("scales", "overflow", "rounding", "cpu"),
    [
        ((1, 0.25, 2**-15), "saturate", "to_zero", False),
        ((1, 0.25), "wrap", "to_zero", True),
        ((1 / 255, 1.5, 0), "saturate", "nearest_up", True),
        ((1 / 255, 1.5, 4), "wrap", "nearest_even", False),
    ],
)
def test_integers_are_exact(queue, types, scales, overflow, rounding, cpu):
    a, b = values((3, 5, 37), types[0]), values((3, 5, 37), types[1], 1)
    a[0] //= 100  # or nearly all would saturate
    for scale in scales:
        policies = {"scale": scale, "overflow": overflow, "rounding": rounding}
        operation = multiply.operation(types[0], a.shape, other_dtype=types[1], out_dtype=types[2], **policies)
        wanted = reference.multiply(a, b, operation.out_dtype.numpy, **policies)
        np.testing.assert_array_equal(launch(queue, operation, [a, b], (2, 4, 2), cpu=cpu), wanted)


@pytest.mark.parametrize(
    ("scale", "rounding", "wanted"),
    [
        (0.5, "to_zero", [-2, -1, 0, 1]),
        (1.5, "to_zero", [-4, -1, 1, 4]),
        (1.5, "nearest_even", [-4, -2, 2, 4]),
        (1.5, "nearest_up", [-4, -1, 2, 5]),
    ],
)
def test_rounding_by_hand(queue, scale, rounding, wanted):
    a, b = on(queue, np.int16([-3, -1, 1, 3]), np.ones(4, np.int16))
    assert ops.pixelwise_mul(a, b, scale, rounding=rounding).get().tolist() == wanted


EIGHT_BIT = (5 / 255, 20), (2 / 255, 10), (1 / 255, 5)
SIXTEEN_BIT = (1 / 32768, 0), (2 / 32768, 0), (5 / 32768, 0)


@pytest.mark.parametrize(
    ("dtype", "quantizations", "pairs"),
    [("qasymm8", EIGHT_BIT, SAME + BROADCAST), ("qasymm8_signed", EIGHT_BIT, SAME), ("qsymm16", SIXTEEN_BIT, SAME)],
)
def test_quantized_is_within_one(queue, dtype, quantizations, pairs):
    named = dict(zip(("quantization", "other_quantization", "out_quantization"), quantizations, strict=True))
    for a_shape, b_shape in pairs:
        a, b = values(a_shape, dtype), values(b_shape, dtype, 1)
        for scale in (1, 2):
            result = ops.pixelwise_mul(*on(queue, a, b), scale, rounding="nearest_even", **named).get()
            assert result.dtype == a.dtype
            assert np.abs(result.astype(int) - reference.multiply_quantized(a, b, quantizations, scale)).max() <= 1


@pytest.mark.parametrize("scale", [1, 0.25])
def test_qsymm16_to_s32_multiplies_the_raw_integers(queue, scale):
    for shape in SMALL:
        a, b = values(shape, "qsymm16"), values(shape, "qsymm16", 1)
        result = ops.pixelwise_mul(
            *on(queue, a, b), scale, "s32", quantization=SIXTEEN_BIT[0], other_quantization=SIXTEEN_BIT[1]
        )
        np.testing.assert_array_equal(result.get(), a.astype(np.int32) * b // round(1 / scale))


def test_f16_does_not_overflow_before_scaling(queue):
    a = on(queue, np.full(8, 1000, np.float16))
    assert ops.pixelwise_mul(a, a, 1 / 1000).get().tolist() == [1000] * 8


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_complex(queue, dtype):
    a, b = values((3, 5, 7, 2), dtype), values((5, 1, 2), dtype, 1)
    product = a.astype(np.float64).view(np.complex128) * b.astype(np.float64).view(np.complex128)
    bound = ops.bind(ops.pixelwise_mul_complex, *on(queue, a, b), activation="relu")
    bound()
    assert bound.config_id == f"pixelwise_mul_complex_{dtype}_7_5_3_1_5_1_7_5_3"
    assert_close(bound.out.get(), np.maximum(product.view(np.float64), 0), dtype)


def test_complex64_arrays(queue):
    a = values((6, 10), "f32").view(np.complex64)
    np.testing.assert_allclose(ops.pixelwise_mul(*on(queue, a, a)).get(), a * a, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"), [((2, 5, 12), -1, "f32"), ((2, 5, 13), -1, "f16"), ((2, 3, 5, 7), 1, "f32")]
)
def test_an_epilogue_with_per_channel_vectors(queue, shape, axis, dtype):
    a, b = values(shape, dtype), values(shape, dtype, 1)
    shift, divisor = values(shape[axis], dtype, 2), values(shape[axis], dtype, 3) + 2
    steps = [("add", on(queue, shift)), ("divide", on(queue, divisor)), ("add", 0.5), ("divide", 0.125), "floor"]
    result = ops.pixelwise_mul(*on(queue, a, b), epilogue=steps, activation="relu", channel_axis=axis)
    along = [-1 if i == axis % len(shape) else 1 for i in range(len(shape))]
    wanted = np.floor(((a.astype(float) * b + shift.reshape(along)) / divisor.reshape(along) + 0.5) * 8)
    np.testing.assert_array_equal(result.get(), np.maximum(wanted, 0))


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(1, 4), st.sampled_from(["both", "a", "b"])), max_size=5),
    st.tuples(st.integers(1, 40), st.sampled_from(["both", "a", "b"])),
    st.sampled_from(["f32", "f16", "u8"]),
    st.tuples(st.integers(1, 9), st.integers(1, 5), st.integers(1, 4)),
    st.booleans(),
)
def test_any_broadcast_at_any_local_size(queue, outer, inner, dtype, local_size, cpu):
    a_shape, b_shape = ([n if has in ("both", side) else 1 for n, has in [*outer, inner]] for side in "ab")
    a, b = values(a_shape, dtype), values(b_shape, dtype, 1)
    result = launch(
        queue, multiply.operation(dtype, a_shape, other_shape=b_shape, scale=2**-8), [a, b], local_size, cpu=cpu
    )
    wanted = reference.multiply(a, b, a.dtype, 2**-8)
    np.testing.assert_array_equal(result, wanted.astype(a.dtype))


def test_six_dimensions_broadcast_in_turn(queue):
    a, b = values((2, 1, 3, 1, 2, 5), "f32"), values((1, 3, 1, 2, 1, 5), "f32", 1)
    np.testing.assert_array_equal(ops.pixelwise_mul(*on(queue, a, b)).get(), a * b)


@pytest.mark.parametrize("side", [0, 1])
def test_in_place(queue, side):
    sources = [values((13, 27), "f32"), values((27,), "f32", 1)][:: 1 - 2 * side]
    arrays = on(queue, *sources)
    assert ops.pixelwise_mul(*arrays, out=arrays[side]) is arrays[side]
    np.testing.assert_array_equal(arrays[side].get(), sources[0] * sources[1])


@pytest.mark.parametrize("out_dtype", ["s16", "u8"])
def test_acl_accepts(out_dtype):
    assert multiply.operation("u8", (2, 13, 32), out_dtype=out_dtype, scale=2, overflow="wrap").out_shape == (2, 13, 32)


@pytest.mark.parametrize(
    ("dtype", "options", "rule"),
    [
        ("u8", {"scale": -1}, "scale: must be 0 or more"),
        ("u8", {"scale": float("nan")}, "scale: nan"),
        ("u8", {"other_dtype": "s16", "out_dtype": "u8"}, "out_dtype: u8 . s16 gives s16"),
        ("f32", {"other_shape": (2, 11, 48)}, "do not broadcast"),
        ("f32", {"other_dtype": "f16"}, "cannot multiply f32 by f16"),
        ("f64", {}, "cannot multiply f64"),
        ("s16", {"activation": "relu"}, "floating-point output"),
        ("qasymm8", {"overflow": "wrap"}, "always saturates"),
        ("qsymm16", {"quantization": (1, 3)}, "offset in 0..0"),
        ("f32", {"epilogue": ["floor"] * 9}, "the most is 8"),
        ("f32", {"other_shape": (2**16, 2**16, 1, 1, 1)}, "2\\^31"),
        ("f32", {"other_shape": (2**24, 1, 1, 1)}, "2\\^31"),
    ],
)
def test_refusals_name_the_rule(dtype, options, rule):
    with pytest.raises(InputError, match=rule):
        multiply.operation(dtype, (2, 13, 32), **options)


@pytest.mark.parametrize("dtype", ["qasymm8", "qasymm8_signed"])
def test_both_patterns_round_every_pair_of_bytes_alike(queue, dtype):
    lowest, highest = DTYPES[dtype].bounds
    every = np.arange(lowest, highest + 1).astype(DTYPES[dtype].numpy)
    a, b = np.repeat(every, 256).reshape(256, 256), np.tile(every, (256, 1))
    for a_zero, b_zero in [(lowest, highest), (lowest + 131, lowest + 7)]:
        zeros = {"quantization": (0.5, a_zero), "other_quantization": (0.25, b_zero), "out_quantization": (4, 100)}
        operation = multiply.operation(dtype, a.shape, **zeros)
        wanted = np.clip(np.rint((a.astype(int) - a_zero) * (b.astype(int) - b_zero) / 32 + 100), lowest, highest)
        for cpu in (False, True):
            np.testing.assert_array_equal(launch(queue, operation, [a, b], (4, 8, 1), cpu=cpu), wanted)


@pytest.mark.parametrize(("dtype", "width"), [("u8", 24), ("u8", 72), ("s16", 12), ("s16", 20)])
def test_a_gpu_broadcasts_rows_that_end_in_half_a_vector(queue, dtype, width):
    for other_shape in [(width,), (3, 1, width), (5, width)]:
        a, b = values((3, 5, width), dtype), values(other_shape, dtype, 1)
        operation = multiply.operation(dtype, a.shape, other_shape=other_shape, scale=2**-8)
        wanted = np.clip(a.astype(int) * b >> 8, *DTYPES[dtype].bounds)
        np.testing.assert_array_equal(launch(queue, operation, [a, b], (2, 4, 2), cpu=False), wanted)
