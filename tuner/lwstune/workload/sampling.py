"""Finding settings of the parameters that the restrictions allow, without ever listing a large space."""

import random
from collections.abc import Iterator, Sequence
from itertools import islice
from math import prod

from lwstune.workload.config import Parameters
from lwstune.workload.expressions import evaluate, names_in
from lwstune.workload.space import Choices

MOST_STEPS = 300_000  # values tried in one walk or one sample: about a second
_STEPS_FOR_A_DRAW = 300


class SettingWalk:
    """Gives each parameter a value in turn, and backs up as soon as a restriction is false.

    Restrictions on the local size, and those that divide by zero, are left to `Space.geometry`.
    """

    def __init__(self, choices: Choices, restrictions: Sequence[str]) -> None:
        restricted = {name for restriction in restrictions for name in names_in(restriction)}
        self._choices = sorted(choices, key=lambda choice: choice[0] not in restricted)
        names = [name for name, _ in self._choices]
        self._decided_at = [
            [r for r in restrictions if name in names_in(r) and names_in(r) <= {*names[: level + 1]}]
            for level, name in enumerate(names)
        ]
        self.steps = 0

    def in_order(self) -> Iterator[Parameters]:
        """It ends early once `steps` has reached MOST_STEPS."""
        return self._extend({}, None, self.steps + MOST_STEPS)

    def sample(self, count: int, generator: random.Random) -> list[Parameters]:
        """All settings if they are no more than `count`, else about that many at random."""
        if prod(len(values) for _, values in self._choices) <= 20 * count:
            found = list(self.in_order())
            return generator.sample(found, min(count, len(found)))
        drawn: dict[Parameters, None] = {}
        end = self.steps + MOST_STEPS
        for _ in range(3 * count):
            drawn |= dict.fromkeys(islice(self._extend({}, generator, self.steps + _STEPS_FOR_A_DRAW), 1))
            if len(drawn) >= count or self.steps >= end:
                break
        # Restrictions that leave little are met sooner in order than by chance.
        drawn |= dict.fromkeys(islice(self.in_order(), count - len(drawn)))
        return list(drawn)

    def _extend(self, values: dict[str, int | str], shuffler: random.Random | None, end: int) -> Iterator[Parameters]:
        level = len(values)
        if level == len(self._choices):
            yield tuple(sorted(values.items()))
            return
        name, choices = self._choices[level]
        for value in shuffler.sample(choices, min(len(choices), 32)) if shuffler else choices:
            if self.steps >= end:
                return
            self.steps += 1
            extended = values | {name: value}
            if all(_may_hold(restriction, extended) for restriction in self._decided_at[level]):
                yield from self._extend(extended, shuffler, end)


def _may_hold(restriction: str, values: dict[str, int | str]) -> bool:
    try:
        return bool(evaluate(restriction, values))
    except ZeroDivisionError:
        return True


def neighbours(choices: Choices, setting: Parameters) -> Iterator[Parameters]:
    """Settings that differ in one parameter, or by one step in two: a restriction often ties one to another."""
    places = [values.index(value) for (_, values), (_, value) in zip(choices, setting, strict=True)]

    def moves(index: int, reach: int) -> list[tuple[str, int | str]]:
        (name, values), place = choices[index], places[index]
        return [(name, value) for value in values[max(place - reach, 0) : place + reach + 1] if value != values[place]]

    for first in range(len(choices)):
        yield from (tuple((dict(setting) | dict([move])).items()) for move in moves(first, 8))
    for first in range(len(choices)):
        for second in range(first):
            pairs = [(one, other) for one in moves(first, 1) for other in moves(second, 1)]
            yield from (tuple((dict(setting) | dict(pair)).items()) for pair in pairs)
