"""GEMM LHS reshape: the left matrix rearranged into m0 x k0 blocks, v0 of them to an output row."""

from collections.abc import Sequence
from math import gcd, prod

from lwstune.errors import InputError
from lwstune.families.operation import (
    Arguments,
    Operation,
    check_integer,
    check_shape,
    defines,
    distinct,
    in_turns,
    join_id,
    split,
)
from lwstune.source.bundled import bundled_source
from lwstune.workload.dtypes import parse_dtype
from lwstune.workload.fitting import Group
from lwstune.workload.problem import BuiltIn, Workload

K0_VALUES = (2, 3, 4, 8, 16)
_ELEMENTS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}


def operation(
    dtype: object,
    shape: Sequence[int],
    *,
    m0: int = 4,
    k0: int = 4,
    v0: int = 2,
    transpose: bool = False,
    interleave: bool = False,
    as_3d: bool = False,
) -> Operation:
    """`shape` is (batches..., M, K), or with `as_3d` (batches..., D, H, K) where M = D * H."""
    element = parse_dtype(dtype)
    src_shape = check_shape(shape, "shape")
    m0, k0, v0 = check_integer(m0, "m0"), check_integer(k0, "k0"), check_integer(v0, "v0")
    transpose, interleave = bool(transpose), bool(interleave)
    matrix_rank = 3 if as_3d else 2
    if len(src_shape) < matrix_rank:
        raise InputError(f"shape: {list(src_shape)} must end in {'D, H, K' if as_3d else 'M, K'}")
    if not 2 <= m0 <= 8:
        raise InputError(f"m0: must be from 2 to 8, not {m0}")
    if k0 not in K0_VALUES:
        raise InputError(f"k0: must be one of {', '.join(map(str, K0_VALUES))}, not {k0}")
    if v0 < 1:
        raise InputError(f"v0: must be 1 or more, not {v0}")

    batch_shape, height, width = src_shape[:-matrix_rank], prod(src_shape[-matrix_rank:-1]), src_shape[-1]
    across, down = -(-width // k0), -(-height // m0)
    out_shape = check_shape((*batch_shape, -(-down // v0), across * m0 * k0 * v0), "shape (of the output)")
    out_dims = (*out_shape[::-1], 1)[:3]
    name = "gemm_reshape_lhs_matrix_3d" if as_3d else "gemm_reshape_lhs_matrix"

    arguments = Arguments()
    arguments.tensor(element, src_shape)
    arguments.tensor(element, out_shape)
    arguments.extents(width, height, prod(batch_shape))
    rows, columns = _piece(element.size, m0, k0, v0, transpose, interleave)
    word, grain = max(element.size, min(4, columns * element.size)), gcd(width, columns)
    batches, strips = prod(batch_shape), out_shape[-2] * v0
    plain, pieces = (across, down, batches), across * m0 * k0 // (rows * columns)
    gpu_splits = {split(AT_ONCE=2): (pieces, -(-strips // 2), batches), split(TURNS=1): (pieces, strips, batches)}
    cpu_splits = {split(TURNS=turns): in_turns((across, strips, batches), turns) for turns in (256, 16)}
    workload = Workload(
        config_id=join_id(name, element.name, *out_dims, m0, k0, v0, str(interleave).lower(), str(transpose).lower()),
        source=bundled_source("gemm_reshape_lhs.cl"),
        kernel="gemm_reshape_lhs",
        options=defines(
            TYPE=_ELEMENTS[element.size],
            M0=m0,
            K0=k0,
            V0=v0,
            TRANSPOSE=transpose,
            INTERLEAVE=interleave and v0 > 1,
            RAGGED=width % k0 != 0,
            ROWS=rows,
            COLUMNS=columns,
            LANES=rows * columns,
            WORD=_ELEMENTS[word],
            ROW_WORDS=columns * element.size // word,
            GRAIN=grain,
            GRAIN_WORDS=grain * element.size // word,
            WORDS=rows * columns * element.size // word,
        ),
        global_size=plain,
        memories=tuple(arguments.memories),
        args=tuple(arguments.args),
        guarded=True,
        built_in=BuiltIn(
            details=str(list(src_shape)),
            acl_geometry=True,
            preferred=Group(128),
            gpu_splits=distinct({**gpu_splits, (): plain}),
            cpu_splits=distinct({**cpu_splits, (): plain}),
        ),
    )
    return Operation(workload, out_shape, element)


def _piece(size: int, m0: int, k0: int, v0: int, transpose: bool, interleave: bool) -> tuple[int, int]:
    """Rows and columns of the largest patch of the source that is one aligned vector of the output."""
    lanes = gcd(16 // size, m0 * k0)
    if transpose:
        run = m0 * v0 if interleave else m0
        rows = gcd(run, lanes)
        return rows, gcd(k0, lanes // rows) if rows == run else 1
    columns = gcd(k0, lanes)
    return gcd(m0, lanes // columns) if columns == k0 else 1, columns
