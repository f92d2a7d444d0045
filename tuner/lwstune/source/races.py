"""Whether a work-item can write what another reads or writes.

An index is read as a number with mixed radices. If each digit stays below the next one's stride, and some digits are
the work-item's ids, then no two work-items meet.

    if (x < w) out[y * w + x] = in[y * w + x];   cannot race, even if `in` and `out` are one buffer
    out[y * w + x] = in[x];                      cannot race while the global size along x is at most w, on two buffers
    out[(x / w) * pitch + x % w] = 1;            may race: a quotient or a remainder of an id is not followed
"""

from collections.abc import Iterator, Sequence
from math import gcd
from string import ascii_lowercase
from typing import NamedTuple

from lwstune.source.facts import Bound, Parameter, Races
from lwstune.source.footprints import Access, MayBeUnset, accesses
from lwstune.source.indices import ONE
from lwstune.source.polynomials import Polynomial, Product, Symbol, number, total, variable
from lwstune.source.syntax import CannotFollow, Function, Program, place

_MOST_DIGITS = 7
_Term = tuple[Polynomial, Access]  # a part of an index, with the access that it is of


class _Digit(NamedTuple):
    stride: Polynomial
    terms: Sequence[_Term]  # its values, none of which is negative
    axis: int | None = None  # if it is an id


def access_marks(parameters: Sequence[Parameter]) -> str:
    return "".join(map(_mark, parameters))


def _mark(parameter: Parameter) -> str:
    if parameter.kind in ("buffer", "image"):
        return "*" if parameter.use.written else "." if parameter.use.read else "-"
    return "*" if parameter.kind == "scalar" and parameter.layout is None else "-"  # such as a pipe


def find_races(program: Program, kernel: Function, parameters: Sequence[Parameter]) -> Races:
    marks = access_marks(parameters)
    try:
        found = accesses(program, kernel, parameters)
    except (CannotFollow, RecursionError):
        return Races(f"its indices cannot be followed at {place(kernel.cursor.location)}", (), marks)
    except MayBeUnset as unset:
        (cursor,) = unset.args
        return Races(f"{cursor.spelling} may hold what another work-item left at {place(cursor.location)}", (), marks)
    if lost := next((each for each in found if each.position is None and each.writes), None):
        return Races(f"writes through a pointer that cannot be followed at {_place(lost)}", (), marks)
    touches = {
        position: [
            each for each in found if each.position == position or (each.position is None and parameter.use.read)
        ]
        for position, parameter in enumerate(parameters)
    }
    bounds: set[Bound] = set()
    owners = []
    for position, own in touches.items():
        writes = [each for each in own if each.writes]
        if not writes or (len({each.atomic for each in own}) == 1 and own[0].atomic):
            continue
        if (needed := _apart(own)) is None:
            name, reads = parameters[position].name, [each for each in own if not each.writes]
            if _apart(writes) is None:
                culprit = next((each for each in writes if _apart([each]) is None), writes[-1])
                return Races(f"two work-items may write one element of {name} at {_place(culprit)}", (), marks)
            culprit = next((each for each in reads if _apart([*writes, each]) is None), reads[-1])
            return Races(f"a work-item may read what another writes to {name} at {_place(culprit)}", (), marks)
        bounds |= needed
        owners.append(position)
    letters, families = list(marks), list[list[Access]]()
    for position in owners + [at for at, mark in enumerate(marks) if mark == "." and touches[at]]:
        own = touches[position]
        for letter, family in zip(ascii_lowercase, [*families, []], strict=False):
            # Two images can lie in the same memory, and still have other pitches or formats.
            are_buffers = all(parameters[each.position or 0].kind == "buffer" for each in family[:1] + own[:1])
            needed = _apart(family + own) if (are_buffers if family else position in owners) else None
            if needed is not None and needed <= bounds:
                families += [family] * (not family)
                family += own
                letters[position] = letter.upper() if marks[position] == "*" else letter
                break
    ordered = sorted(bounds, key=lambda b: (b.axis, b.position is None, b.position or b.constant, b.other_axis or 0))
    return Races("", tuple(ordered), "".join(letters))


def _place(access: Access) -> str:
    return place(access.node.cursor.location)


