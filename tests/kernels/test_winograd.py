import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lwstune import InputError, ops
from lwstune.families import epilogue, reference, winograd
from support import launch, on, values

# ACL's validation shapes: channels, tiles, batches, the convolution's input width and height, pad x and y.
ACL_CASES = {
    "2x2_3x3": "13,6,1,7,6,0,0 7,20,1,10,11,0,0 1,442,1,53,33,0,1 7,12,3,8,10,0,0 24,49,2,14,14,1,1 7,12,5,8,10,0,0",
    "2x1_3x1": "13,18,1,7,6,0,0 7,44,1,10,11,0,0 1,891,1,53,33,1,0 7,30,3,8,10,0,0 24,98,2,14,14,1,0",
    "1x2_1x3": "13,14,1,7,6,0,0 7,50,1,10,11,0,0 1,901,1,53,33,0,1 7,32,3,8,10,0,0 24,98,2,14,14,0,1",
    "4x4_3x3": "13,4,1,10,9,0,0 13,6,1,10,11,0,0 7,117,1,53,33,0,1 7,4,3,8,10,0,0 24,16,2,14,14,1,1",
    "4x1_3x1": "13,12,1,7,6,0,0 7,22,1,10,11,0,0 1,462,1,53,33,1,0 7,20,3,8,10,0,0 24,56,2,14,14,1,0",
    "1x4_1x3": "13,7,1,7,6,0,0 7,30,1,10,11,0,0 1,477,1,53,33,0,1 7,16,3,8,10,0,0 24,56,2,14,14,0,1",
    "4x4_5x5": "13,1,1,7,6,0,0 7,4,1,10,11,0,0 5,104,1,53,33,0,1 7,2,3,8,10,0,0 24,9,2,14,14,1,1 7,2,5,8,10,0,0",
    "4x1_5x1": "13,6,1,7,6,0,0 7,22,1,10,11,0,0 5,462,1,53,33,2,0 7,10,3,8,10,0,0 24,42,2,14,14,1,0 7,20,5,8,10,2,0",
    "1x4_1x5": "13,7,1,7,6,0,0 7,20,1,10,11,0,0 5,477,1,53,33,0,2 7,16,3,8,10,0,0 24,42,2,14,14,0,1 7,24,5,8,10,0,2",
    "2x2_7x7": "13,4,1,9,9,0,0 7,6,1,10,11,0,0 5,360,1,53,33,0,1 7,2,3,8,10,0,0 24,25,2,14,14,1,1 7,2,5,8,10,0,0",
    "2x1_7x1": "13,18,1,9,9,0,0 7,22,1,10,11,0,0 5,858,1,53,33,2,0 7,10,3,8,10,0,0 24,70,2,14,14,1,0 7,30,5,8,10,2,0",
    "1x2_1x7": "13,18,1,9,9,0,0 7,30,1,10,11,0,0 5,848,1,53,33,0,2 7,16,3,8,10,0,0 24,70,2,14,14,0,1 7,32,5,8,10,0,2",
}
FORMS = [(name, layout) for name, variant in winograd.VARIANTS.items() for layout in variant.layouts]


def output_shape(batches, height, width, channels, layout):
    return (batches, height, width, channels) if layout == "nhwc" else (batches, channels, height, width)


def assert_close(actual, wanted):
    """Against float64, on inputs of -1 to 1: 0.0005 absolute, and for f16 its own rounding too."""
    assert actual.shape == wanted.shape
    np.testing.assert_allclose(actual.astype(np.float64), wanted, atol=5e-4, rtol=5e-4 * (actual.dtype == np.float16))


@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize(("variant", "layout"), FORMS)
def test_acl_shapes(queue, variant, layout, dtype):
    _, _, kernel_w, kernel_h, _ = winograd.VARIANTS[variant]
    for case in ACL_CASES[variant].split():
        channels, tiles, batches, width, height, pad_x, pad_y = map(int, case.split(","))
        shape = output_shape(
            batches, height + 2 * pad_y - kernel_h + 1, width + 2 * pad_x - kernel_w + 1, channels, layout
        )
        x = values((batches, winograd.input_shape(shape, variant, layout)[1], tiles, channels), dtype)
        result = ops.winograd_output(on(queue, x), shape, variant, layout)
        assert_close(result.get(), reference.winograd_output(x, shape, variant, layout))


