"""What each built-in computes, in NumPy. Floating-point results are float64, to measure error against."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.families.epilogue import Step
from lwstune.families.multiply import Quantization
from lwstune.families.winograd import VARIANTS, as_nhwc

Tensor = NDArray[Any]

_STEPS: dict[str, Callable[[Tensor, Any, float], Tensor]] = {
    "add": lambda x, a, b: x + a,
    "divide": lambda x, a, b: x / a,
    "floor": lambda x, a, b: np.floor(x),
    "relu": lambda x, a, b: np.maximum(x, 0),
    "brelu": lambda x, a, b: np.minimum(a, np.maximum(x, 0)),
    "lu_brelu": lambda x, a, b: np.minimum(a, np.maximum(x, b)),
    "lrelu": lambda x, a, b: np.where(x > 0, x, a * x),
    "abs": lambda x, a, b: np.abs(x),
    "square": lambda x, a, b: x * x,
    "sqrt": lambda x, a, b: np.sqrt(x),
    "logistic": lambda x, a, b: 1 / (1 + np.exp(-x)),
    "tanh": lambda x, a, b: a * np.tanh(b * x),
    "srelu": lambda x, a, b: np.logaddexp(0, x),
    "elu": lambda x, a, b: np.where(x >= 0, x, a * np.expm1(x)),
    "linear": lambda x, a, b: a * x + b,
    "hard_swish": lambda x, a, b: x * np.clip(x + 3, 0, 6) / 6,
    "gelu": lambda x, a, b: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "swish": lambda x, a, b: x / (1 + np.exp(-a * x)),
}
_ROUND: dict[str, Callable[[Tensor], Tensor]] = {
    "to_zero": np.trunc,
    "nearest_even": np.rint,
    "nearest_up": lambda x: np.floor(x + 0.5),
}
# For F(tile, kernel): each finite point with the factor of its column, and the factor for infinity.
POINTS: dict[tuple[int, int], tuple[list[tuple[float, float]], float]] = {
    (1, 1): ([], 1),
    (2, 3): ([(0, 1), (1, 1), (-1, 1)], -1),
    (4, 3): ([(p, 1) for p in (0, 1, -1, 2, -2)], 1),
    (4, 5): ([*((p, 1) for p in (0, 1, -1, 2, -2)), (0.5, 8), (-0.5, 8)], 1),
    (2, 7): ([(p, 1) for p in (0, -1, 1, -2, 2, -3, 3)], 1),
}


def epilogue(x: Tensor, steps: Sequence[Step], vectors: Sequence[Tensor] = (), channel_axis: int = -1) -> Tensor:
    remaining = iter(vectors)
    trailing = (1,) * (x.ndim - 1 - channel_axis % max(x.ndim, 1))
    with np.errstate(all="ignore"):
        for step in steps:
            a = next(remaining).astype(np.float64).reshape(-1, *trailing) if step.per_channel else step.a
            x = _STEPS[step.name](x, a, step.b)
    return x


def multiply(
    a: Tensor, b: Tensor, out_dtype: Any, scale: float = 1.0, overflow: str = "saturate", rounding: str = "to_zero"
) -> Tensor:
    scale = float(np.float32(scale))
    if np.dtype(out_dtype).kind == "f":
        return np.asarray(a.astype(np.float64) * b.astype(np.float64) * scale)
    product = a.astype(np.int64) * b.astype(np.int64)
    if scale in [2.0**-shift for shift in range(16)]:
        exact = product // round(1 / scale)
    else:
        scaled = (product.astype(np.float32) * np.float32(scale)).astype(np.float64)
        # Python's integers, because the value may lie beyond int64 before it is clamped to that.
        exact = np.vectorize(lambda x: max(-(2**63), min(2**63 - 1, int(x))), [np.int64])(_ROUND[rounding](scaled))
    bounds = np.iinfo(out_dtype)
    return np.asarray(np.clip(exact, bounds.min, bounds.max) if overflow == "saturate" else exact).astype(out_dtype)


def multiply_quantized(a: Tensor, b: Tensor, quantizations: Sequence[Quantization], scale: float = 1.0) -> Tensor:
    (a_scale, a_offset), (b_scale, b_offset), (out_scale, out_offset) = quantizations
    real = (a.astype(np.float64) - a_offset) * a_scale * (b.astype(np.float64) - b_offset) * b_scale * scale
    bounds = np.iinfo(a.dtype)
    return np.asarray(np.clip(np.rint(real / out_scale + out_offset), bounds.min, bounds.max)).astype(a.dtype)


def reshape_lhs(a: Tensor, m0: int, k0: int, v0: int, transpose: bool, interleave: bool, as_3d: bool = False) -> Tensor:
    if as_3d:
        a = a.reshape(*a.shape[:-3], -1, a.shape[-1])
    *batches, height, width = a.shape
    a = a.reshape(-1, height, width)
    if height % (m0 * v0) or width % k0:
        a = np.pad(a, [(0, 0), (0, -height % (m0 * v0)), (0, -width % k0)])
    blocks = a.reshape(len(a), -1, v0, m0, a.shape[2] // k0, k0)
    inner = ["vij", "ivj", "vji", "jvi"][2 * transpose + interleave]
    return np.ascontiguousarray(np.einsum(f"nyvixj->nyx{inner}", blocks)).reshape(*batches, blocks.shape[1], -1)


def output_matrix(tile: int, kernel: int) -> Tensor:
    points, at_infinity = POINTS[tile, kernel]
    columns = [[factor * point**row for row in range(tile)] for point, factor in points]
    return np.array([*columns, [0] * (tile - 1) + [at_infinity]], np.float64).T


def winograd_output(x: Tensor, shape: tuple[int, ...], variant: str, layout: str, dtype: Any = np.float64) -> Tensor:
    tile_w, tile_h, kernel_w, kernel_h, _ = VARIANTS[variant]
    batches, height, width, channels = as_nhwc(shape, layout)
    transform = np.kron(output_matrix(tile_h, kernel_h), output_matrix(tile_w, kernel_w)).astype(dtype)
    down, across = -(-height // tile_h), -(-width // tile_w)
    tiles = transform @ x.astype(dtype, copy=False).reshape(batches, x.shape[1], -1)
    tiles = tiles.reshape(batches, tile_h, tile_w, down, across, channels)
    image = tiles.transpose(0, 3, 1, 4, 2, 5).reshape(batches, down * tile_h, across * tile_w, channels)
    image = image[:, :height, :width]
    return np.ascontiguousarray(image if layout == "nhwc" else image.transpose(0, 3, 1, 2))
