"""A recipe for a variant of a kernel, and the work-items that the variant is launched with."""

from typing import NamedTuple, Self

from lwstune.workload.config import Specialization
from lwstune.workload.key import Size
from lwstune.workload.sizes import round_up

LEVERS = ("items", "padding", "constants", "restrict")
HINTS = ("aligned", "unroll", "registers")  # levers that only learning tries
ITEM_COUNTS = (2, 4, 8)
_UNROLLS = (0, 2, 4, 8, 16, 32)

_ONE_ITEM = (1, 1)
_ALIGNMENT = 32  # of the stride between items along x, so that each of them starts a warp's access afresh
_ALIGNED_FROM = 512  # a shorter stride would gain too many idle work-items


class Recipe(NamedTuple):
    padding: bool = False
    items: tuple[int, ...] = _ONE_ITEM  # for each work-item, along x and y. Several need padding
    constants: tuple[int, ...] = ()  # positions of arguments, whose values are in the launch's key
    restrict: bool = False
    aligned: bool = False  # each buffer starts at a multiple of 16 bytes
    unroll: int = 0  # how often, for the innermost loops
    registers: bool = False  # NVIDIA's compiler may use all that a work-item can have
    trimmed: bool = False  # of the functions that the kernel never calls, which is no lever

    @classmethod
    def read(cls, specialization: Specialization) -> Self:
        """Raises ValueError for anything that `specialization` would not have written."""
        levers = dict(specialization)
        items, constants = levers.get("items", _ONE_ITEM), levers.get("constants", ())
        hints = "aligned" in levers, sum(levers.get("unroll", ())), "registers" in levers, "trimmed" in levers
        recipe = cls("padding" in levers, items, constants, "restrict" in levers, *hints)
        along_one_axis = len(items) == 2 and min(items) == 1 and max(items) in ITEM_COUNTS and recipe.padding
        ordered = list(constants) == sorted(set(constants)) and min(constants, default=0) >= 0
        in_range = ordered and recipe.unroll in _UNROLLS and (items == _ONE_ITEM or along_one_axis)
        if recipe.specialization != specialization or not in_range:
            raise ValueError(f"{specialization} is not a recipe that this release knows")
        return recipe

    @property
    def specialization(self) -> Specialization:
        settings = {"items": self.items, "constants": self.constants, "unroll": (self.unroll,)}
        return tuple((lever, settings.get(lever, ())) for lever in sorted([*self.levers, *["trimmed"] * self.trimmed]))

    @property
    def levers(self) -> tuple[str, ...]:
        return tuple(lever for lever in LEVERS + HINTS if getattr(self, lever) != self._field_defaults[lever])

    @property
    def item_count(self) -> int:
        return max(self.items)

    @property
    def item_axis(self) -> int:
        return self.items.index(self.item_count)

    @property
    def options(self) -> tuple[str, ...]:
        """To build with, after the program's own."""
        return ("-cl-nv-maxrregcount=255",) * self.registers

    def without(self, lever: str) -> Self:
        """Without padding there is one item, too."""
        dropped = (lever, "items") if lever == "padding" else (lever,)
        return self._replace(**{name: self._field_defaults[name] for name in dropped})

    def work_items(self, global_size: Size) -> Size:
        """How many have work to do, along each axis."""
        extents = list(global_size)
        if self.item_count > 1:
            extents[self.item_axis] = -(-extents[self.item_axis] // self.item_count)
            if self.item_axis == 0 and extents[0] >= _ALIGNED_FROM:
                extents[0] += -extents[0] % _ALIGNMENT
        return tuple(extents)

    def global_to_launch(self, global_size: Size, local_size: Size | None, guarded: bool) -> Size:
        """The global offset stays as it is."""
        extents = self.work_items(global_size)
        return round_up(extents, local_size) if self.padding or guarded else extents

    def __str__(self) -> str:
        words = {
            "items": f"{self.item_count} items along {'xy'[self.item_axis]}",
            "constants": f"{len(self.constants)} constant{'s' * (len(self.constants) > 1)}",
            "unroll": f"unroll {self.unroll}",
        }
        return ", ".join(words.get(lever, lever) for lever in self.levers)
