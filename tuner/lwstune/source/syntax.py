"""A program's syntax tree, from libclang. Offsets count the bytes of the source in UTF-8."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from clang.cindex import (
    Cursor,
    CursorKind,
    Diagnostic,
    Index,
    SourceLocation,
    SourceRange,
    TranslationUnit,
    Type,
    TypeKind,
)

from lwstune.source import libclang
from lwstune.source.markers import UNNAMED
from lwstune.source.prelude import prelude

VECTORS = (TypeKind.EXTVECTOR, TypeKind.VECTOR)
LOOPS = (CursorKind.FOR_STMT, CursorKind.WHILE_STMT, CursorKind.DO_STMT)
STEPS = {"x++": "+", "x--": "-", "++x": "+", "--x": "-"}
ARRAYS = (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY)
GLOBAL, LOCAL, CONSTANT, PRIVATE, GENERIC = range(1, 6)  # as `get_address_space` numbers them

_MAIN, _PRELUDE = "/lwstune/main.cl", "/lwstune/prelude.h"
_OPEN_NO_HEADERS = 0x400  # CXTranslationUnit_SingleFileParse
_FLAGS = (
    *("-x", "cl", "-nostdinc", "-cl-no-stdinc", "-Xclang", "-fdeclare-opencl-builtins", "-include", _PRELUDE),
    *("-ferror-limit=0", "-fno-spell-checking", "-Wno-everything", "-Werror=unknown-attributes"),
)
# In the order of CXUnaryOperatorKind and CXBinaryOperatorKind.
_UNARY = dict(enumerate([*STEPS, "&x", "*x", "+x", "-x", "~x", "!x"], 1))
_BINARY = dict(
    enumerate(re.split(" ", "* / % + - << >> <=> < > <= >= == != & ^ | && || = *= /= %= += -= <<= >>= &= ^= |= ,"), 3)
)
_LANE = re.compile(rb"\.(?:([xyzw])|s([0-3]))")
_KINDS = {kind.value: kind for kind in CursorKind.get_all_kinds()}
_TYPE_KINDS = {kind.value: kind for kind in vars(TypeKind).values() if isinstance(kind, TypeKind)}


@dataclass(frozen=True)
class Dialect:
    """How to read a text."""

    standard: str = "CL1.2"
    address_bits: int = 64
    directives: str = ""  # obeyed before the text
    single_precision: bool = False  # 0.5 is a float


class CannotFollow(Exception):
    """The code does something that an analysis has no rule for."""


class Node:
    __slots__ = ("children", "cursor", "kind", "operator", "type", "type_kind")

    def __init__(self, cursor: Cursor) -> None:
        self.cursor, self.type = cursor, libclang.canonical_type(cursor)
        # Either is None if the binding does not know it.
        self.kind, self.type_kind = _KINDS.get(cursor._kind_id), _TYPE_KINDS.get(self.type._kind_id)
        self.children: list[Node] = []
        self.operator = ""  # such as "+=", or "-x" for one with a single operand
        if self.kind == CursorKind.UNARY_OPERATOR:
            self.operator = _UNARY.get(libclang.library().clang_getCursorUnaryOperatorKind(cursor), "other")
        elif self.kind in (CursorKind.BINARY_OPERATOR, CursorKind.COMPOUND_ASSIGNMENT_OPERATOR):
            self.operator = _BINARY[libclang.library().clang_getCursorBinaryOperatorKind(cursor)]

    @property
    def referenced(self) -> Cursor:
        return self.cursor.referenced

    @property
    def is_pointer(self) -> bool:
        return bool(self.type_kind == TypeKind.POINTER)

    @property
    def is_float(self) -> bool:
        """Also if it is a vector of floats."""
        kind = type_kind(self.type.element_type) if self.type_kind in VECTORS else self.type_kind
        return kind in (TypeKind.HALF, TypeKind.FLOAT, TypeKind.DOUBLE)

    @property
    def points(self) -> bool:
        """Also if it is a parameter that is written as an array."""
        return self.is_pointer or self.type_kind in ARRAYS

    @property
    def assigns(self) -> bool:
        return self.kind == CursorKind.COMPOUND_ASSIGNMENT_OPERATOR or self.operator == "=" or self.operator in STEPS

    @property
    def bare(self) -> "Node":
        """Without parentheses."""
        return self.children[0].bare if self.kind == CursorKind.PAREN_EXPR else self

    @property
    def selects_through_pointer(self) -> bool:
        """For an unexposed expression: whether it may be such as `p->x`, where p points to a vector."""
        operand = self.children[0]
        return operand.points and not self.points and type_kind(pointee(operand.type)) in VECTORS

    @property
    def is_initialized(self) -> bool:
        return bool(libclang.library().clang_Cursor_getVarDeclInitializer(self.cursor).data[1])

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, in the order of the text."""
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += reversed(node.children)


