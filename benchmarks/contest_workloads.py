"""The contest's workloads: those that the search was developed on, as many drawn later, and other kernels."""

import random
from pathlib import Path
from typing import Any

Entry = dict[str, Any]


def multiply(dtype: str, shape: list[int], other: list[int] | None = None) -> Entry:
    return {"op": "pixelwise_mul", "dtype": dtype, "shape": shape} | ({"other_shape": other} if other else {})


def reshape(dtype: str, shape: list[int], transpose: bool = False) -> Entry:
    k0 = {"f32": 4, "f16": 8, "s8": 16}[dtype]
    return {
        "op": "gemm_reshape_lhs",
        "dtype": dtype,
        "shape": shape,
        "k0": k0,
        "interleave": not transpose,
        "transpose": transpose,
    }


def winograd(dtype: str, n: int, side: int, channels: int, layout: str = "nhwc", variant: str = "4x4_3x3") -> Entry:
    shape = [n, side, side, channels] if layout == "nhwc" else [n, channels, side, side]
    return {
        "op": "winograd_output",
        "dtype": dtype,
        "shape": shape,
        "layout": layout,
        "variant": variant,
        "bias": True,
        "activation": "relu",
    }


# The first six are small enough for a CPU.
DEVELOPED = [
    multiply("f32", [256, 56, 56]),
    reshape("f32", [3136, 576]),
    winograd("f32", 1, 56, 128),
    multiply("f32", [1, 112, 112, 64], [64]),
    reshape("f32", [12, 384, 64]),
    winograd("f32", 2, 28, 128, "nchw"),
    multiply("f32", [3, 1080, 1920]),
    multiply("f32", [4096, 28, 28]),
    multiply("f32", [64, 1024, 1024]),
    multiply("f16", [32, 14, 14, 672], [32, 1, 1, 672]),
    multiply("qasymm8", [32, 28, 28, 128]),
    reshape("f32", [4096, 4096]),
    reshape("f32", [8, 12544, 147]),
    reshape("f32", [784, 1152]),
    reshape("f16", [32, 384, 768], transpose=True),
    reshape("s8", [16, 3136, 256]),
    winograd("f32", 32, 56, 256),
    winograd("f32", 7, 73, 96),
    winograd("f16", 16, 28, 512),
    winograd("f32", 16, 56, 64, "nchw"),
]


def held_out(count: int, most_elements: float) -> list[Entry]:
    """Families in turn, with sizes spread evenly on a log scale up to `most_elements`."""
    draw = random.Random(2026)
    entries = []
    for index in range(count):
        elements = most_elements / 2 ** draw.uniform(0, 2 if most_elements < 1e7 else 6)
        side, channels = draw.choice([10, 17, 19, 26, 35, 38, 40, 52, 75]), draw.choice([24, 40, 48, 80, 160, 192, 320])
        batches = max(1, round(elements / side**2 / channels))
        dtype = draw.choice(["f32", "f32", "f16"])
        if index % 3 == 0:
            entries.append(multiply(dtype, [batches, side, side, channels], draw.choice([None, [channels]])))
        elif index % 3 == 1:
            entries.append(reshape(dtype, [batches * side**2, channels * draw.choice([1, 1, 3])], draw.random() < 0.3))
        else:
            entries.append(winograd(dtype, max(1, batches // 2), side, channels, draw.choice(["nhwc", "nhwc", "nchw"])))
    return entries


UNSEEN_KERNELS = "transpose", "box_blur", "rotate_30", "column_products", "quarter_turn", "edges", "into_tiles", "shear"


def unseen(kernel: str, width: int, height: int) -> Entry:
    image = {"dtype": "f32", "shape": [height, width]}
    return {
        "source": str(Path(__file__).with_name("unseen.cl").absolute()),
        "kernel": kernel,
        "global_size": [width, height, 1],
        "guarded": True,
        "args": [image, image, {"dtype": "s32", "value": width}, {"dtype": "s32", "value": height}],
    }


def contest_entries(gpu: bool, developed_only: bool) -> list[Entry]:
    developed = DEVELOPED if gpu else DEVELOPED[:6]
    if developed_only:
        return developed
    others = [unseen(kernel, *((5000, 3000) if gpu else (1280, 720))) for kernel in UNSEEN_KERNELS]
    return developed + held_out(len(developed), 3e7 if gpu else 2e6) + others
