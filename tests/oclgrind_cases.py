"""Run by test_oclgrind.py under Oclgrind: every built-in code path, on buffers with no slack."""

import sys
from itertools import cycle, product

import numpy as np
import pyopencl as cl

from lwstune import ops
from lwstune.families import multiply, reshape, winograd
from lwstune.measure.devices import choose
from lwstune.measure.session import DeviceSession
from lwstune.source.bundled import bundled_source
from split_cases import CASES, check_every_split
from support import launch, on, values

CHAIN = {"epilogue": [("add", "channel"), ("divide", 2), "floor"], "activation": "relu"}


def operations():
    for dtype, width in product(["f32", "f16", "u8", "s16", "s32", "qasymm8", "qsymm16"], [3, 32, 35]):
        yield multiply.operation(dtype, (2, 3, width))
        yield multiply.operation(dtype, (2, 1, 3, 1), other_shape=(2, 1, width), scale=0.3, rounding="nearest_up")
    for dtype, width in [
        ("qasymm8", 24),
        ("u8", 40),
        ("f16", 12),
    ] * 2:  # rows that end in half a vector, on both patterns
        yield multiply.operation(dtype, (3, 3, width), other_shape=(3, 1, width))
    for dtype, axis, width in product(["f32", "f16"], [0, -1], [16, 19]):
        yield multiply.operation(dtype, (2, 3, width), channel_axis=axis, **CHAIN)
    for dtype in ("f32", "f16"):
        yield multiply.operation(dtype, (3, 5), other_shape=(3, 1), is_complex=True)
    blocks = [("f32", 4, 4, 2), ("f16", 4, 8, 2), ("s8", 4, 16, 3), ("s8", 5, 3, 1), ("s64", 2, 2, 2), ("u8", 8, 8, 1)]
    for (dtype, m0, k0, v0), transpose, interleave in product(blocks, [False, True], [False, True]):
        for shape in [(2, 2 * m0 * v0, 7 * k0 + 1), (1, m0 * v0 + 1, 3 * k0), (2, 3 * m0 * v0 - 1, 1)]:
            yield reshape.operation(dtype, shape, m0=m0, k0=k0, v0=v0, transpose=transpose, interleave=interleave)
    for variant, form in winograd.VARIANTS.items():
        for layout, (dtype, side) in product(form.layouts, [("f32", 7), ("f16", 8), ("f16", 5)]):
            shape = (2, side, side, 8) if layout == "nhwc" else (2, 8, side, side)
            yield winograd.operation(dtype, shape, variant=variant, layout=layout, bias=True, **CHAIN)


def plans_for_blocks():
    for variant, dtype, channels in [("4x4_3x3", "f32", 19), ("4x4_3x3", "f16", 32), ("1x4_1x3", "f16", 17)]:
        yield winograd.operation(dtype, (2, 5, 7, channels), variant=variant, bias=True)
        yield winograd.operation(dtype, (2, channels, 5, 7), variant=variant, layout="nchw", bias=True)


def built_ins(queue):
    for operation, cpu in [*zip(operations(), cycle([False, False, True])), *product(plans_for_blocks(), [True])]:
        arrays = [values(memory.shape, memory.dtype) for memory in operation.workload.memories]
        count = 2 if operation.workload.kernel == "pixelwise_mul" else 1
        for local_size in [None, (3, 5, 3), *[(5, 4, 1)] * operation.workload.built_in.stages_on_gpu]:
            launch(queue, operation, arrays[:count], local_size, arrays[count + 1 :], cpu)
    for case in CASES.values():
        check_every_split(queue, case())
    flat = on(queue, values(1 + 36 * 4, "f16"))
    ops.pixelwise_mul(flat, flat, out=flat)
    ops.pixelwise_mul(flat[1:], flat[:-1])
    ops.gemm_reshape_lhs(flat[1:].reshape(9, 16))
    ops.winograd_output(flat[1:].reshape(1, 36, 1, 4), (1, 4, 4, 4), layout="nchw").get()
    source = bundled_source("harness.cl")
    checksum = cl.Program(queue.context, source).build("-DCPU=0").checksum
    words, sums = on(queue, values(100, "s32"), np.zeros(64, np.uint32))
    checksum(queue, (512,), None, words.data, np.uint32(0), np.uint32(25), sums.data).wait()
    with DeviceSession() as session:  # an agent finds a simulator that is preloaded
        assert choose(session.devices(), None).platform.name == "Oclgrind"


def bad_kernel(queue, body):
    x = on(queue, np.zeros(8, np.int32))
    cl.Program(queue.context, f"kernel void k(global int *x) {{ {body} }}").build().k(queue, (8,), (2,), x.data).wait()


if __name__ == "__main__":
    platform = next(platform for platform in cl.get_platforms() if platform.name == "Oclgrind")
    queue = cl.CommandQueue(cl.Context(platform.get_devices()))
    bad_kernel(queue, sys.argv[1]) if sys.argv[1:] else built_ins(queue)
    print("done")