def transforms(tile, size):
    """G and Bt for our At, from Lagrange interpolation at its points (Toom-Cook)."""
    points, at_infinity = reference.POINTS[tile, size]

    def evaluation(length):
        return np.array([*([point**power for power in range(length)] for point, _ in points), np.eye(length)[-1]])

    factors = np.array([*(factor for _, factor in points), at_infinity])
    return evaluation(size) / factors[:, None], np.linalg.inv(evaluation(tile + size - 1)).T


@pytest.mark.parametrize(("variant", "layout"), FORMS)
def test_a_whole_convolution_matches_the_direct_one(queue, variant, layout):
    tile_w, tile_h, kernel_w, kernel_h, _ = winograd.VARIANTS[variant]
    batches, height, width, depth, channels = 2, 7, 9, 3, 5
    image = values((batches, height + kernel_h - 1, width + kernel_w - 1, depth), "f64")
    weights = values((kernel_h, kernel_w, depth, channels), "f64", 1)
    windows = np.lib.stride_tricks.sliding_window_view
    direct = np.einsum("nyxdij,ijdc->nyxc", windows(image, (kernel_h, kernel_w), (1, 2)), weights)

    (g_y, bt_y), (g_x, bt_x) = transforms(tile_h, kernel_h), transforms(tile_w, kernel_w)
    padded = np.pad(image, [(0, 0), (0, -height % tile_h), (0, -width % tile_w), (0, 0)])
    patches = windows(padded, (len(bt_y), len(bt_x)), (1, 2))[:, ::tile_h, ::tile_w]
    products = np.einsum(
        "nyxdrq,rqdc->nrqyxc",
        np.einsum("ri,nyxdij,qj->nyxdrq", bt_y, patches, bt_x),
        np.einsum("ri,ijdc,qj->rqdc", g_y, weights, g_x),
    )
    x = products.reshape(batches, len(bt_y) * len(bt_x), -1, channels).astype(np.float32)
    result = ops.winograd_output(on(queue, x), output_shape(batches, height, width, channels, layout), variant, layout)
    # F(2, 7) sums products of a thousand or more, so rounding them to f32 already costs 0.001.
    np.testing.assert_allclose(result.get(), direct if layout == "nhwc" else direct.transpose(0, 3, 1, 2), atol=5e-3)


@pytest.mark.parametrize("channels", [8, 24])
@pytest.mark.parametrize(("layout", "dtype"), [("nhwc", "f16"), ("nchw", "f32"), ("nchw", "f16")])
def test_bias_then_epilogue_then_activation(queue, layout, dtype, channels):
    shape = output_shape(2, 7, 9, channels, layout)
    x, bias, divisor = values((2, 36, 6, channels), dtype), values(channels, dtype, 1), values(channels, dtype, 2) + 2
    result = ops.winograd_output(
        on(queue, x),
        shape,
        layout=layout,
        bias=on(queue, bias),
        epilogue=[("divide", on(queue, divisor))],
        activation=("lrelu", 0.5),
    )
    along = (-1,) if layout == "nhwc" else (-1, 1, 1)
    linear = (reference.winograd_output(x, shape, "4x4_3x3", layout) + bias.reshape(along)) / divisor.reshape(along)
    assert_close(result.get(), np.where(linear > 0, linear, linear / 2))


@pytest.mark.parametrize("name", sorted(set(epilogue.ACTIVATIONS) - {"sqrt"}))
def test_every_activation(queue, name):
    x, shape = values((1, 6, 2, 3), "f32") / 4, (1, 1, 7, 3)
    result = ops.winograd_output(on(queue, x), shape, "4x1_3x1", activation=(name, 0.75, 0.25))
    steps = epilogue.chain(activation=(name, 0.75, 0.25))
    assert_close(result.get(), reference.epilogue(reference.winograd_output(x, shape, "4x1_3x1", "nhwc"), steps))


@given(
    st.sampled_from(FORMS),
    st.sampled_from(["f32", "f16"]),
    st.tuples(st.integers(1, 2), st.integers(1, 11), st.integers(1, 11), st.integers(1, 50)),
    st.tuples(st.integers(1, 9), st.integers(1, 5), st.integers(1, 3)),
    st.booleans(),
)
def test_any_shape_at_any_local_size(queue, form, dtype, extents, local_size, cpu):
    variant, layout = form
    shape = output_shape(*extents, layout)
    operation = winograd.operation(dtype, shape, variant=variant, layout=layout, bias=True)
    x, bias = values(winograd.input_shape(shape, variant, layout), dtype), values(extents[3], dtype, 1)
    wanted = reference.winograd_output(x, shape, variant, layout) + bias.reshape(
        (-1,) if layout == "nhwc" else (-1, 1, 1)
    )
    assert_close(launch(queue, operation, [x], local_size, [bias], cpu), wanted)