def type_kind(declared: Type) -> TypeKind | None:
    return _TYPE_KINDS.get(libclang.library().clang_getCanonicalType(declared)._kind_id)


def pointee(declared: Type) -> Type:
    """libclang gives a parameter that is written as an array that type, although it is a pointer."""
    return declared.element_type if type_kind(declared) in ARRAYS else declared.get_pointee()


def pointed_space(declared: Type) -> int:
    """For a canonical type. That of an array holds the qualifiers of its elements."""
    return int((declared if type_kind(declared) in ARRAYS else declared.get_pointee()).get_address_space())


def tree(cursor: Cursor) -> Node:
    root = Node(cursor)
    waiting = [root]
    while waiting:
        node = waiting.pop()
        node.children = list(map(Node, libclang.children(node.cursor)))
        waiting += node.children
    return root


@dataclass(eq=False)
class Function:
    """A function that the text defines."""

    name: str
    cursor: Cursor
    span: tuple[int, int]
    body_span: tuple[int, int]

    @cached_property
    def tree(self) -> Node:
        return tree(self.cursor)

    @cached_property
    def nodes(self) -> list[Node]:
        return list(self.tree.walk())


@dataclass(frozen=True)
class ParseError:
    message: str  # with its file and line
    offset: int
    function: Function | None  # the one that it lies in


