"""Loading libclang, and the calls that its Python binding lacks or makes slowly."""

import ctypes
from ctypes import POINTER, byref, c_int, c_longlong, c_uint, c_void_p
from functools import cache
from typing import Any

from clang import cindex
from clang.cindex import Cursor, SourceLocation, SourceRange, TranslationUnit, Type

_TERSE_OUTPUT = 17  # of CXPrintingPolicyProperty
_INTEGER_RESULT = 1  # of CXEvalResultKind
_NEXT_SIBLING = 1  # of CXChildVisitResult


class _Ranges(ctypes.Structure):
    _fields_ = (("count", c_uint), ("ranges", POINTER(SourceRange)))


_Visitor = ctypes.CFUNCTYPE(c_int, Cursor, Cursor, ctypes.py_object)
_String = cindex._CXString
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "clang_visitChildren": (c_uint, Cursor, _Visitor, ctypes.py_object),
    "clang_getCursorBinaryOperatorKind": (c_int, Cursor),
    "clang_getCursorUnaryOperatorKind": (c_int, Cursor),
    "clang_getCursorType": (Type, Cursor),
    "clang_getCanonicalType": (Type, Type),
    "clang_Cursor_hasVarDeclGlobalStorage": (c_int, Cursor),
    "clang_getAllSkippedRanges": (POINTER(_Ranges), TranslationUnit),
    "clang_disposeSourceRangeList": (None, POINTER(_Ranges)),
    "clang_getPresumedLocation": (None, SourceLocation, POINTER(_String), POINTER(c_uint), POINTER(c_uint)),
    "clang_getCursorPrintingPolicy": (c_void_p, Cursor),
    "clang_PrintingPolicy_setProperty": (None, c_void_p, c_int, c_uint),
    "clang_PrintingPolicy_dispose": (None, c_void_p),
    "clang_getCursorPrettyPrinted": (_String, Cursor, c_void_p),
    "clang_Cursor_getVarDeclInitializer": (Cursor, Cursor),
    "clang_Cursor_Evaluate": (c_void_p, Cursor),
    "clang_EvalResult_getKind": (c_int, c_void_p),
    "clang_EvalResult_getAsLongLong": (c_longlong, c_void_p),
    "clang_EvalResult_dispose": (None, c_void_p),
}


@cache
def library() -> ctypes.CDLL:
    """A handle of our own, so that these prototypes do not disturb the binding's."""
    handle = ctypes.CDLL(cindex.conf.lib._name)
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(handle, name)
        function.restype, function.argtypes = result, arguments
    return handle


def _collect(child: Cursor, parent: Cursor, found: list[Cursor]) -> int:
    found.append(child)
    return _NEXT_SIBLING


_collecting = _Visitor(_collect)


def children(cursor: Cursor) -> list[Cursor]:
    """As `cursor.get_children()`, in a quarter of the time."""
    found: list[Cursor] = []
    library().clang_visitChildren(cursor, _collecting, found)
    for child in found:
        child._tu = cursor._tu
    return found


def canonical_type(cursor: Cursor) -> Type:
    """As `cursor.type.get_canonical()`, likewise."""
    found = library().clang_getCanonicalType(library().clang_getCursorType(cursor))
    found._tu = cursor._tu
    return found


def is_program_variable(declaration: Cursor) -> bool:
    """Whether it is a variable that all work-items share, also if a function declares it."""
    return bool(library().clang_Cursor_hasVarDeclGlobalStorage(declaration) == 1)


def identity(declaration: Cursor) -> int:
    """The same for every cursor of one declaration. Unlike `hash`, it is unique."""
    return int(declaration.data[0])


def skipped_ranges(unit: TranslationUnit, filename: str) -> list[tuple[int, int]]:
    """The offsets of the text that conditionals left out."""
    found = library().clang_getAllSkippedRanges(unit)
    ranges = found.contents.ranges[: found.contents.count]
    offsets = [(each.start.offset, each.end.offset) for each in ranges if each.start.file.name == filename]
    library().clang_disposeSourceRangeList(found)
    return offsets


def presumed_place(location: SourceLocation) -> tuple[str, int]:
    """The file and line, as #line directives give them."""
    name, line = _String(), c_uint()
    library().clang_getPresumedLocation(location, byref(name), byref(line), None)
    return _String.from_result(name), line.value


def declaration_text(cursor: Cursor) -> str:
    """A declaration after macro expansion, with its attributes and without a function's body."""
    return _printed(cursor, terse=True)


def definition_text(cursor: Cursor) -> str:
    """The same with the body."""
    return _printed(cursor, terse=False)


def _printed(cursor: Cursor, terse: bool) -> str:
    policy = library().clang_getCursorPrintingPolicy(cursor)
    library().clang_PrintingPolicy_setProperty(policy, _TERSE_OUTPUT, terse)
    text: str = _String.from_result(library().clang_getCursorPrettyPrinted(cursor, policy))
    library().clang_PrintingPolicy_dispose(policy)
    return text


def integer_value(expression: Cursor) -> int | None:
    result = library().clang_Cursor_Evaluate(expression)
    if not result:
        return None
    is_integer = library().clang_EvalResult_getKind(result) == _INTEGER_RESULT
    value = int(library().clang_EvalResult_getAsLongLong(result)) if is_integer else None
    library().clang_EvalResult_dispose(result)
    return value
