"""The arithmetic of indices and pointers. None stands for a value that is not followed.

Integers of 32 bits or more are taken not to wrap. One that is narrower, or is scaled as in a hash, is not followed.
"""

import re
from collections.abc import Hashable, Sequence
from itertools import count
from typing import NamedTuple

from clang.cindex import Type, TypeKind

from lwstune.source.polynomials import Polynomial, Symbol, number, variable
from lwstune.source.syntax import ARRAYS, VECTORS, pointee, type_kind

UNSIGNED = (TypeKind.UINT, TypeKind.ULONG)
_WIDE = (TypeKind.INT, TypeKind.LONG, *UNSIGNED)
_LARGEST_FACTOR, _MOST_TERMS = 2**26, 32
_SAME_VALUE = re.compile(r"convert_u?(int|long)[234]?")
ONE = number(1)


class Pointer(NamedTuple):
    position: int  # of the kernel's parameter that it points into
    offset: Polynomial | None  # in bytes


class Lanes(NamedTuple):
    values: tuple[Polynomial | None, ...]


Value = Polynomial | Pointer | Lanes | None
OWN = Pointer(-1, None)  # into a work-item's own memory, or the program's constants


def is_wide(declared: Type) -> bool:
    """Whether it is an integer of 32 bits or more, or a vector of those."""
    kind = type_kind(declared)
    return is_wide(declared.element_type) if kind in VECTORS else kind in _WIDE


def moved(pointer: Value, steps: Value, size: int) -> Pointer | None:
    if not isinstance(pointer, Pointer):
        return None
    known = isinstance(steps, Polynomial) and size > 0
    return Pointer(pointer.position, pointer.offset + steps * number(size) if pointer.offset and known else None)  # type: ignore[operator]


def either(first: Value, second: Value) -> Value:
    if isinstance(first, Pointer) and isinstance(second, Pointer) and first.position == second.position:
        return first if first == second else Pointer(first.position, None)
    return first if first == second else None


class Arithmetic:
    """Gives one symbol to each result that is no polynomial, but is the same for all work-items."""

    def __init__(self) -> None:
        self._numbers = count()
        self._uniform: dict[Hashable, Polynomial] = {}

    def count(self) -> Polynomial:
        return variable(Symbol("count", next(self._numbers)))

    def opaque(self, operation: Hashable, operands: Sequence[Value], result: Type) -> Polynomial | None:
        if not all(isinstance(each, Polynomial) and not each.varies for each in operands):
            return None
        if (kind := type_kind(result)) not in _WIDE:
            return None
        fresh = variable(Symbol("uniform", next(self._numbers)))
        return self._uniform.setdefault((operation, kind, *operands), fresh)

    def converted(self, value: Value, to: Type) -> Value:
        kind = type_kind(to)
        if isinstance(value, Pointer):
            return value if kind == TypeKind.POINTER or kind in ARRAYS else None
        if value is None or not is_wide(to):
            return None
        if kind not in VECTORS:
            return value if isinstance(value, Polynomial) else None
        width = to.element_count
        return (
            Lanes((value,) * width) if isinstance(value, Polynomial) else value if len(value.values) == width else None
        )

    def binary(self, operator: str, left: Value, right: Value, result: Type) -> Value:
        if isinstance(left, Pointer) or isinstance(right, Pointer):
            pointer, steps = (left, right) if isinstance(left, Pointer) else (right, left)
            if operator not in "+-" or not self.converted(pointer, result):
                return None
            back = operator == "-" and isinstance(steps, Polynomial)
            return moved(pointer, Polynomial() - steps if back else steps, pointee(result).get_size())  # type: ignore[operator]
        if left is None or right is None or not is_wide(result):
            return None
        if isinstance(left, Polynomial) and isinstance(right, Polynomial):
            return self._scalar(operator, left, right, result)
        pair = self.converted(left, result), self.converted(right, result)
        if not (isinstance(pair[0], Lanes) and isinstance(pair[1], Lanes) and operator in "+-*"):
            return None
        lanes = zip(pair[0].values, pair[1].values, strict=True)
        return Lanes(tuple(a and b and self._scalar(operator, a, b, result) for a, b in lanes))

    def call(self, name: str, values: Sequence[Value], result: Type) -> Value:
        """For a built-in that touches no memory."""
        if name == "get_global_linear_id":
            x, y, z = (variable(Symbol("id", axis)) - self._offset(axis, result) for axis in range(3))
            return (z * variable(Symbol("size", 1)) + y) * variable(Symbol("size", 0)) + x
        if name in ("get_global_id", "get_global_size", "get_global_offset"):
            axis = values[0].constant if isinstance(values[0], Polynomial) else None
            if axis is None or not 0 <= axis < 3:
                return None
            if name == "get_global_offset":
                return self._offset(axis, result)
            return variable(Symbol("id" if name == "get_global_id" else "size", axis))
        if name in ("mul24", "mad24"):
            product = self.binary("*", values[0], values[1], result)
            return self.binary("+", product, values[2], result) if name == "mad24" else product
        if name.startswith("get_image_"):
            return self.opaque((name, *values), (), result) if values[0] else None
        return self.converted(values[0], result) if _SAME_VALUE.fullmatch(name) else self.opaque(name, values, result)

    def _offset(self, axis: int, result: Type) -> Polynomial:
        return self.opaque("get_global_offset", [number(axis)], result) or Polynomial()

    def _scalar(self, operator: str, left: Polynomial, right: Polynomial, result: Type) -> Polynomial | None:
        a, b = left.constant, right.constant
        if operator == "<<" and b is not None and 0 <= b < 32:
            operator, right = "*", number(1 << b)
        if operator in "+-*":
            value = left + right if operator == "+" else left - right if operator == "-" else left * right
            tame = len(value.terms) <= _MOST_TERMS and all(abs(factor) <= _LARGEST_FACTOR for _, factor in value.terms)
            return value if tame else None
        if a is not None and b is not None and a >= 0 and b > 0 and operator in "/%":
            return number(a // b if operator == "/" else a % b)
        return self.opaque(operator, (left, right), result)
