"""What a memory can be filled with, and how its bytes are read as numbers."""

from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lwstune.source.facts import Field, Layout
from lwstune.workload.arguments import Memory
from lwstune.workload.dtypes import DTYPES

Bytes = NDArray[np.uint8]
# given: the workload's own contents.
# positive: varied small values, in the domain of nearly every function, and true as a condition.
# mixed: both signs, many magnitudes, zeros and ones, to reach the branches that the others do not.
# large, special: for thresholds far above those, and for tests of NaN and infinity.
# poison: varied values that a kernel is unlikely to produce, so that an element it skips stands out.
Filling = Literal["given", "positive", "mixed", "large", "special", "poison"]

# Generated contents repeat after this many elements: a prime, so that no row or tile lines up with it.
_PERIOD = 65521
_BLANK_SHARE = 0.9  # of the elements, that are all the same in a blank buffer
_FEW = 16  # elements: so short a buffer holds settings, which may well be equal
_SAMPLE = 4096


def plain_layout(dtype: str) -> Layout:
    return Layout(DTYPES[dtype].size, (Field(0, dtype),))


def true_layout(dtype: str, nbytes: int, declared: Layout | None) -> Layout:
    """How to read `nbytes` that were given as `dtype` to a parameter whose type has the `declared` layout."""
    if declared is None or not declared.fields or nbytes % declared.size:
        return plain_layout(dtype)
    covered = sum(DTYPES[field.dtype].size * field.count for field in declared.fields)
    is_union = covered > declared.size
    carries_bits = DTYPES[dtype].is_float and declared.dtype is not None and not DTYPES[declared.dtype].is_float
    if is_union or carries_bits:
        return plain_layout(dtype)
    return plain_layout(declared.dtype) if declared.dtype and covered == declared.size else declared


def columns(raw: Bytes, layout: Layout) -> list[NDArray[Any]]:
    """A view of each field, with a row for each element. Padding is in none of them."""
    rows = raw.reshape(-1, layout.size)
    return [
        rows[:, field.offset : field.offset + field.count * DTYPES[field.dtype].size].view(DTYPES[field.dtype].numpy)
        for field in layout.fields
    ]


def load_bytes(path: str) -> Bytes:
    """A .npy file's values in C order and this machine's byte order."""
    array = np.load(path, mmap_mode="r")
    return np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1).view(np.uint8)


def first_bytes(memory: Memory, layout: Layout, filling: Filling, seed: int) -> Bytes:
    """The start of the memory's contents; the rest repeats it."""
    if filling != "given":
        return _generated(layout, filling, min(memory.nbytes // layout.size, _PERIOD), seed)
    if memory.file is not None:
        return load_bytes(memory.file)
    if memory.value_range is not None:  # perhaps indices, which must not repeat
        return _uniform(memory.dtype, memory.value_range, memory.elements, seed).view(np.uint8)
    return _repeating(memory.dtype, memory.fill, seed)[: memory.elements].view(np.uint8)


def is_blank(memory: Memory, layout: Layout) -> bool:
    """Whether the given contents are zeros, or nearly all one value."""
    rows = first_bytes(memory, layout, "given", 0)
    rows = rows[: len(rows) // layout.size * layout.size].reshape(-1, layout.size)
    if len(rows) <= _FEW:
        return not rows.any()
    if len(rows) > _SAMPLE:
        rows = rows[np.random.default_rng(0).integers(0, len(rows), _SAMPLE)]
    _, counts = np.unique(np.ascontiguousarray(rows).view(f"V{layout.size}"), return_counts=True)
    return bool(counts.max() > _BLANK_SHARE * len(rows))


@lru_cache(maxsize=32)
def _repeating(dtype: str, fill: float | None, seed: int) -> NDArray[Any]:
    element = DTYPES[dtype]
    if fill is not None:
        return np.full(_PERIOD, fill, element.numpy)
    return _uniform(dtype, (0, 1) if element.is_float else (0, 100), _PERIOD, seed)


def _uniform(dtype: str, value_range: tuple[float, float], count: int, seed: int) -> NDArray[Any]:
    element, generator = DTYPES[dtype], np.random.default_rng(seed)
    if element.is_float:
        return generator.uniform(*value_range, count).astype(element.numpy)
    return generator.integers(int(value_range[0]), int(value_range[1]), count, np.dtype(element.numpy))


def _generated(layout: Layout, filling: Filling, count: int, seed: int) -> Bytes:
    raw = np.zeros(count * layout.size, np.uint8)
    generator = np.random.default_rng([seed, *filling.encode()])
    for column in columns(raw, layout):
        draw = _floats if column.dtype.kind == "f" else _integers
        column[...] = draw(generator, filling, column)
    return raw


def _floats(generator: np.random.Generator, filling: Filling, like: NDArray[Any]) -> NDArray[Any]:
    if filling == "positive":
        return generator.uniform(0.05, 1, like.shape)
    if filling == "poison":
        return generator.uniform(-30000, -10000, like.shape)
    if filling == "large":
        return 2 ** generator.uniform(0, 15 if like.itemsize == 2 else 40, like.shape)
    if filling == "special":
        special = generator.choice([np.nan, np.inf], like.shape)
        return np.where(generator.random(like.shape) < 0.03, special, generator.uniform(0.05, 1, like.shape))
    signed = generator.choice([-1, 1], like.shape) * 2 ** generator.uniform(-4, 9, like.shape)
    kind = generator.integers(0, 8, like.shape)
    return np.where(kind < 2, kind, signed)


def _integers(generator: np.random.Generator, filling: Filling, like: NDArray[Any]) -> NDArray[Any]:
    if filling == "positive":
        return generator.integers(1, 100, like.shape)
    bounds = np.iinfo(like.dtype)
    anything = generator.integers(bounds.min, bounds.max, like.shape, like.dtype, endpoint=True)
    if filling == "poison":
        return anything
    if filling == "special":
        return generator.choice(np.array([bounds.min, bounds.max, 0, 1], like.dtype), like.shape)
    if filling == "large":
        return np.asarray(anything >> generator.integers(0, bounds.bits, like.shape).astype(like.dtype))
    small = generator.integers(-1, 4, like.shape).astype(like.dtype)
    return np.where(generator.random(like.shape) < 0.5, small, anything)
