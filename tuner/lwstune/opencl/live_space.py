"""Launches of a kernel whose parameters and sizes are written as expressions."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pyopencl as cl

from lwstune.errors import InputError
from lwstune.opencl.live import Site
from lwstune.opencl.programs import kernel_limits
from lwstune.runtime.hit import Hit, miss
from lwstune.workload.arguments import Local
from lwstune.workload.config import Config
from lwstune.workload.expressions import Term
from lwstune.workload.key import Size
from lwstune.workload.space import DividesByZero, Excluded, Geometry, Space
from lwstune.workload.space_reader import SpaceReader, refuse_division_by_zero

Written = tuple[tuple[int, str], ...]  # the position of each argument that is an expression, and its text


def listed(size: Any, field: str) -> tuple[Any, ...]:
    if isinstance(size, str) or not isinstance(size, Iterable):
        raise InputError(f"{field}: give one to three values in a tuple, as in ({size!r},)")
    return tuple(size)


def written_arguments(values: Sequence[Any]) -> Written:
    texts = (cast(object, value.nbytes) if isinstance(value, Local) else value for value in values)
    return tuple((index, text) for index, text in enumerate(texts) if isinstance(text, str))


@dataclass(frozen=True)
class LiveSpace:
    """One global size and one set of expressions. Its site is as the default launches it."""

    space: Space
    default: Config
    site: Site
    default_extents: Size
    numbers: tuple[tuple[int, int], ...]  # the expressions among the arguments that came out as plain numbers
    _geometries: dict[Config, Geometry] = field(default_factory=dict)
    _defaults: dict[cl.Device, Config] = field(default_factory=dict)

    def geometry(self, config: Config) -> Geometry:
        """Raises Excluded."""
        if config not in self._geometries:
            self._geometries[config] = self.space.geometry(config, self.site.guarded)
        return self._geometries[config]

    def usable(self, hit: Hit, default_kernel: Callable[[], cl.Kernel], device: cl.Device) -> Hit:
        """The hit if the space agrees with it, whatever wrote the database. For any other, the default."""
        if hit.status != "miss":
            with suppress(Excluded, DividesByZero):
                if self.geometry(Config(hit.local_size, hit.setting)).global_size == hit.global_size:
                    return hit
            hit = miss("the stored config is no part of this space; tune it again")
        if device not in self._defaults:
            size = self.default.local_size or kernel_limits(default_kernel(), device).required_for(self.default_extents)
            self._defaults[device] = self.default._replace(local_size=size)
        default = self._defaults[device]
        extents = self.geometry(default).global_size
        return Hit("miss", default.local_size, extents, hit.reason, setting=default.parameters)

    def values_for(self, config: Config, values: Sequence[Any]) -> list[Any]:
        """The arguments, with each expression worked out."""
        filled = list(values)
        for index, number in (*self.numbers, *self.geometry(config).arguments):
            self._check_fits(index, number)
            filled[index] = replace(filled[index], nbytes=number) if isinstance(filled[index], Local) else number
        return filled

    def _check_fits(self, index: int, number: int) -> None:
        dtype = self.site.declared[index] if self.site.declared else None
        if dtype is not None and dtype.kind in "iu" and not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
            raise InputError(f"args[{index}]: comes to {number}, which does not fit {dtype}; change the expression")


@dataclass(frozen=True)
class Declared:
    """What a Kernel is told when it is made."""

    reader: SpaceReader
    default: Mapping[str, Any] | None
    restrictions: tuple[str, ...]
    local_size: tuple[Term, ...] | None

    @classmethod
    def of(
        cls, parameters: Any, default: Mapping[str, Any] | None, restrictions: Iterable[str], local_size: Any
    ) -> "Declared":
        reader = SpaceReader({} if parameters is None else parameters)
        terms = (
            None
            if local_size is None
            else tuple(reader.term(e, "local_size", False) for e in listed(local_size, "local_size"))
        )
        return cls(reader, default, reader.restrictions(restrictions), terms)

    @property
    def is_plain(self) -> bool:
        return not (self.reader.choices or self.restrictions or self.default)

    def first_default(self) -> Config:
        """As far as that is known before any global size is."""
        if self.is_plain:
            return Config(None if self.local_size is None else tuple(map(int, self.local_size)))
        extents = (1,) * len(self.local_size) if self.local_size else (1024, 1024, 64)
        space, default = self.reader.read(self.default, self.restrictions, (extents, self.local_size), guarded=True)
        refuse_division_by_zero(space, default, guarded=True)
        return default

    def at(self, site: Site, global_size: Sequence[Any], written: Written) -> LiveSpace:
        if not 1 <= len(global_size) <= 3:
            raise InputError(f"global size {tuple(global_size)} must have 1 to 3 values")
        extents = [self.reader.term(extent, "global_size") for extent in global_size]
        terms = [(index, self.reader.term(text, f"args[{index}]")) for index, text in written]
        arguments = tuple((index, term) for index, term in terms if isinstance(term, str))
        sizes = extents, self.local_size
        space, default = self.reader.read(self.default, self.restrictions, sizes, site.guarded, arguments)
        site = replace(site, default_size=default.local_size, space="" if space.is_empty else space.text)
        numbers = tuple((index, term) for index, term in terms if isinstance(term, int))
        return LiveSpace(space, default, site, space.extents(default), numbers)