class Program:
    """One parse of a self-contained text. It serves all its kernels, on one thread at a time."""

    def __init__(self, text: bytes, dialect: Dialect) -> None:
        self.dialect, self.text = dialect, text
        self.unit = _parse(text, dialect)
        self.functions: dict[int, Function] = {}  # by libclang.identity
        self.declarations: dict[str, list[Cursor]] = {}  # of functions, prototypes too
        for cursor in libclang.children(self.unit.cursor):
            if cursor._kind_id == CursorKind.FUNCTION_DECL.value and _in_text(cursor.location):
                self._add_function(cursor)
        self.errors = [self._error(each) for each in self.unit.diagnostics if each.severity >= Diagnostic.Error]

    @cached_property
    def skipped(self) -> list[tuple[int, int]]:
        return libclang.skipped_ranges(self.unit, _MAIN)

    def definition(self, declaration: Cursor) -> Function | None:
        defined = declaration.get_definition()
        return None if defined is None else self.functions.get(libclang.identity(defined))

    def signature_spans(self, function: Function) -> list[tuple[int, int]]:
        """The function's head, and the declaration of every type and constant that its parameters rest on."""
        spans, seen = [(function.span[0], function.body_span[0])], set()
        waiting = list(function.cursor.get_arguments())
        while waiting:
            for node in tree(waiting.pop()).walk():
                named = node.cursor.referenced if node.kind in (CursorKind.TYPE_REF, CursorKind.DECL_REF_EXPR) else None
                if named is not None and named.kind == CursorKind.ENUM_CONSTANT_DECL:
                    named = named.semantic_parent
                if named is not None and (named := named.get_definition()) is not None and _in_text(named.location):
                    waiting += [named] * (libclang.identity(named) not in seen)
                    seen.add(libclang.identity(named))
                    spans.append(_span(named))
        return spans

    def around(self, node: Node) -> Function:
        offset = node.cursor.location.offset
        found = [each for each in self.functions.values() if each.span[0] <= offset <= each.span[1]]
        if len(found) != 1:
            raise CannotFollow
        return found[0]

    def lane(self, node: Node) -> int | None:
        """The lane that an expression such as `at.y` picks from a variable, if no macro is in the way."""
        start, end = _span(node.cursor)
        name, text = node.children[0].cursor.spelling.encode(), self.text[start:end]
        match = _LANE.fullmatch(text, len(name)) if name and text.startswith(name) else None
        return None if match is None else int(match[2]) if match[2] else b"xyzw".index(match[1])

    def place(self, offset: int) -> str:
        """Such as "blur.cl:12"."""
        return place(SourceLocation.from_offset(self.unit, self.unit.get_file(_MAIN), offset))

    def spelling_offset(self, location: SourceLocation) -> int | None:
        """Where a token is written, be it in a macro's body. None if it was pasted, or comes from an option."""
        token = next(self.unit.get_tokens(extent=SourceRange.from_locations(location, location)), None)
        return int(token.location.offset) if token is not None and _in_text(token.location) else None

    def _add_function(self, cursor: Cursor) -> None:
        self.declarations.setdefault(cursor.spelling, []).append(cursor)
        if cursor.is_definition():
            parts = libclang.children(cursor)
            body = next((part for part in parts if part._kind_id == CursorKind.COMPOUND_STMT.value), cursor)
            self.functions[libclang.identity(cursor)] = Function(cursor.spelling, cursor, _span(cursor), _span(body))

    def _error(self, diagnostic: Diagnostic) -> ParseError:
        location = diagnostic.location
        if not _in_text(location):
            return ParseError(f"{diagnostic.spelling}, in the options", 0, None)
        # After an error in a function's head, clang may drop the calls to it without a word.
        in_head = diagnostic.option == "-Wunknown-attributes"
        around = [
            each
            for each in self.functions.values()
            if (each.span if in_head else each.body_span)[0] <= location.offset < each.span[1]
        ]
        local = len(around) == 1 and diagnostic.severity < Diagnostic.Fatal
        return ParseError(f"{diagnostic.spelling} at {place(location)}", location.offset, around[0] if local else None)


def place(location: SourceLocation) -> str:
    name, line = libclang.presumed_place(location)
    return f"line {line}" if name in (_MAIN, UNNAMED) else f"{name}:{line}"


@cache
def predefined_macros(standard: str, address_bits: int) -> dict[str, str]:
    """What libclang and the prelude define, each with the first token of its body."""
    unit = _parse(b"", Dialect(standard, address_bits))
    macros = [each for each in libclang.children(unit.cursor) if each.kind == CursorKind.MACRO_DEFINITION]
    return {
        macro.spelling: "".join([token.spelling for token in macro.get_tokens()][1:2])
        if macro.location.file is None
        else ""
        for macro in macros
    }


def included_name(directives: str) -> str | None:
    """The name of the file that a text's #include asks for, whether or not it exists."""
    options = TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD | _OPEN_NO_HEADERS
    unit = Index.create().parse(_MAIN, ["-x", "c", "-nostdinc", "-undef", "-w"], [(_MAIN, directives)], options)
    kind = CursorKind.INCLUSION_DIRECTIVE.value
    return next((each.spelling for each in libclang.children(unit.cursor) if each._kind_id == kind), None)


def _parse(text: bytes, dialect: Dialect) -> TranslationUnit:
    target = "spir64" if dialect.address_bits == 64 else "spir"
    flags = [*_FLAGS, "-target", target, f"-cl-std={dialect.standard}"]
    flags += ["-cl-single-precision-constant"] * dialect.single_precision
    files = [(_MAIN, text), (_PRELUDE, prelude() + dialect.directives)]
    return Index.create().parse(_MAIN, flags, files, TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD)


def _in_text(location: SourceLocation) -> bool:
    return location.file is not None and location.file.name == _MAIN


def _span(cursor: Cursor) -> tuple[int, int]:
    return cursor.extent.start.offset, cursor.extent.end.offset
