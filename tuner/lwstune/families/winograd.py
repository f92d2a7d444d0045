"""The Winograd output transform: patches of products in, tiles of a convolution's output out."""

from collections.abc import Sequence
from math import gcd
from typing import NamedTuple

from lwstune.errors import InputError
from lwstune.families import epilogue as fused
from lwstune.families.operation import (
    Arguments,
    Operation,
    check_choice,
    check_shape,
    defines,
    distinct,
    in_turns,
    join_id,
    split,
)
from lwstune.source.bundled import bundled_source
from lwstune.workload.config import Splits
from lwstune.workload.dtypes import parse_dtype
from lwstune.workload.fitting import Group
from lwstune.workload.key import Size
from lwstune.workload.problem import BuiltIn, Workload

LAYOUTS = ("nhwc", "nchw")
_FEW_TILES = 64  # in a plane that one or two work-groups can stage


class Variant(NamedTuple):
    tile_w: int
    tile_h: int
    kernel_w: int
    kernel_h: int
    layouts: tuple[str, ...]


_TRANSFORMS = {(2, 3): ("nchw",), (4, 3): LAYOUTS, (4, 5): LAYOUTS, (2, 7): ("nhwc",)}
VARIANTS = {
    f"{tile_w}x{tile_h}_{kernel_w}x{kernel_h}": Variant(tile_w, tile_h, kernel_w, kernel_h, layouts)
    for (t, k), layouts in _TRANSFORMS.items()
    for tile_w, tile_h, kernel_w, kernel_h in [(t, t, k, k), (t, 1, k, 1), (1, t, 1, k)]
}


def as_nhwc(shape: Size, layout: str) -> Size:
    return shape if layout == "nhwc" else (shape[0], shape[2], shape[3], shape[1])


def input_shape(shape: Size, variant: str, layout: str) -> Size:
    """(N, patch size, tiles, C) for an output of `shape`."""
    tile_w, tile_h, kernel_w, kernel_h, _ = VARIANTS[variant]
    batches, height, width, channels = as_nhwc(shape, layout)
    patch = (tile_w + kernel_w - 1) * (tile_h + kernel_h - 1)
    return batches, patch, -(-width // tile_w) * -(-height // tile_h), channels


def operation(
    dtype: object,
    shape: Sequence[int],
    *,
    variant: str = "4x4_3x3",
    layout: str = "nhwc",
    bias: bool = False,
    activation: fused.StepLike | None = None,
    epilogue: Sequence[fused.StepLike] = (),
) -> Operation:
    """`shape` is the output's, in `layout`."""
    element = parse_dtype(dtype)
    if element.name not in ("f16", "f32"):
        raise InputError(f"dtype: the Winograd transform takes f16 or f32, not {element.name}")
    variant, layout = check_choice(variant, VARIANTS, "variant"), check_choice(layout, LAYOUTS, "layout")
    tile_w, tile_h, kernel_w, kernel_h, layouts = VARIANTS[variant]
    if layout not in layouts:
        raise InputError(f"layout: variant {variant} exists only for {layouts[0]}, not {layout}")
    out_shape = check_shape(shape, "shape")
    if len(out_shape) != 4:
        raise InputError(f"shape: needs 4 dimensions ({', '.join(layout.upper())}), not {list(out_shape)}")
    batches, height, width, channels = as_nhwc(out_shape, layout)
    src_shape = check_shape(input_shape(out_shape, variant, layout), "shape (of the input)")
    tiles = src_shape[2]
    steps = fused.chain(epilogue, activation, bias)
    lanes = gcd(channels, 2) if (element.name, layout) == ("f16", "nhwc") else 1  # as in ACL
    plain = channels // lanes, tiles, batches
    cpu_splits = {split(TURNS=turns): in_turns((1, tiles, batches), turns) for turns in (16, 1)}

    arguments = Arguments()
    arguments.tensor(element, src_shape)
    arguments.tensor(element, out_shape)
    arguments.extents(channels, width, height, batches)
    fused.add_arguments(arguments, steps, element, channels)
    options = defines(
        TYPE=element.storage,
        HALF=element.name == "f16" or None,
        V=lanes,
        ODD=channels % 2,
        TILE_W=tile_w,
        TILE_H=tile_h,
        KERNEL_W=kernel_w,
        KERNEL_H=kernel_h,
        NCHW=layout == "nchw" or None,
        RAGGED=width % tile_w != 0 if layout == "nchw" else None,
    )
    name = f"winograd_output_transform_{variant}_{layout}"
    workload = Workload(
        config_id=join_id(name, element.name, channels, tiles, out_shape[3], out_shape[2], layout),
        source=bundled_source("winograd_output.cl"),
        kernel="winograd_output_transform",
        options=options + fused.options(steps),
        global_size=plain,
        memories=tuple(arguments.memories),
        args=tuple(arguments.args),
        guarded=True,
        built_in=BuiltIn(
            details=" ".join([*fused.describe(steps), str(list(out_shape))]),
            acl_geometry=batches == 1,
            preferred=Group(128) if layout == "nhwc" else _staging_group(-(-width // tile_w)),
            gpu_splits=_gpu_splits(plain, src_shape, element.size, layout, width % tile_w != 0),
            cpu_splits=distinct({**cpu_splits, (): plain}),
            stages_on_gpu=layout == "nchw",
        ),
    )
    return Operation(workload, out_shape, element)


def _staging_group(across: int) -> Group:
    """One that stages whole rows of a narrow plane's tiles."""
    return Group(32, 32 * min(-(-4 // across) * across, 8))


def _gpu_splits(plain: Size, src_shape: Size, size: int, layout: str, ragged: bool) -> Splits:
    """A work-item does best with whole words, and with as many of them as make its patch about 128 bytes."""
    batches, patch, tiles, channels = src_shape

    def way(nbytes: int, **more: int) -> Splits:
        wanted = max(nbytes // size, 1)
        vector = max(gcd(wanted, channels), gcd(wanted, 2, tiles))  # a pair may span two tiles
        across = -(-channels // vector)
        if vector * plain[0] == channels and not more:
            return {(): plain}
        return {split(VECTOR=vector, **more): (across, -(-tiles // more.get("AT_ONCE", 1)), batches)}

    best, other = (4, 8) if patch > 16 else (8, 4) if patch > 8 else (16, 8)
    if layout == "nhwc":
        return distinct({**way(best), **way(other), (): plain, split(TURNS=2): in_turns(plain, 2, (2, 1, 0))})
    once, twice = way(best), way(best, AT_ONCE=2)
    # Where rows end inside a memory sector, larger scenes leave fewer sectors for two groups to share.
    likeliest = {**twice, **once} if (ragged or channels * size % 4) and tiles > _FEW_TILES else {**once, **twice}
    return {**likeliest, **(way(other) if other < best else {}), **way(best, DIRECT=1), (): plain}
