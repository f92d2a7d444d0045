"""Which bytes of each argument a work-item may touch, found by running the kernel on polynomials."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from clang.cindex import CursorKind, TypeKind

from lwstune.source import builtin_functions, libclang
from lwstune.source.facts import Parameter
from lwstune.source.indices import (
    ONE,
    OWN,
    UNSIGNED,
    Arithmetic,
    Lanes,
    Pointer,
    Value,
    either,
    is_wide,
    moved,
)
from lwstune.source.layouts import unqualified
from lwstune.source.polynomials import Polynomial, Symbol, number, variable
from lwstune.source.syntax import ARRAYS, LOOPS, PRIVATE, STEPS, VECTORS, CannotFollow, Function, Node, Program, pointee

K = CursorKind
_MOST_CALLS = 2000
_LABELS = (K.CASE_STMT, K.DEFAULT_STMT)
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


class MayBeUnset(Exception):
    """Private memory that a work-item has not written holds what another one left there. It names the place."""


class Access(NamedTuple):
    position: int | None  # of the parameter; None if it may be any
    coordinates: tuple[Polynomial | None, ...]  # a buffer has one: the offset in bytes
    size: int
    writes: bool
    negatives: frozenset[Polynomial]  # what the conditions around it show to be below 0
    node: Node
    atomic: str = ""  # atomics that are called the same commute


@dataclass
class _State:
    values: dict[int, Value]  # of the variables that are sure to have one, by identity
    negatives: frozenset[Polynomial] = frozenset()
    reached: bool = True

    def copy(self) -> "_State":
        return _State(dict(self.values), self.negatives, self.reached)


def accesses(program: Program, kernel: Function, parameters: Sequence[Parameter]) -> list[Access]:
    """Raises CannotFollow or MayBeUnset."""
    run = _Run(program)
    arguments: list[Value] = []
    for position, (cursor, each) in enumerate(zip(kernel.cursor.get_arguments(), parameters, strict=True)):
        if each.kind != "scalar":
            arguments.append(Pointer(position, Polynomial()))
        elif each.layout and is_wide(libclang.canonical_type(cursor)) and each.layout.fields[0].count == 1:
            arguments.append(variable(Symbol("argument", position)))
        else:
            arguments.append(None)
    run.function(kernel, arguments)
    return run.found


class _Run:
    def __init__(self, program: Program) -> None:
        self._program, self._arithmetic, self._state = program, Arithmetic(), _State({})
        self._results: list[Value] = []
        self._escaped: set[int] = set()
        self._calls = 0
        self.found: list[Access] = []

    def function(self, function: Function, arguments: Sequence[Value]) -> Value:
        self._calls += 1
        if self._calls > _MOST_CALLS:
            raise CannotFollow
        self._escaped |= {_variable(node.children[0]) for node in function.nodes if node.operator == "&x"}
        caller, results = self._state, self._results
        self._state, self._results = _State({}, caller.negatives), []
        for cursor, value in zip(function.cursor.get_arguments(), arguments, strict=False):
            self._state.values[libclang.identity(cursor)] = value
        self._values([node for node in function.tree.children if node.kind == K.COMPOUND_STMT])
        if self._state.reached and function.cursor.result_type.get_canonical().kind != TypeKind.VOID:
            raise MayBeUnset(function.cursor)
        returned, self._state, self._results = self._results, caller, results
        return returned[0] if len(set(returned)) == 1 else None

    def _values(self, nodes: Sequence[Node]) -> list[Value]:
        return [self._value(node) for node in nodes]

    def _value(self, node: Node) -> Value:
        kind, children = node.kind, node.children
        if kind == K.DECL_REF_EXPR:
            return self._named(node)
        if kind == K.UNEXPOSED_EXPR and len(children) == 1:
            return self._implicit(node)
        if kind in (K.INTEGER_LITERAL, K.CXX_UNARY_EXPR):
            return _constant(node)
        if kind in (K.ARRAY_SUBSCRIPT_EXPR, K.MEMBER_REF_EXPR) or node.operator == "*x":
            return self._pointer_to(node) if node.type_kind in ARRAYS else self._touch(node, writes=False)
        if node.operator:
            return self._operation(node)
        if kind == K.CALL_EXPR:
            return self._call(node)
        if kind in (K.IF_STMT, K.CONDITIONAL_OPERATOR):
            return self._choice(node)
        if kind in LOOPS:
            self._loop(node)
        elif kind == K.SWITCH_STMT:
            self._switch(node)
        elif kind in (K.GOTO_STMT, K.GENERIC_SELECTION_EXPR, *_LABELS) or (kind == K.UNEXPOSED_EXPR and children):
            raise CannotFollow
        else:
            return self._from_parts(node, self._values(children))
        return None

    def _from_parts(self, node: Node, parts: list[Value]) -> Value:
        kind, last = node.kind, parts[-1] if parts else None
        if kind == K.PAREN_EXPR:
            return last
        if kind == K.VAR_DECL:
            self._state.values.pop(key := libclang.identity(node.cursor), None)
            if node.is_initialized:
                self._state.values[key] = last
        elif kind in (K.CSTYLE_CAST_EXPR, K.COMPOUND_LITERAL_EXPR):
            return last and self._arithmetic.converted(last, node.type)
        elif kind == K.INIT_LIST_EXPR and any(parts) and node.type_kind in VECTORS:
            lanes = Lanes(tuple(part if isinstance(part, Polynomial) else None for part in parts))
            return self._arithmetic.converted(lanes, node.type)
        elif kind in (K.RETURN_STMT, K.BREAK_STMT, K.CONTINUE_STMT):
            self._results += [last] * (kind == K.RETURN_STMT)
            self._state.reached = False
        return None

    def _named(self, node: Node) -> Value:
        declaration = node.referenced
        key = libclang.identity(declaration)
        is_set = key in self._state.values
        if not is_set and declaration.kind == K.VAR_DECL and not libclang.is_program_variable(declaration):
            raise MayBeUnset(node.cursor)
        if node.type_kind in ARRAYS and declaration.kind == K.VAR_DECL:
            return OWN
        return _constant(node) if not is_set else None if key in self._escaped else self._state.values[key]

    def _implicit(self, node: Node) -> Value:
        """A conversion, or some lanes of a vector: libclang does not say which."""
        (operand,) = node.children
        if node.selects_through_pointer:
            return self._touch(node, writes=False)
        value = self._value(operand)
        if isinstance(value, Lanes):
            if (lane := self._program.lane(node)) is not None:
                return value.values[lane] if lane < len(value.values) else None
            is_plain = operand.kind == K.DECL_REF_EXPR and node.referenced is not None
            if not is_plain and _may_swizzle(self._program.around(node), len(value.values)):
                return None
        if isinstance(value, Pointer) and "image" in node.type.spelling:
            return value
        if isinstance(value, Polynomial) and node.type_kind in VECTORS and operand.type.get_size() == 8:
            return None  # it may be as_int2
        return value and self._arithmetic.converted(value, node.type)

    def _operation(self, node: Node) -> Value:
        operator, first, last = node.operator, node.children[0], node.children[-1]
        if operator == "&x":
            return self._pointer_to(first)
        if operator in ("&&", "||"):
            return self._branches(first, *[lambda: self._value(last), lambda: None][:: 1 if operator == "&&" else -1])
        if node.assigns:
            return self._assignment(node)
        values = self._values(node.children)
        if operator in (",", "+x"):
            return values[-1]
        if not any(values) or operator in _NEGATED or operator in ("!x", "~x", "other"):
            return None
        left, right = (Polynomial(), values[0]) if operator == "-x" else values
        return self._arithmetic.binary(operator.removesuffix("x"), left, right, node.type)

    def _assignment(self, node: Node) -> Value:
        operator, target = node.operator, node.children[0]
        value = ONE if operator in STEPS else self._value(node.children[1])
        if target.bare.kind != K.DECL_REF_EXPR:
            self._touch(target, writes=True)
            self._state.values[_variable(target)] = None
            return None
        before = None if operator == "=" else self._named(target.bare)
        if operator != "=" and (before or value):
            value = self._arithmetic.binary(STEPS.get(operator, operator[:-1]), before, value, target.type)
            value = value if before else None
        self._state.values[_variable(target)] = value
        return before if operator.startswith("x") else value

    def _place(self, node: Node) -> tuple[Pointer | None, Node | None]:
        """Where an object lies. For a part of a struct or a vector that is the whole, which is then given too."""
        node = node.bare
        if node.operator == "*x":
            return moved(self._value(node.children[0]), Polynomial(), 1), None
        if node.kind == K.ARRAY_SUBSCRIPT_EXPR and node.children[0].type_kind not in VECTORS:
            base, index = self._values(node.children)[:: -1 if node.children[1].is_pointer else 1]
            return OWN if base is OWN else moved(base, index, node.type.get_size()), None
        if node.kind in (K.ARRAY_SUBSCRIPT_EXPR, K.MEMBER_REF_EXPR, K.UNEXPOSED_EXPR) and node.children:
            whole = node.children[0]
            self._values(node.children[1:])
            if whole.points:
                return moved(self._value(whole), Polynomial(), 1), whole
            pointer, outer = self._place(whole)
            return pointer, outer or whole
        if node.kind != K.MEMBER_REF_EXPR:
            self._value(node)
        return OWN, None

    def _pointer_to(self, node: Node) -> Pointer | None:
        pointer, whole = self._place(node)
        return moved(pointer, None, 1) if whole else pointer

    def _touch(self, node: Node, writes: bool) -> Value:
        pointer, whole = self._place(node)
        if pointer != OWN:
            touched = pointee(whole.type) if whole and whole.points else (whole or node).type
            if pointer or touched.get_address_space() != PRIVATE:
                self._note(node, pointer, touched.get_size(), writes)
        return None

    def _note(self, node: Node, pointer: Value, size: int, writes: bool, atomic: str = "") -> None:
        position, offset = pointer if isinstance(pointer, Pointer) else (None, None)
        if pointer != OWN:
            self.found.append(Access(position, (offset,), size, writes, self._state.negatives, node, atomic))

    def _call(self, node: Node) -> Value:
        arguments = node.children[1:]
        values = self._values(arguments)
        if function := self._program.definition(node.referenced):
            return self.function(function, values)
        name = node.cursor.spelling
        if builtin_functions.PURE.fullmatch(name):
            return self._arithmetic.call(name, values, node.type) if all(values) else None
        if "_image" in name:
            writes, image, at = name.startswith("write"), values[0], values[1]
            index = at.values[:3] if isinstance(at, Lanes) else (at if isinstance(at, Polynomial) else None,)
            index = index if len(values) == 2 + writes else (None,)  # a sampler may clamp, or a level be given
            is_3d = re.search(r"image(3d|2d_array)", arguments[0].type.spelling)
            position = image.position if isinstance(image, Pointer) else None
            self.found.append(Access(position, index[: 3 if is_3d else 2], 1, writes, self._state.negatives, node))
        elif vector := re.fullmatch(r"v(load|store)(a?)\D*(\d*)\D*", name):
            size, width = pointee(arguments[-1].type).get_size(), int(vector[3] or 1)
            size *= 4 if vector[2] and width == 3 else width
            self._note(node, moved(values[-1], values[-2], size), size, vector[1] == "store")
        else:
            for argument, value in zip(arguments, values, strict=True):
                if argument.points:
                    of = pointee(argument.type)
                    atomic = builtin_functions.COMMUTING_ATOMIC.fullmatch(name)
                    family = re.sub("sub|inc|dec", "add", f"{atomic[3]} {unqualified(of)}") if atomic else ""
                    self._note(node, value, of.get_size(), True, family)
        return None

    def _choice(self, node: Node) -> Value:
        condition, yes, *no = node.children
        return self._branches(condition, lambda: self._value(yes), lambda: self._value(no[0]) if no else None)

    def _branches(self, condition: Node, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        if condition.type_kind in VECTORS:  # each lane chooses for itself, so both sides run
            self._value(condition), yes(), no()
            return None
        self._state, otherwise = self._test(condition)
        first, after_first, self._state = yes(), self._state, otherwise
        second = no()
        self._state = _joined(after_first, self._state)
        return either(first, second)

    def _test(self, condition: Node) -> tuple[_State, _State]:
        """The states in which it holds, and in which it does not."""
        node = condition.bare
        if node.operator == "!x":
            fails, holds = self._test(node.children[0])
            return holds, fails
        if node.operator in ("&&", "||"):
            order = 1 if node.operator == "&&" else -1
            self._state, decided = self._test(node.children[0])[::order]
            through, stopped = self._test(node.children[1])[::order]
            stopped = _joined(decided, stopped)
            return (through, stopped) if order == 1 else (stopped, through)
        values = self._values(node.children if node.operator in _NEGATED else [node])
        states = self._state, self._state.copy()
        if len(values) == 2 and isinstance(values[0], Polynomial) and isinstance(values[1], Polynomial):
            for state, operator in zip(states, (node.operator, _NEGATED[node.operator]), strict=True):
                low, high = (values[1], values[0]) if ">" in operator else (values[0], values[1])
                wraps = node.children[0].type_kind in UNSIGNED and any(factor < 0 for _, factor in high.terms)
                if operator != "!=" and not wraps:
                    state.negatives |= {low - high - number("=" in operator)}
        return states

    def _loop(self, node: Node) -> None:
        body, *head = node.children if node.kind == K.DO_STMT else [node.children[-1], *node.children[:-1]]
        # libclang leaves out the empty parts of a `for`, and then does not say which the others are.
        if len(head) == 3 or (head and head[0].kind == K.DECL_STMT):
            self._value(head.pop(0))
        tested_first = node.kind == K.WHILE_STMT or len(node.children) == 4
        before, changes = self._state, _changes([*head, body])
        self._state = self._any_round(before, changes)
        if tested_first:
            self._state = self._test(head.pop(0))[0]
        self._value(body)
        for part in head:
            self._state = self._any_round(before, changes)
            self._value(part)
        self._state = self._any_round(before, changes)

    def _switch(self, node: Node) -> None:
        condition, body = node.children
        self._value(condition)
        before, changes = self._state, _changes([body])
        self._state = self._any_round(before, changes)
        for statement in body.children if body.kind == K.COMPOUND_STMT else [body]:
            while statement.kind in _LABELS:
                self._state, statement = self._any_round(before, changes), statement.children[-1]
            self._value(statement)
        self._state = self._any_round(before, changes)

    def _any_round(self, before: _State, changes: dict[int, list[Node]]) -> _State:
        """The state after any number of those assignments. A variable that only takes even steps is followed."""
        self._state = state = before.copy()
        state.values |= dict.fromkeys(changes.keys() & state.values.keys())
        later = {}
        for key, nodes in changes.items():
            if value := None if key in self._escaped else before.values.get(key):
                for node in nodes:
                    value = self._stepped(value, node)
                later[key] = value
        state.values |= later
        return state

    def _stepped(self, value: Value, node: Node) -> Value:
        sign, target = STEPS.get(node.operator, node.operator[:-1]), node.children[0]
        if sign not in ("+", "-") or target.bare.kind != K.DECL_REF_EXPR:
            return None
        step: Value = ONE
        if node.operator not in STEPS:
            found, state, self._state = len(self.found), self._state, self._state.copy()
            try:
                step = self._value(node.children[1])
            except MayBeUnset:  # a variable that the loop has yet to set
                step = None
            self._state = state
            del self.found[found:]
        steps = step * self._arithmetic.count() if isinstance(step, Polynomial) and not step.varies else None
        return self._arithmetic.binary(sign, value, steps, target.type)


def _joined(first: _State, second: _State) -> _State:
    if not (first.reached and second.reached):
        return first if first.reached else second
    values = {key: either(value, second.values[key]) for key, value in first.values.items() if key in second.values}
    return _State(values, first.negatives & second.negatives)


def _changes(parts: Sequence[Node]) -> dict[int, list[Node]]:
    found: dict[int, list[Node]] = {}
    for node in (node for part in parts for node in part.walk() if node.assigns):
        found.setdefault(_variable(node.children[0]), []).append(node)
    return found


def _variable(node: Node) -> int:
    """The identity of the variable that an expression names, or names some lanes of. Otherwise 0."""
    while node.kind in (K.PAREN_EXPR, K.UNEXPOSED_EXPR, K.ARRAY_SUBSCRIPT_EXPR) and node.children:
        if node.kind != K.PAREN_EXPR and node.children[0].type_kind not in VECTORS:
            return 0
        node = node.children[0]
    return libclang.identity(node.referenced) if node.kind == K.DECL_REF_EXPR else 0


def _constant(node: Node) -> Polynomial | None:
    value = libclang.integer_value(node.cursor)
    return number(value) if value is not None and abs(value) < 2**31 and node.type_kind != TypeKind.OCLSAMPLER else None


@lru_cache(maxsize=64)
def _may_swizzle(function: Function, width: int) -> bool:
    picks = rf"(\.|->)([xyzwrgba]{{{width}}}|[sS][0-9a-fA-F]{{{width}}})\b"
    return bool(re.search(picks, libclang.definition_text(function.cursor)))
