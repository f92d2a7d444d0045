"""A Space: the Configs that a kernel's author allows, and the sizes that follow from each.

In a launch's key, a space is a string that holds this JSON, with no white space. The C library never computes one.

    {"parameters":[["TILE",[8,16]]],"default":[["TILE",16]],"restrictions":["TILE > 4"],
     "global_size":["round_up(1000, TILE)"],"local_size":["TILE"],"arguments":[[3,"TILE * 4"]]}

Parameters, values and restrictions are sorted, with integers before words. `local_size` is null unless it uses a
parameter. `arguments` pairs a position with the expression for a scalar's value or a memory's bytes. In an expression,
a suite's shapes and every part with no names are worked out, and the rest is as `ast.unparse` writes it.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

from lwstune.errors import InputError
from lwstune.workload import sizes
from lwstune.workload.config import Config, Parameters, show_parameters
from lwstune.workload.expressions import Term, Values, evaluate, names_in, numbers_in
from lwstune.workload.key import Size, compact_json
from lwstune.workload.sizes import Limits

LOCAL_NAMES = ("local_x", "local_y", "local_z")
MAX_WORK_ITEMS = 2**40
ANY_DEVICE = Limits(sizes.MOST_ITEMS_ANYWHERE, (sizes.MOST_ITEMS_ANYWHERE,) * 3)

Choices = tuple[tuple[str, tuple[int | str, ...]], ...]  # each parameter's name and values


class Excluded(Exception):
    """The Config is no part of the space."""


class DividesByZero(InputError):
    pass


class Geometry(NamedTuple):
    global_size: Size  # to launch with
    arguments: tuple[tuple[int, int], ...] = ()  # by position: a scalar's value, or a memory's bytes


@dataclass(frozen=True)
class Space:
    parameters: Choices  # sorted by name
    default: Parameters
    restrictions: tuple[str, ...]
    global_size: tuple[Term, ...]
    local_size: tuple[Term, ...] | None  # None unless the parameters decide it
    arguments: tuple[tuple[int, str], ...] = ()  # as in Geometry

    @cached_property
    def text(self) -> str:
        """Its part of the key."""
        return compact_json(asdict(self))

    @cached_property
    def needs_local_size(self) -> bool:
        """Whether the driver cannot be left to choose one."""
        terms = (*self.restrictions, *self.global_size, *(term for _, term in self.arguments))
        return self.local_size is not None or any(names_in(term) & {*LOCAL_NAMES} for term in terms)

    @property
    def only_restricts(self) -> bool:
        """Whether each of its Configs is a plain local size for one and the same launch."""
        return not (self.parameters or self.arguments or any(isinstance(term, str) for term in self.global_size))

    @property
    def is_empty(self) -> bool:
        """Whether it says nothing that a plain launch does not."""
        return self.only_restricts and not self.restrictions

    def extents(self, config: Config) -> Size:
        """The global size, before any rounding up."""
        return tuple(_value(term, "global_size", values_of(config)) for term in self.global_size)

    def tied_size(self, parameters: Parameters) -> Size | None:
        values = dict(parameters)
        return tuple(_value(term, "local_size", values) for term in self.local_size or ()) or None

    def geometry(self, config: Config, guarded: bool) -> Geometry:
        """Raises Excluded, or DividesByZero where no restriction keeps the config out."""
        self._check_parameters(config.parameters)
        size = config.local_size
        if size is None and self.needs_local_size:
            raise Excluded("local_size: the driver's choice is unknown, and an expression needs it")
        values = values_of(config)
        self._check_restrictions(values)
        if self.local_size and size != (tied := self.tied_size(config.parameters)):
            raise Excluded(f"local_size: these parameters need {sizes.show(tied)}")
        if size and min(size) < 1:
            raise Excluded(f"local_size: each value must be 1 or more, not {list(size)}")
        extents = self.extents(config)
        if min(extents) < 1 or prod(extents) > MAX_WORK_ITEMS:
            raise Excluded(f"global_size: each value must be 1 or more and their product at most 2^40, not {extents}")
        if problem := sizes.why_unfit(size, extents, guarded):
            raise Excluded(f"local_size: {problem}")
        arguments = tuple((index, _value(term, f"args[{index}]", values)) for index, term in self.arguments)
        return Geometry(sizes.round_up(extents, size), arguments)

    def why_illegal(self, config: Config, guarded: bool, limits: Limits) -> str | None:
        try:
            return sizes.why_illegal(config.local_size, self.geometry(config, guarded).global_size, guarded, limits)
        except (Excluded, DividesByZero) as error:
            return str(error)

    def configs(self, parameters: Parameters, guarded: bool, limits: Limits) -> Iterator[Config]:
        """The legal ones with these parameters, but for the driver's choice. Raises DividesByZero."""
        for size in self._local_sizes(parameters, guarded, limits):
            try:
                extents = self.geometry(Config(size, parameters), guarded).global_size
            except Excluded:
                continue
            if not sizes.why_illegal(size, extents, guarded, limits):
                yield Config(size, parameters)

    def _local_sizes(self, parameters: Parameters, guarded: bool, limits: Limits) -> list[Size]:
        if only := self.tied_size(parameters) or limits.required_for(self.global_size):
            return [only]
        # A restriction may pin a size that would not be tried otherwise.
        named = {value for _, value in parameters if isinstance(value, int)} | self._numbers_beside_local_size
        found: list[Size] = [()]
        for term, most in zip(self.global_size, limits.max_extents, strict=False):
            follows_size = bool(names_in(term) & {*LOCAL_NAMES})
            extent = most if follows_size else max(_value(term, "global_size", dict(parameters)), 1)
            usual = sizes.axis_values((extent,), guarded or follows_size, limits)[0]
            extra = (value for value in named if value > 0 and (guarded or follows_size or extent % value == 0))
            axis = sorted({*usual, *(extra if self.needs_local_size else ())})
            found = [(*size, value) for size in found for value in axis if prod(size) * value <= limits.max_items]
        return found

    @cached_property
    def _numbers_beside_local_size(self) -> set[int]:
        return {number for term in self.restrictions if names_in(term) & {*LOCAL_NAMES} for number in numbers_in(term)}

    @cached_property
    def _allowed(self) -> list[tuple[str, frozenset[int | str]]]:
        return [(name, frozenset(values)) for name, values in self.parameters]

    def _check_parameters(self, parameters: Parameters) -> None:
        pairs = zip(parameters, self._allowed, strict=False)
        if len(parameters) != len(self._allowed) or any(a != b or value not in some for (a, value), (b, some) in pairs):
            raise Excluded(f"parameters: {show_parameters(parameters) or 'none'} is not among their values")

    def _check_restrictions(self, values: Values) -> None:
        undefined = None
        for restriction in self.restrictions:
            try:
                if not _value(restriction, "restrictions", values):
                    raise Excluded(f"restrictions: `{restriction}` is false")
            except DividesByZero as error:  # another may be there to keep the zero out
                undefined = error
        if undefined:
            raise undefined


def values_of(config: Config) -> dict[str, int | str]:
    """What the names in an expression stand for."""
    return dict(config.parameters) | dict(zip(LOCAL_NAMES, (*(config.local_size or ()), 1, 1, 1), strict=False))


def _value(term: Term, field: str, values: Values) -> int:
    try:
        return evaluate(term, values)
    except ZeroDivisionError:
        where = show_parameters(tuple((name, values[name]) for name in sorted(names_in(term))))
        raise DividesByZero(
            f"{field}: `{term}` divides by zero at {where}; change it, or keep that out with a restriction"
        ) from None
