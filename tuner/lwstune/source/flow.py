"""What a kernel may do with each argument: read it, write it, or let its values steer addresses and branches."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from clang.cindex import Cursor, CursorKind, TypeKind

from lwstune.source import builtin_functions, libclang
from lwstune.source.facts import Parameter, Rounding, Use
from lwstune.source.flow_graph import NOTHING, FlowGraph, Value
from lwstune.source.prelude import SAMPLER_ADDRESS_BITS
from lwstune.source.syntax import ARRAYS, LOOPS, STEPS, VECTORS, CannotFollow, Function, Node, Program, tree

K = CursorKind
_COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")
_UNCLAMPED, _GROUP, _SIZE = "a sampler that may not clamp", "the group", "the global size"


class Flows(NamedTuple):
    uses: list[Use]
    deciding: tuple[int, ...] | None = None
    rounding: Rounding = Rounding()


@dataclass
class _Frame:
    """Cells of one function, shared by all its calls."""

    result: int
    running: int  # whatever decides that a statement of it runs: its callers' conditions and its early returns
    conditions: list[int] = field(default_factory=list)  # those around the statement being read
    exits: list[tuple[int, int | None]] = field(default_factory=list)  # the conditions that `break` and `continue` join


def follow(program: Program, functions: Sequence[Function], parameters: Sequence[Parameter]) -> Flows:
    """`functions` are the kernel and then all that it can call."""
    try:
        return _Flow(program, functions).uses(functions[0], parameters)
    except (CannotFollow, RecursionError):
        return Flows([each.use for each in parameters])


class _Flow:
    def __init__(self, program: Program, functions: Sequence[Function]) -> None:
        self._program, self._graph = program, FlowGraph()
        self._variables: dict[int, int] = {}
        self._depths: dict[int, int] = {}  # how many conditions surround a local variable's declaration
        self._read: set[Value] = set()
        self._written: set[Value] = set()
        self._steering: set[int] = set()
        self._branching: set[int] = set()
        self._switching: set[int] = set()  # what is compared, masked, rounded and so on
        self._scaling: set[int] = set()
        self._made_floats: set[int] = set()  # from integers
        self._operands: list[Value] = []  # of the operations that a compiler may fuse or approximate
        self._size = frozenset([self._graph.cell(_SIZE)])
        self._group = frozenset([self._graph.cell(_GROUP)])
        self._sampled: list[tuple[Value, Value]] = []
        self._frames = {function: _Frame(self._graph.cell(), self._graph.cell()) for function in functions}
        for function, frame in self._frames.items():
            self._frame = frame
            for node in function.tree.children:
                self._value(node)

    def uses(self, kernel: Function, parameters: Sequence[Parameter]) -> Flows:
        graph, contents = self._graph, []
        for index, (cursor, parameter) in enumerate(zip(kernel.cursor.get_arguments(), parameters, strict=True)):
            contents.append(graph.cell(_UNCLAMPED if parameter.kind == "sampler" else index))
            by_value = parameter.kind in ("scalar", "sampler")
            graph.copy(contents[-1], self._group if parameter.kind == "local" else NOTHING)
            graph.copy(self._variable(cursor), frozenset(contents[-1:]) if by_value else graph.address(contents[-1]))
        scalars = {at: each for at, each in enumerate(parameters) if each.kind == "scalar"}
        integers = {at for at, each in scalars.items() if each.has_integers}
        # No compiler knows what a buffer holds, even if it knows the index.
        graph.solve(unknown=[cell for at, cell in enumerate(contents) if at not in scalars])
        unknown = set(range(len(parameters))) - integers
        folded = graph.marks(self._made_floats).union(
            *(marks for marks in map(graph.marks, self._operands) if marks.isdisjoint(unknown))
        )
        rounding = Rounding(True, tuple(sorted(integers - folded)), _SIZE not in folded)
        graph.solve()
        if not all(map(graph.addresses, self._read | self._written)):
            raise CannotFollow  # a pointer that was made from a number, or loaded from a buffer
        for sampler, coordinate in self._sampled:
            if _UNCLAMPED in graph.marks(sampler):
                self._steering |= coordinate
        read, written = (graph.addresses(NOTHING.union(*pointers)) for pointers in (self._read, self._written))
        steering, branching = graph.marks(self._steering), graph.marks(self._branching)
        uses = [
            Use(cell in read or each.kind in ("scalar", "sampler"), cell in written, i in steering, i in branching)
            for i, (cell, each) in enumerate(zip(contents, parameters, strict=True))
        ]
        switching = steering | branching | graph.marks(self._switching) | (integers & graph.companions(_GROUP))
        deciding = switching | (integers & graph.marks(self._scaling))
        return Flows(uses, tuple(at for at in scalars if at in deciding), rounding)

    def _value(self, node: Node) -> Value:
        """Note what a statement or an expression does, and give what its result may derive from."""
        kind, children = node.kind, node.children
        if kind == K.PAREN_EXPR:
            return self._value(children[0])
        if kind == K.UNEXPOSED_EXPR and len(children) == 1:
            return self._contents(node) if node.selects_through_pointer else self._cast(node) | self._sampler(node)
        if kind == K.CSTYLE_CAST_EXPR:
            return self._cast(node)
        if kind in (K.DECL_REF_EXPR, K.ARRAY_SUBSCRIPT_EXPR, K.MEMBER_REF_EXPR, K.COMPOUND_LITERAL_EXPR):
            return self._contents(node)
        if kind in (K.BINARY_OPERATOR, K.COMPOUND_ASSIGNMENT_OPERATOR):
            return self._binary(node)
        if kind == K.UNARY_OPERATOR:
            return self._unary(node)
        if kind == K.CALL_EXPR:
            return self._call(node)
        if kind in (K.IF_STMT, K.CONDITIONAL_OPERATOR, K.SWITCH_STMT):
            return self._choice(children[0], children[1:], breakable=kind == K.SWITCH_STMT)
        if kind in (K.VAR_DECL, K.PARM_DECL):
            self._depths[cell := self._variable(node.cursor)] = len(self._frame.conditions)
            is_local = kind == K.VAR_DECL and "__local" in node.type.spelling
            self._graph.copy(cell, self._values(children) | (self._group if is_local else NOTHING))
        elif kind in LOOPS:
            self._loop(node)
        elif kind in (K.RETURN_STMT, K.BREAK_STMT, K.CONTINUE_STMT):
            self._jump(node)
        elif kind in (K.GOTO_STMT, K.ASM_STMT, K.BLOCK_EXPR, None):
            raise CannotFollow
        elif kind != K.CXX_UNARY_EXPR:  # sizeof evaluates nothing
            return self._values(children)
        return NOTHING

    def _cast(self, node: Node) -> Value:
        operand = node.children[-1]
        value = self._value(operand)
        if (node.type_kind != operand.type_kind or node.type_kind in VECTORS) and not node.points:
            if operand.points:  # CPU drivers lay private memory out by local id
                return value | self._group
            if operand.is_float and not node.is_float:
                self._switching |= value
            elif node.is_float and not operand.is_float:
                self._made_floats |= value
        return value

    def _values(self, nodes: Sequence[Node]) -> Value:
        return NOTHING.union(*[self._value(node) for node in nodes])

    def _variable(self, declaration: Cursor) -> int:
        key = libclang.identity(declaration)
        if key not in self._variables:
            self._variables[key] = cell = self._graph.cell()
            if libclang.is_program_variable(declaration):
                if "__global" in declaration.type.get_canonical().spelling:
                    raise CannotFollow  # it may hold a pointer from another launch
                if "sampler_t" in declaration.type.get_canonical().spelling or "*" in declaration.type.spelling:
                    self._graph.copy(cell, self._values(tree(declaration).children))
        return self._variables[key]

    def _place(self, node: Node) -> Value:
        """A pointer to the object that an expression names."""
        kind, children = node.kind, node.children
        if kind == K.DECL_REF_EXPR:
            return self._graph.address(self._variable(node.referenced))
        if node.operator == "*x":
            return self._value(children[0])
        if kind == K.ARRAY_SUBSCRIPT_EXPR:
            base, index = reversed(children) if children[1].is_pointer else children
            pointer = self._place(base) if base.type_kind in VECTORS else self._value(base)
            return pointer | self._graph.number(self._value(index))
        if kind in (K.MEMBER_REF_EXPR, K.UNEXPOSED_EXPR, K.PAREN_EXPR) and len(children) == 1:
            through_pointer = children[0].points and (kind == K.MEMBER_REF_EXPR or not node.points)
            return self._value(children[0]) if through_pointer else self._place(children[0])
        if kind == K.MEMBER_REF_EXPR:
            raise CannotFollow
        temporary = self._graph.cell()
        self._graph.copy(temporary, self._values(children) if kind == K.COMPOUND_LITERAL_EXPR else self._value(node))
        return self._graph.address(temporary)

    def _contents(self, node: Node) -> Value:
        pointer = self._place(node)
        # A parameter written as an array is a pointer, although libclang gives its type as written.
        is_parameter = node.kind == K.DECL_REF_EXPR and node.referenced.kind == K.PARM_DECL
        return pointer if not is_parameter and node.type_kind in ARRAYS else self._load(pointer)

    def _load(self, pointer: Value) -> Value:
        self._read.add(pointer)
        self._steering |= pointer
        return self._graph.load(pointer)

    def _store(self, pointer: Value, value: Value) -> None:
        self._written.add(pointer)
        self._steering |= pointer
        frame, cell = self._frame, self._graph.target(pointer)
        depth = None if cell is None else self._depths.get(cell)
        deciding = [frame.running, *frame.conditions] if depth is None else frame.conditions[depth:]
        self._graph.store(pointer, value.union(deciding))

    def _sampler(self, node: Node) -> Value:
        """The mark of a number that becomes a sampler, unless it is known to keep coordinates in range."""
        operand = node.children[0]
        if node.type_kind != TypeKind.OCLSAMPLER or operand.type_kind == TypeKind.OCLSAMPLER:
            return NOTHING
        bits = libclang.integer_value(operand.cursor) or 0
        return NOTHING if bits & SAMPLER_ADDRESS_BITS else frozenset([self._graph.cell(_UNCLAMPED)])

    def _unary(self, node: Node) -> Value:
        operator, (operand,) = node.operator, node.children
        if operator == "&x":
            return self._place(operand)
        if operator == "*x":
            return self._contents(node)
        if operator in STEPS:
            self._store(pointer := self._place(operand), NOTHING)
            return self._load(pointer)
        value = self._value(operand)
        self._switching |= value if operator == "!x" else NOTHING
        return value

    def _binary(self, node: Node) -> Value:
        operator, (left, right) = node.operator, node.children
        if operator in ("&&", "||"):
            return self._graph.number(self._choice(left, [right]))
        value = self._value(right)
        divides = operator[0] in "/%" and not node.is_float
        self._steering |= value if divides else NOTHING
        if node.assigns:
            self._store(pointer := self._place(left), value)
            if operator == "=":
                return value
            other = self._load(pointer)
            if not left.is_float and right.is_float:
                self._switching |= value
                self._made_floats |= other
        else:
            other = self._value(left)
        if operator[0] in "*/" and (left.is_float or right.is_float):
            self._operands += [value, other]
        value |= other
        if operator[0] in "*/" and not divides:
            self._scaling |= value
        elif operator[0] not in "+-,":
            self._switching |= value
        return self._graph.number(value) if operator in _COMPARISONS else value

    @contextmanager
    def _under(self, condition: Value) -> Iterator[int]:
        self._graph.influence(cell := self._graph.cell(), condition)
        self._branching.add(cell)
        self._frame.conditions.append(cell)
        yield cell
        self._frame.conditions.pop()

    def _choice(self, condition: Node, branches: Sequence[Node], breakable: bool = False) -> Value:
        with self._under(self._value(condition)) as cell:
            self._frame.exits += [(cell, None)] * breakable
            value = self._values(branches)
            del self._frame.exits[len(self._frame.exits) - breakable :]
        return value | {cell}

    def _loop(self, node: Node) -> None:
        # libclang leaves out the empty parts of a `for`, so each that is no declaration counts as its condition.
        body, *head = node.children if node.kind == K.DO_STMT else [node.children[-1], *node.children[:-1]]
        self._values([part for part in head if part.kind == K.DECL_STMT])
        with self._under(NOTHING) as repeating:
            self._steering.add(repeating)
            self._graph.influence(repeating, self._values([part for part in head if part.kind != K.DECL_STMT]))
            with self._under(NOTHING) as finishing:
                self._frame.exits.append((repeating, finishing))
                self._value(body)
                self._frame.exits.pop()

    def _jump(self, node: Node) -> None:
        frame = self._frame
        loops = [(repeating, finishing) for repeating, finishing in frame.exits if finishing is not None]
        if node.kind == K.RETURN_STMT:
            self._graph.copy(frame.result, self._values(node.children).union(frame.conditions))
            self._graph.influence(frame.running, frozenset(frame.conditions))
            joined = [repeating for repeating, _ in loops]
        else:
            joined = [frame.exits[-1][0] if node.kind == K.BREAK_STMT else loops[-1][1]]
        for cell in joined:
            self._graph.influence(cell, frozenset(frame.conditions[frame.conditions.index(cell) :]))

    def _call(self, node: Node) -> Value:
        values = [self._value(argument) for argument in node.children[1:]]
        callee = node.referenced
        if callee is None or callee.kind != K.FUNCTION_DECL:
            raise CannotFollow
        if (function := self._program.definition(callee)) is None:
            return self._built_in(callee.spelling, node, values)
        for parameter, value in zip(function.cursor.get_arguments(), values, strict=False):
            self._graph.copy(self._variable(parameter), value)
        frame = self._frames[function]
        self._graph.influence(frame.running, frozenset([self._frame.running, *self._frame.conditions]))
        return frozenset([frame.result])

    def _built_in(self, name: str, call: Node, values: Sequence[Value]) -> Value:
        arguments, everything = call.children[1:], NOTHING.union(*values)
        if call.is_float and builtin_functions.COMPUTING.fullmatch(name):
            for argument, value in zip(arguments, values, strict=True):
                self._operands += [value] * argument.is_float
                self._made_floats |= NOTHING if argument.is_float or argument.points else value
        if builtin_functions.PURE.fullmatch(name):
            if builtin_functions.SMOOTH.fullmatch(name):
                self._scaling |= everything
            else:
                self._switching |= everything
            if name.startswith("get_image_"):
                return NOTHING
            return everything | self._size if name == "get_global_size" else everything
        if builtin_functions.LOAD.fullmatch(name):
            return self._load(everything)
        if builtin_functions.IMAGE_READ.fullmatch(name) and arguments[1].type_kind == TypeKind.OCLSAMPLER:
            self._switching |= everything
            self._sampled.append((values[1], NOTHING.union(*values[2:])))
            return self._load(values[0]) | self._graph.number(everything)
        if builtin_functions.IMAGE_READ.fullmatch(name):
            return self._load(everything)
        if builtin_functions.STORE.fullmatch(name):
            self._store(values[1] | values[2], values[0])
        elif builtin_functions.IMAGE_WRITE.fullmatch(name):
            self._store(NOTHING.union(*values[:-1]), values[-1])
        elif builtin_functions.TWO_RESULTS.fullmatch(name):
            self._switching |= everything
            self._store(values[-1], NOTHING.union(*values[:-1]))
        else:
            return self._any_built_in(name, arguments, values)
        return self._graph.number(everything)

    def _any_built_in(self, name: str, arguments: Sequence[Node], values: Sequence[Value]) -> Value:
        """It may move any of its inputs to its result and to whatever it is given a pointer to."""
        pointers = [
            value
            for argument, value in zip(arguments, values, strict=True)
            if argument.points or "image" in argument.type.spelling
        ]
        if name == "printf":
            pointers = []
        result = NOTHING.union(*values, *map(self._load, pointers), self._group)
        result |= self._size if name in builtin_functions.GROUP_SIZES else NOTHING
        if not re.search("add|sub|broadcast|shuffle", name.replace("sub_group", "")):  # such as a maximum or a vote
            self._switching |= result
        if not builtin_functions.ORDERED.fullmatch(name):  # lengths, strides and lane numbers
            self._steering |= NOTHING.union(*(values if pointers else values[1:]))
        result = result if name.startswith("to_") else self._graph.number(result)
        for pointer in pointers:
            self._store(pointer, result)
        return result
