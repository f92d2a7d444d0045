"""Integer expressions in sizes and restrictions. They are parsed and interpreted here, and never run as Python."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

from lwstune.errors import InputError

MAX_LENGTH = 1000  # characters
MAX_DEPTH = 32  # operators and calls, one inside another

Term = int | str  # a number, or an expression in the one spelling that `read_expression` gives it
Values = Mapping[str, int | str]
_Function = Callable[[Values], Any]

_ALPHABET = re.compile(r"""[\w\s+\-*/%<>=!(),'".]*""", re.ASCII)
_NUMBER_GLUED_TO_WORD = re.compile(r"""(?<![\w'".])\d[\d.]*(?![\d.xX_])\w""")  # Python only warns of `1or`
_SYNTAX = "use integers, names, + - * // %, comparisons, and, or, not, min, max, ceil_div and round_up"
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., int]] = {
    "min": min,
    "max": max,
    "ceil_div": lambda number, step: -(-number // step),
    "round_up": lambda number, step: -(-number // step) * step,
}


def read_expression(text: str, field: str, constants: Mapping[str, int], names: Mapping[str, bool]) -> Term:
    """Check an expression, put the `constants` in, and work out all that then can be.

    `names` stay open, and each maps to whether it may hold a word. A name may be written in any letter case.
    """
    try:
        tree = _Checker(constants, names).checked(_parsed(text), 0)
        if not _names(tree):
            return int(_interpreter(tree)({}))
        spelled = ast.unparse(_folded(tree))
        _parsed(spelled)
        return spelled
    except ZeroDivisionError:
        problem = "divides by zero; change the divisor"
    except InputError as error:
        problem = str(error)
    raise InputError(f"{field}: {text if len(text) <= 80 else text[:77] + '...'!r} {problem}")


def evaluate(term: Term, values: Values) -> int:
    """Raises ZeroDivisionError."""
    return term if isinstance(term, int) else int(_compiled(term)(values))


@lru_cache(maxsize=4096)
def names_in(term: Term) -> frozenset[str]:
    return frozenset() if isinstance(term, int) else _names(_parsed(term))


def numbers_in(term: Term) -> set[int]:
    nodes = ast.walk(_parsed(str(term)))
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, int)}


def _parsed(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise InputError(f"is longer than the limit of {MAX_LENGTH} characters; shorten or split it")
    try:
        if _ALPHABET.fullmatch(text) and not _NUMBER_GLUED_TO_WORD.search(text):
            return ast.parse(" ".join(text.split()), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        pass
    raise InputError(f"is not an expression; {_SYNTAX}, nested at most {MAX_DEPTH} deep")


class _Checker:
    def __init__(self, constants: Mapping[str, int], names: Mapping[str, bool]) -> None:
        self._constants, self._names = constants, names
        self._spellings = {name.lower(): name for name in (*constants, *names)}

    def checked(self, node: ast.expr, depth: int, may_be_word: bool = False) -> ast.expr:
        """A new tree of only what the language has."""
        if depth > MAX_DEPTH:
            raise InputError(f"is nested deeper than the limit of {MAX_DEPTH}; simplify or split it")

        def each(*nodes: ast.expr, may_be_word: bool = False) -> list[ast.expr]:
            return [self.checked(inner, depth + 1, may_be_word) for inner in nodes]

        match node:
            case ast.Constant(int(number)):
                return ast.Constant(int(number))
            case ast.Constant(str(word)) if may_be_word and re.fullmatch(r"[\w.+-]+", word):
                return ast.Constant(word)
            case ast.Name(name):
                return self._name(name, may_be_word)
            case ast.UnaryOp(unary, operand) if type(unary) in _OPERATORS:
                return ast.UnaryOp(unary, *each(operand))
            case ast.BinOp(left, binary, right) if type(binary) in _OPERATORS:
                left, right = each(left, right)
                return ast.BinOp(left, binary, right)
            case ast.BoolOp(junction, operands):
                return ast.BoolOp(junction, each(*operands))
            case ast.Compare(left, tests, others) if all(type(test) in _OPERATORS for test in tests):
                equality = all(isinstance(test, ast.Eq | ast.NotEq) for test in tests)
                left, *others = each(left, *others, may_be_word=equality)
                return ast.Compare(left, tests, others)
            case ast.Call(ast.Name(name), operands, []) if name.lower() in _FUNCTIONS:
                if len(operands) < 2 or (len(operands) > 2 and name.lower() not in ("min", "max")):
                    raise InputError(f"gives {name} {len(operands)} values; give it two")
                return ast.Call(ast.Name(name.lower()), each(*operands), [])
        raise InputError(f"has something that an expression may not; {_SYNTAX}")

    def _name(self, written: str, may_be_word: bool) -> ast.expr:
        name = self._spellings.get(written.lower())
        if name is None:
            known = ", ".join(self._spellings.values()) or "none"
            raise InputError(f"has the unknown name `{written}`; the names here are {known}")
        if name in self._constants:
            return ast.Constant(self._constants[name])
        if self._names[name] and not may_be_word:
            raise InputError(f"computes with `{name}`, which holds words; only compare it, as in {name} == 'float'")
        return ast.Name(name)


def _operands(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Call):
        return node.args
    return [inner for inner in ast.iter_child_nodes(node) if isinstance(inner, ast.expr)]


def _names(node: ast.expr) -> frozenset[str]:
    return frozenset([node.id]) if isinstance(node, ast.Name) else frozenset().union(*map(_names, _operands(node)))


def _folded(tree: ast.expr) -> ast.expr:
    class Folder(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if not isinstance(node, ast.expr) or isinstance(node, ast.Constant) or _names(node):
                return self.generic_visit(node)
            try:
                return ast.Constant(int(_interpreter(node)({})))
            except ZeroDivisionError:  # an `and` or an `or` may never get here
                return node

    folded = Folder().visit(tree)
    assert isinstance(folded, ast.expr)
    return folded


@lru_cache(maxsize=4096)
def _compiled(text: str) -> _Function:
    return _interpreter(_parsed(text))


def _interpreter(node: ast.expr) -> _Function:
    parts = [_interpreter(inner) for inner in _operands(node)]
    match node:
        case ast.Constant(value):
            return lambda _: value
        case ast.Name(name):
            return operator.itemgetter(name)
        case ast.BinOp(_, binary, _):
            apply, (left, right) = _OPERATORS[type(binary)], parts
            return lambda values: apply(left(values), right(values))
        case ast.UnaryOp(unary, _):
            return lambda values: _OPERATORS[type(unary)](parts[0](values))
        case ast.BoolOp(junction, _):
            combine = all if isinstance(junction, ast.And) else any
            return lambda values: combine(part(values) for part in parts)
        case ast.Compare(_, tests, _):
            links = [(_OPERATORS[type(test)], *pair) for test, pair in zip(tests, pairwise(parts), strict=True)]
            return lambda values: all(holds(left(values), right(values)) for holds, left, right in links)
        case ast.Call(ast.Name(name), _, _):
            return lambda values: _FUNCTIONS[name](*(part(values) for part in parts))
    raise TypeError(node)
