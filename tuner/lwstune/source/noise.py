"""Which arguments a live check may fill with random floats. The program's may be too round to show a rounding."""

from collections.abc import Sequence

from lwstune.source.facts import Parameter
from lwstune.workload.key import Sharing

_MARKS = {"f16": "h", "f64": "d"}  # any other type gets the bytes of f32, as a kernel may cast its pointers
_INDEX_TYPES = frozenset({"s16", "u16", "s32", "u32", "s64", "u64"})
_KEPT = "x"


def noise_mark(parameter: Parameter) -> str:
    """As in a plan. An input that steers an address must keep its data, and so must a scalar that steers a branch."""
    use = parameter.use
    if not use.read or parameter.kind not in ("buffer", "image", "scalar") or parameter.holds_only_integers:
        return "-"
    if use.steers_address or (parameter.kind == "scalar" and use.steers_branch):
        return _KEPT
    return _MARKS.get(parameter.dtype or "", "f")


def may_hide_rounding(parameters: Sequence[Parameter], sharing: Sharing) -> bool:
    """Whether an input that may hold floats keeps the program's values. All do if a kept one overlaps another."""
    shared = {position for overlap in sharing for position in overlap[:2]}
    kept = [(at, each) for at, each in enumerate(parameters) if noise_mark(each) == _KEPT]
    return any(at in shared or each.dtype not in _INDEX_TYPES for at, each in kept)
