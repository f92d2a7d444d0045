import pytest

from lwstune.families import multiply, reshape, winograd

WORKED = {
    "pixelwise_mul_float_f32_27_13_2_27_13_2_27_13_2": (multiply.operation("f32", [2, 13, 27]), (7, 13, 2)),
    "pixelwise_mul_int_s16_32_13_1_1_13_1_32_13_1": (
        multiply.operation("u8", [13, 32], other_shape=[13, 1], out_dtype="s16", scale=0.25),
        (4, 13, 1),
    ),
    "pixelwise_mul_quantized_qasymm8_signed_9_9_3_9_9_3_9_9_3": (
        multiply.operation("qasymm8_signed", [4, 3, 9, 9]),
        (2, 9, 12),
    ),
    "gemm_reshape_lhs_matrix_f32_512_9_1_4_4_2_true_false": (
        reshape.operation("f32", [72, 63], interleave=True),
        (16, 18, 1),
    ),
    "gemm_reshape_lhs_matrix_s8_512_9_2_8_16_1_false_true": (
        reshape.operation("s8", [2, 72, 63], m0=8, k0=16, v0=1, transpose=True),
        (4, 9, 2),
    ),
    "gemm_reshape_lhs_matrix_3d_f16_960_5_2_5_8_3_false_false": (
        reshape.operation("f16", [2, 8, 9, 63], m0=5, k0=8, v0=3, as_3d=True),
        (8, 15, 2),
    ),
    "winograd_output_transform_4x4_3x3_nhwc_f32_64_196_64_56_nhwc": (
        winograd.operation("f32", [1, 56, 56, 64]),
        (64, 196, 1),
    ),
    "winograd_output_transform_2x2_3x3_nchw_f32_13_6_5_4_nchw": (
        winograd.operation("f32", [1, 13, 4, 5], variant="2x2_3x3", layout="nchw"),
        (13, 6, 1),
    ),
    # ACL launches once for each of the two batches.
    "winograd_output_transform_4x1_5x1_nhwc_f16_24_42_24_12_nhwc": (
        winograd.operation("f16", [2, 14, 12, 24], variant="4x1_5x1"),
        (12, 42, 2),
    ),
}


@pytest.mark.parametrize("config_id", WORKED)
def test_worked_examples(config_id):
    operation, global_size = WORKED[config_id]
    assert (operation.workload.config_id, operation.workload.global_size) == (config_id, global_size)


@pytest.mark.parametrize(
    ("scale", "name"), [(1, "int"), (2**-15, "int"), (2**-16, "float"), (1 / 255, "float"), (2, "float"), (0, "float")]
)
def test_the_scale_picks_the_integer_kernel(scale, name):
    assert multiply.operation("s16", [4], scale=scale).workload.config_id.startswith(f"pixelwise_mul_{name}_s16")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (multiply.operation("f32", [4, 3, 9, 9]), multiply.operation("f32", [5, 3, 9, 9])),
        (multiply.operation("f32", [9, 9]), multiply.operation("f32", [9, 9], activation="relu")),
        (multiply.operation("s16", [9, 9]), multiply.operation("s16", [9, 9], overflow="wrap")),
        (reshape.operation("f32", [72, 63]), reshape.operation("f32", [68, 61])),
        (winograd.operation("f32", [1, 8, 8, 4]), winograd.operation("f32", [1, 8, 8, 4], bias=True)),
    ],
)
def test_launches_that_share_a_config_id_have_their_own_identity(first, second):
    assert first.workload.config_id == second.workload.config_id
    assert first.workload.launch.key != second.workload.launch.key
    assert first.workload.built_in.details != second.workload.built_in.details


def test_values_that_do_not_change_the_work_share_a_tuning():
    operations = [multiply.operation("F32", [9, 9], scale=scale, activation=("brelu", scale)) for scale in (1, 3)]
    assert operations[0].workload.launch == operations[1].workload.launch