@pytest.mark.parametrize(
    ("variant", "dtype", "channels"),
    [
        ("4x4_3x3", "f32", 37),
        ("4x4_3x3", "f16", 72),
        ("4x4_5x5", "f16", 36),
        ("1x4_1x3", "f16", 40),
        ("2x2_3x3", "f16", 19),
    ],
)
def test_a_gpu_stages_planes_in_groups_of_any_form(queue, variant, dtype, channels):
    """Groups that take part of a row of tiles or several rows, that overhang, that fill the stage, and that miss it."""
    for height, width in [(7, 7), (9, 35), (13, 2)]:
        shape = (2, channels, height, width)
        x = values(winograd.input_shape(shape, variant, "nchw"), dtype)
        operation = winograd.operation(dtype, shape, variant=variant, layout="nchw")
        wanted = reference.winograd_output(x, shape, variant, "nchw")
        for local_size in [(1, 1, 1), (17, 7, 1), (15, 16, 1), (16, 16, 1), (3, 8, 1), (1, 200, 1), (4, 4, 2)]:
            assert_close(launch(queue, operation, [x], local_size, cpu=False), wanted)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize("variant", [name for name, layout in FORMS if layout == "nchw" and name.startswith("1x")])
def test_tiles_one_pixel_wide_fill_rows_of_any_width(queue, variant, dtype):
    for width in range(1, 10):
        shape = (2, 17, 5, width)
        x = values(winograd.input_shape(shape, variant, "nchw"), dtype)
        operation = winograd.operation(dtype, shape, variant=variant, layout="nchw")
        assert_close(
            launch(queue, operation, [x], (1, 3, 1), cpu=True), reference.winograd_output(x, shape, variant, "nchw")
        )


@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
def test_blocks_of_channels_may_start_at_any_element(queue, layout, dtype):
    shape = output_shape(2, 5, 7, 19, layout)
    source_shape = winograd.input_shape(shape, "4x4_3x3", layout)
    x, out = values(1 + np.prod(source_shape), dtype), on(queue, np.full(2 + np.prod(shape), 9, values(1, dtype).dtype))
    ops.winograd_output(on(queue, x)[1:].reshape(source_shape), shape, layout=layout, out=out[1:-1].reshape(shape))
    before, *result, after = out.get()
    assert before == after == 9
    wanted = reference.winograd_output(x[1:].reshape(source_shape), shape, "4x4_3x3", layout)
    assert_close(np.reshape(result, shape), wanted)


@pytest.mark.parametrize(
    ("dtype", "source", "shape", "variant", "rule"),
    [
        ("f16", (5, 16, 49, 512), (5, 512, 14, 14), "2x2_3x3", None),
        ("qasymm8", (5, 16, 49, 512), (5, 512, 14, 14), "2x2_3x3", "takes f16 or f32"),
        ("f32", (5, 16, 49, 512), (5, 512, 14, 14), "2x2_5x5", "variant: unknown"),
        ("f32", (5, 16, 49, 512), (5, 512, 14, 14), "2x2_3x3", None),
        ("f32", (4, 16, 108, 13), (4, 13, 23, 17), "2x2_3x3", None),  # ACL refuses it, for want of padding
        ("f32", (7, 16, 20, 7), (7, 7, 10, 8), "2x2_3x3", None),
        ("f32", (7, 16, 20, 7), (7, 7, 9, 7), "2x3_3x3", "variant: unknown"),
        ("f32", (3, 36, 256, 7), (3, 7, 64, 64), "4x4_3x3", None),
        ("f32", (3, 16, 256, 7), (3, 7, 64, 64), "4x4_3x3", "needs .N, patch size, tiles, C"),
        ("f32", (1, 64, 1, 7), (1, 7, 2, 2), "2x2_7x7", "exists only for nhwc"),
    ],
)
def test_acl_validation(queue, dtype, source, shape, variant, rule):
    arguments = on(queue, values(source, dtype)), shape, variant, "nchw", on(queue, values(shape[1], dtype))
    if rule is None:
        assert ops.bind(ops.winograd_output, *arguments).out.shape == shape
    else:
        with pytest.raises(InputError, match=rule):
            ops.winograd_output(*arguments)
