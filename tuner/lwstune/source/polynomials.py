"""Integers as polynomials in a launch's ids, sizes and arguments."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Symbol(NamedTuple):
    """A `count` is any number from 0 up. It and an `id` may differ between work-items; the others cannot."""

    kind: Literal["id", "count", "size", "argument", "uniform"]
    number: int  # an axis, a position, or one that tells it from the others

    @property
    def varies(self) -> bool:
        return self.kind in ("id", "count")


Product = tuple[Symbol, ...]  # sorted


@dataclass(frozen=True, slots=True)
class Polynomial:
    terms: tuple[tuple[Product, int], ...] = ()  # sorted, and none with a factor of 0

    def __add__(self, other: "Polynomial") -> "Polynomial":
        return total(self.terms + other.terms)

    def __sub__(self, other: "Polynomial") -> "Polynomial":
        return self + other * number(-1)

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        return total((tuple(sorted(p + q)), a * b) for p, a in self.terms for q, b in other.terms)

    def symbols(self) -> Iterator[Symbol]:
        return (symbol for product, _ in self.terms for symbol in product)

    @property
    def constant(self) -> int | None:
        return None if any(self.symbols()) else sum(factor for _, factor in self.terms)

    @property
    def varies(self) -> bool:
        return any(symbol.varies for symbol in self.symbols())

    @property
    def never_negative(self) -> bool:
        kinds = {symbol.kind for symbol in self.symbols()}
        return kinds <= {"id", "count", "size"} and all(factor > 0 for _, factor in self.terms)

    def split(self, symbol: Symbol) -> tuple["Polynomial", "Polynomial"]:
        """`a` and `b`, such that this is a * symbol + b, and b is free of the symbol."""
        having = ((_without(product, symbol), factor) for product, factor in self.terms if symbol in product)
        return total(having), Polynomial(tuple(term for term in self.terms if symbol not in term[0]))

    def over(self, divisor: "Polynomial") -> "Polynomial | None":
        """The quotient, if nothing remains."""
        quotient, rest = Polynomial(), self
        leading, by = max(divisor.terms, key=_degree)
        while rest.terms:
            product, factor = max(rest.terms, key=_degree)
            if factor % by or any(product.count(symbol) < leading.count(symbol) for symbol in leading):
                return None
            step = Polynomial(((_without(product, *leading), factor // by),))
            quotient, rest = quotient + step, rest - step * divisor
        return quotient


def number(value: int) -> Polynomial:
    return Polynomial((((), value),) if value else ())


def variable(symbol: Symbol) -> Polynomial:
    return Polynomial((((symbol,), 1),))


def total(terms: Iterable[tuple[Product, int]]) -> Polynomial:
    sums: dict[Product, int] = {}
    for product, factor in terms:
        sums[product] = sums.get(product, 0) + factor
    return Polynomial(tuple(sorted(term for term in sums.items() if term[1])))


def _degree(term: tuple[Product, int]) -> tuple[int, Product]:
    return len(term[0]), term[0]


def _without(product: Product, *symbols: Symbol) -> Product:
    rest = list(product)
    for symbol in symbols:
        rest.remove(symbol)
    return tuple(rest)
