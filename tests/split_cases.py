"""Built-ins at every split of their work, against the NumPy references. Oclgrind runs them too."""

from itertools import product

import numpy as np

from lwstune.families import multiply, reference, reshape, winograd
from support import launch, values

ZEROS = (0.5, 131), (0.25, 7), (4, 100)  # with powers of two for scales, the reference is exact


def multiplied(dtype, shape, other_shape):
    a, b = values(shape, dtype), values(other_shape, dtype, 1)
    if dtype != "qasymm8":
        wanted = reference.multiply(a, b, a.dtype, 2**-8)
        return multiply.operation(dtype, shape, other_shape=other_shape, scale=2**-8), [a, b], [], wanted
    zeros = dict(zip(("quantization", "other_quantization", "out_quantization"), ZEROS, strict=True))
    wanted = reference.multiply_quantized(a, b, ZEROS, 1)
    return multiply.operation(dtype, shape, other_shape=other_shape, **zeros), [a, b], [], wanted


def reshaped(dtype, shape, k0, transpose, m0=4, v0=2):
    a = values(shape, dtype)
    operation = reshape.operation(dtype, shape, m0=m0, k0=k0, v0=v0, transpose=transpose, interleave=not transpose)
    return operation, [a], [], reference.reshape_lhs(a, m0, k0, v0, transpose, not transpose)


def transformed(dtype, shape, variant, layout):
    x = values(winograd.input_shape(shape, variant, layout), dtype)
    bias = values(x.shape[-1], dtype, 1)
    wanted = reference.winograd_output(x, shape, variant, layout) + bias.reshape(-1, *[1, 1] * (layout == "nchw"))
    return winograd.operation(dtype, shape, variant=variant, layout=layout, bias=True), [x], [bias], wanted


CASES = {
    "a row for each image": lambda: multiplied("qasymm8", (2, 7, 7, 19), (2, 1, 1, 19)),
    "whole rows": lambda: multiplied("f32", (2, 35, 16), (2, 35, 16)),
    "reshape": lambda: reshaped("s8", (2, 19, 24), 16, False, v0=3),
    "odd channels in planes": lambda: transformed("f16", (2, 19, 7, 9), "4x4_3x3", "nchw"),
    "odd channels in pixels": lambda: transformed("f16", (2, 4, 7, 5), "4x1_3x1", "nhwc"),
}


def check_every_split(queue, case, local_sizes=((3, 5, 2),)):
    """Each at its own global size, and with work-items that must take many turns along every axis."""
    operation, inputs, vectors, wanted = case
    tolerance = {"atol": 5e-4, "rtol": 1e-3} if operation.out_dtype.is_float else {"rtol": 0}
    for cpu, local_size in product((False, True), local_sizes):
        for split in operation.workload.splits(cpu):
            for sizes in ((local_size, None), ((2, 1, 1), (2, 2, 1))):
                got = launch(queue, operation, inputs, sizes[0], vectors, cpu, split, sizes[1])
                np.testing.assert_allclose(got.astype(float), wanted, err_msg=f"{cpu=} {split} {sizes}", **tolerance)
