"""Where values can travel: a points-to graph that ignores the order of statements.

A cell stands for a variable, a buffer's contents or a partial result. It holds labels: the addresses of other cells,
and marks for the data that it may derive from.
"""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field

Value = frozenset[int]  # the cells whose labels an expression may carry
NOTHING: Value = frozenset()


@dataclass
class FlowGraph:
    _addresses: list[set[int]] = field(default_factory=list)
    _marks: list[set[Hashable]] = field(default_factory=list)
    _pointers: dict[int, int] = field(default_factory=dict)  # a cell, and the one that holds just its address
    _targets: dict[int, int] = field(default_factory=dict)  # the reverse
    _copies: set[tuple[int, int]] = field(default_factory=set)
    _influences: set[tuple[int, int]] = field(default_factory=set)
    _loads: dict[Value, int] = field(default_factory=dict)
    _stores: set[tuple[Value, int]] = field(default_factory=set)

    def cell(self, *marks: Hashable) -> int:
        self._addresses.append(set())
        self._marks.append(set(marks))
        return len(self._marks) - 1

    def address(self, cell: int) -> Value:
        if cell not in self._pointers:
            self._pointers[cell] = pointer = self.cell()
            self._addresses[pointer].add(cell)
            self._targets[pointer] = cell
        return frozenset([self._pointers[cell]])

    def target(self, pointer: Value) -> int | None:
        """The cell that it points to, if that is plain without solving."""
        return self._targets.get(next(iter(pointer))) if len(pointer) == 1 else None

    def copy(self, cell: int, value: Value) -> None:
        self._copies.update((cell, source) for source in value)

    def influence(self, cell: int, value: Value) -> None:
        """As `copy`, but for the marks alone."""
        self._influences.update((cell, source) for source in value)

    def number(self, value: Value) -> Value:
        """What derives from `value` and cannot be a pointer."""
        if not value:
            return value
        self.influence(cell := self.cell(), value)
        return frozenset([cell])

    def load(self, pointer: Value) -> Value:
        if (cell := self.target(pointer)) is not None:
            return frozenset([cell])
        if pointer not in self._loads:
            self._loads[pointer] = self.cell()
        return frozenset([self._loads[pointer]])

    def store(self, pointer: Value, value: Value) -> None:
        if (cell := self.target(pointer)) is None:
            self._stores.add((pointer, cell := self.cell()))
            self.influence(cell, pointer)
        self.copy(cell, value)

    def solve(self, unknown: Collection[int] = ()) -> None:
        """Spread addresses, which turns loads and stores into copies, and then spread marks.

        What is loaded gets the marks of its address, but for loads from `unknown` cells. A later call may name fewer.
        """
        known = -1
        while known != len(self._copies):
            known = len(self._copies)
            _spread(self._addresses, self._copies)
            for pointer, cell in self._loads.items():
                self.copy(cell, frozenset(self.addresses(pointer)))
            for pointer, cell in self._stores:
                self._copies.update((target, cell) for target in self.addresses(pointer))
        for pointer, cell in self._loads.items():
            if self.addresses(pointer).difference(unknown):
                self.influence(cell, pointer)
        _spread(self._marks, self._copies | self._influences)

    def addresses(self, value: Iterable[int]) -> set[int]:
        return set().union(*(self._addresses[cell] for cell in value))

    def marks(self, value: Iterable[int]) -> set[Hashable]:
        return set().union(*(self._marks[cell] for cell in value))

    def companions(self, mark: Hashable) -> set[Hashable]:
        """The marks that share some cell with this one."""
        return set().union(*(marks for marks in self._marks if mark in marks))


def _spread(labels: list[set[int]] | list[set[Hashable]], edges: set[tuple[int, int]]) -> None:
    followers: dict[int, list[int]] = {}
    for cell, source in edges:
        followers.setdefault(source, []).append(cell)
    waiting = {source for source in followers if labels[source]}
    while waiting:
        source = waiting.pop()
        for cell in followers.get(source, ()):
            if not labels[source] <= labels[cell]:
                labels[cell].update(labels[source])  # type: ignore[arg-type]
                waiting.add(cell)
