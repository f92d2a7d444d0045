"""Handing the number of the item down to every function that can reach an id, as a first parameter.

OpenCL C has no private variable that functions could share. Where macros make a function or a call, the place to edit
is a guess, so the caller must check the result.
"""

import re
from collections.abc import Iterator, Sequence

from clang.cindex import Cursor, CursorKind

from lwstune.source import libclang
from lwstune.source.conditionals import scan
from lwstune.source.grouping import reach
from lwstune.source.syntax import Function, Program, place
from lwstune.source.variants import ID_FUNCTIONS, ITEM, LeftAlone

_GAP = rb"(?:\s|\\\n|/\*.*?\*/|//[^\n]*)*+"
_NAME_AND_PARENTHESIS = re.compile(rb"\w+%b\(" % _GAP, re.DOTALL)
_EMPTY_LIST = re.compile(rb"%b(void)?%b(?=\))" % (_GAP, _GAP), re.DOTALL)


def pass_item(program: Program, text: bytes, kernel: Function) -> bytes:
    takers = [each for each in reach(program, kernel).functions if reach(program, each).built_ins & ID_FUNCTIONS]
    edits = {}
    for name in {function.name for function in takers}:
        for declaration in program.declarations[name]:
            if program.definition(declaration) in takers:
                parameters = list(declaration.get_arguments())
                edits[_list_start(program, text, declaration, parameters)] = f"unsigned {ITEM}"
    for callee, arguments in _calls(program, takers):
        edits[_list_start(program, text, callee, arguments)] = ITEM
    for start, first in sorted(edits.items(), reverse=True):
        if empty := _EMPTY_LIST.match(text, start):
            text = text[:start] + first.encode() + empty[0].replace(b"void", b"") + text[empty.end() :]
        else:
            text = text[:start] + f"{first}, ".encode() + text[start:]
    return text


def _calls(program: Program, callees: Sequence[Function]) -> Iterator[tuple[Cursor, list[Cursor]]]:
    """Also from functions that the kernel never reaches, as those must still compile."""
    names = re.compile("|".join(callee.name for callee in callees))
    for function in program.functions.values():
        # Printing a function takes far less time than walking it.
        for node in function.nodes if names.search(libclang.definition_text(function.cursor)) else ():
            called = node.cursor.referenced if node.kind == CursorKind.CALL_EXPR else None
            if called is not None and program.definition(called) in callees:
                yield node.children[0].cursor, [argument.cursor for argument in node.children[1:]]


def _list_start(program: Program, text: bytes, name: Cursor, members: Sequence[Cursor]) -> int:
    """The offset after the parenthesis that opens a list of parameters or arguments."""
    spelled = program.spelling_offset(name.location)
    if spelled is not None and (opening := _NAME_AND_PARENTHESIS.match(text, spelled)):
        return opening.end()
    if not members:
        opening = _NAME_AND_PARENTHESIS.match(text, name.location.offset)
        if opening and _EMPTY_LIST.match(text, opening.end()):
            return opening.end()
    elif (start := _unclosed(scan(text).code, name.location.offset, members[0].extent.start.offset)) is not None:
        return start  # a macro gives the name, and the list follows it
    elif (first := program.spelling_offset(members[0].extent.start)) is not None:
        before = text[:first].rstrip(b" \t\n\\")
        if before.endswith(b"("):
            return len(before)  # the list lies in a macro's body
    raise LeftAlone(f"macros hide the parentheses of {name.spelling} at {place(name.location)}, which reads an id")


def _unclosed(code: str, start: int, end: int) -> int | None:
    """The offset after the first parenthesis in that span that does not close in it."""
    opened = []
    for offset in range(start, end):
        if code[offset] == "(":
            opened.append(offset + 1)
        elif code[offset] == ")" and opened:
            opened.pop()
    return opened[0] if opened else None