def _apart(touches: Sequence[Access]) -> set[Bound] | None:
    """The bounds within which no two work-items touch the same byte."""
    if len({len(each.coordinates) for each in touches}) != 1:
        return None
    distinct = list({(each.coordinates, each.size, each.negatives): each for each in touches}.values())
    bounds, told = set(), set[int | None]()
    for coordinate in range(len(touches[0].coordinates)):
        terms = [(index, each) for each in distinct if (index := each.coordinates[coordinate]) is not None]
        for digits in _readings(terms) if len(terms) == len(distinct) else ():
            if (needed := _stacked(digits[0], digits[1:])) is not None:
                bounds |= needed
                told |= {digit.axis for digit in digits}
                break
    flat = {Bound(axis, None, 1) for axis in range(3) if axis not in told}
    return bounds | flat if len(flat) < 3 else None


def _readings(terms: Sequence[_Term]) -> Iterator[list[_Digit]]:
    """The ways to split some indices into the same digits. The first digit counts the bytes of what is touched."""
    ids = []
    for axis in range(3):
        symbol = Symbol("id", axis)
        strides = {index.split(symbol)[0] for index, _ in terms}
        if len(strides) != 1 or (stride := strides.pop()).varies:
            return
        terms = [(index.split(symbol)[1], access) for index, access in terms]
        if stride.terms:
            stride *= number(1 if stride.terms[-1][1] > 0 else -1)
            ids.append(_Digit(stride, [(variable(symbol), access) for _, access in terms], axis))
    parts: dict[Product, list[Polynomial]] = {(): [Polynomial()] * len(terms)}
    for at, (index, _) in enumerate(terms):
        for product, factor in index.terms:
            uniform = tuple(symbol for symbol in product if not symbol.varies)
            own = total([(tuple(symbol for symbol in product if symbol.varies), factor)])
            parts.setdefault(uniform, [Polynomial()] * len(terms))[at] += own
    digits = {}
    for uniform, values in parts.items():
        least = number(min(dict(value.terms).get((), 0) for value in values))
        values = [value - least for value in values]
        if not all(value.never_negative for value in values):
            return
        if step := gcd(*(factor for value in values for _, factor in value.terms)):
            scaled = [total((product, factor // step) for product, factor in value.terms) for value in values]
            digits[uniform] = _Digit(
                total([(uniform, step)]), [(a, b) for a, (_, b) in zip(scaled, terms, strict=True)]
            )
    if len(digits) + len(ids) > _MOST_DIGITS:
        return
    yield [_Digit(ONE, [(number(access.size - 1), access) for _, access in terms]), *ids, *digits.values()]
    if plain := digits.pop((), None):
        ends = [(value * plain.stride + number(access.size - 1), access) for value, access in plain.terms]
        yield [_Digit(ONE, ends), *ids, *digits.values()]


def _stacked(digit: _Digit, others: Sequence[_Digit]) -> set[Bound] | None:
    """The fewest bounds under which the others fit above a digit, in some order."""
    ways = [set[Bound]()] * (not others)
    for at, above in enumerate(others):
        radix = above.stride.over(digit.stride)
        needed = _below(digit, radix) if radix else None
        if needed is not None and (rest := _stacked(above, [*others[:at], *others[at + 1 :]])) is not None:
            ways.append(needed | rest)
    return min(ways, key=len, default=None)


def _below(digit: _Digit, radix: Polynomial) -> set[Bound] | None:
    if all(_is_negative(value - radix, access) for value, access in digit.terms):
        return set()
    if digit.axis is None:
        return None
    if _covers(radix, Symbol("size", digit.axis)):
        return set()
    if (constant := radix.constant) is not None:
        return {Bound(digit.axis, None, constant)} if constant > 1 else None
    limit = next(radix.symbols())
    if limit.kind == "size" and _covers(radix, limit):
        return {Bound(digit.axis, None, other_axis=limit.number)}
    return {Bound(digit.axis, limit.number)} if limit.kind == "argument" and _covers(radix, limit) else None


def _covers(radix: Polynomial, symbol: Symbol) -> bool:
    """Whether it is at least the symbol, if that is positive."""
    times, rest = radix.split(symbol)
    return (times.constant or 0) > 0 and rest.never_negative


def _is_negative(value: Polynomial, access: Access) -> bool:
    """It is if it is at most -1, or at most some multiple of a known negative."""
    if (Polynomial() - value - ONE).never_negative:
        return True
    for known in access.negatives:
        factors = dict(known.terms)
        ratios = {factor // factors[product] for product, factor in value.terms if product and product in factors}
        for times in (ratio for ratio in ratios if ratio > 0):
            if ((known + ONE) * number(times) - value - ONE).never_negative:
                return True
    return False
