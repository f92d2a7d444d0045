"""Comparing outputs that need not agree element by element: partial sums, and elements in any order."""

import numpy as np

from lwstune.measure.contents import Bytes, columns
from lwstune.measure.roles import Role
from lwstune.measure.tolerance import Tolerance, differing, first_difference


def sum_difference(actual: Bytes, wanted: Bytes, before: Bytes, role: Role, tolerance: Tolerance) -> str | None:
    """Each field is summed apart. Integers wrap as the kernel's do."""
    if role.use.read:  # what was there is added to, so it belongs to the sum
        actual, wanted = (np.concatenate([values, before[len(values) :]]) for values in (actual, wanted))
    else:
        actual, wanted = (_written(values, before, role) for values in (actual, wanted))
    for got, want in zip(columns(actual, role.layout), columns(wanted, role.layout), strict=True):
        kind = np.float64 if want.dtype.kind == "f" else want.dtype
        with np.errstate(all="ignore"):
            ours, theirs = got.sum(axis=0, dtype=kind), want.sum(axis=0, dtype=kind)
            size = np.abs(theirs.astype(np.float64))
            # Terms that cancel leave their rounding behind.
            terms = np.sqrt(np.square(want, dtype=np.float64).sum(axis=0))
            allowed = (tolerance.given or 0.0) * (1 + size) + tolerance.relative(want.dtype) * (size + terms)
            close = (np.abs(ours.astype(np.float64) - theirs) <= allowed) & (allowed > 0) & np.isfinite(theirs)
            right = close | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        if not right.all():
            return f"the sum of {role.name} is {ours[right.argmin()]}, not {theirs[right.argmin()]}"
    return None


def unordered_difference(actual: Bytes, wanted: Bytes, before: Bytes, role: Role, tolerance: Tolerance) -> str | None:
    if not role.use.read:
        actual, wanted = (_written(values, before, role) for values in (actual, wanted))
    if len(actual) != len(wanted):
        counts = [len(values) // role.layout.size for values in (actual, wanted)]
        return f"{role.name} gets {counts[0]} elements, not {counts[1]}"
    found = first_difference(_sorted(actual, role), _sorted(wanted, role), role.layout, tolerance)
    return None if found is None else f"in sorted order, element {found[0]} of {role.name} {found[1]}"


def as_if_unpoisoned(actual: Bytes, wanted: Bytes, poison: Bytes, given: Bytes, role: Role) -> Bytes:
    """An output with the caller's own contents where nothing was written, as the caller's `verify` expects.

    The poison stays where those contents are just what the default writes, for there they would hide a skipped write.
    """
    unwritten = ~differing(actual, poison, role.layout, Tolerance())
    hiding = differing(wanted, poison, role.layout, Tolerance()) & ~differing(wanted, given, role.layout, Tolerance())
    return np.where(np.repeat(unwritten & ~hiding, role.layout.size), given, actual)


def count_written(values: Bytes, before: Bytes, role: Role) -> int:
    return len(_written(values, before, role)) // role.layout.size


def _written(values: Bytes, before: Bytes, role: Role) -> Bytes:
    changed = differing(values, before[: len(values)], role.layout, Tolerance())
    return values.reshape(-1, role.layout.size)[changed].ravel()


def _sorted(values: Bytes, role: Role) -> Bytes:
    keys = [lane for column in columns(values, role.layout) for lane in column.T]
    keys.sort(key=lambda lane: lane.dtype.kind != "f")  # the last key counts most, and rounding cannot move an integer
    return values.reshape(-1, role.layout.size)[np.lexsort(keys)].ravel()
