"""A Config: what the search chooses for a problem, and what a stored tuning hands back."""

from collections.abc import Mapping
from typing import NamedTuple

from lwstune.workload.key import Size
from lwstune.workload.sizes import show

# Pairs of a macro's name and its value, sorted by name.
Parameters = tuple[tuple[str, int | str], ...]
# Pairs of a lever's name and its setting, sorted by name: a recipe for a variant of the source, never text to run.
Specialization = tuple[tuple[str, tuple[int, ...]], ...]
# Ways to split a built-in's work among work-items, the likeliest first, each with its global size.
Splits = Mapping[Parameters, Size]
TURNS = "TURNS"  # the one parameter of a split that needs no build, as the global size alone decides it


class Config(NamedTuple):
    local_size: Size | None = None  # None lets the driver choose
    parameters: Parameters = ()
    specialization: Specialization = ()

    @property
    def build(self) -> "Config":
        """The part that needs a build of its own. Configs that share it differ only in their local size."""
        return self._replace(local_size=None)

    def __str__(self) -> str:
        settings = [show_parameters(self.parameters)] if self.parameters else []
        levers = [f"{name}({','.join(map(str, setting))})".removesuffix("()") for name, setting in self.specialization]
        return " ".join([show(self.local_size), *settings, *levers])


def show_parameters(parameters: Parameters) -> str:
    return " ".join(f"{name}={value}" for name, value in parameters)


def build_options(parameters: Parameters) -> tuple[str, ...]:
    return tuple(f"-D{name}={value}" for name, value in parameters)
