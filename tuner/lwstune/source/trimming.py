"""A kernel's text without the functions that it never calls, and with comments where hints can go.

A compiler works on every kernel of a text, and a program's text may have dozens. The caller must check the result.
"""

import re
from collections.abc import Iterator, Sequence

from clang.cindex import CursorKind

from lwstune.source.conditionals import scan
from lwstune.source.facts import Parameter
from lwstune.source.grouping import reach
from lwstune.source.syntax import LOOPS, Function, Program
from lwstune.source.variants import AT_ENTRY, AT_LONG_LOOP, AT_LOOP, AT_POINTER, VARIANT_KERNEL, LeftAlone

Edit = tuple[int, int, str]  # a span, and what takes its place
_LONG_NODES = 350
_FOR = re.compile(rb"for\b")


def edited(text: bytes, edits: Sequence[Edit]) -> bytes:
    for start, end, new in sorted(set(edits), reverse=True):
        text = text[:start] + new.encode("latin-1") + text[end:]
    return text


def unused_functions(program: Program, text: bytes, kernel: Function) -> Iterator[Edit]:
    """Their directives and line breaks stay."""
    used, directives = reach(program, kernel).functions, scan(text).directives
    for function in program.functions.values():
        start, end = function.span
        shares_a_macro = any(
            other is not function and start < other.span[1] and other.span[0] < end
            for other in program.functions.values()
        )
        if function not in used and not shares_a_macro and text[start:end].endswith(b"}"):
            inside = [each for each in directives if start <= each.start < end]
            for first, last in zip([start, *(d.end for d in inside)], [*(d.start for d in inside), end], strict=True):
                yield first, last, "\n" * text.count(b"\n", first, last)
            yield from ((d.start, d.end, "") for d in inside if d.keyword == "pragma" and "unroll" in d.operand)


def innermost_loops(program: Program, text: bytes, kernel: Function) -> Iterator[Edit]:
    """Those that have no hint yet, and that no macro makes."""
    for function in reach(program, kernel).functions:
        hinted = {child for node in function.nodes if node.kind == CursorKind.UNEXPOSED_STMT for child in node.children}
        for node in function.nodes:
            if node.kind == CursorKind.FOR_STMT and node not in hinted:
                start = node.cursor.extent.start.offset
                if _FOR.match(text, start) and sum(each.kind in LOOPS for each in node.walk()) == 1:
                    yield start, start, AT_LONG_LOOP if sum(1 for _ in node.walk()) > _LONG_NODES else AT_LOOP


def head(text: bytes, kernel: Function, parameters: Sequence[Parameter]) -> Iterator[Edit]:
    """For a kernel that becomes its own variant, as one with local variables or a required size cannot be called.

    Only what it never writes may be `restrict`: a compiler takes that as leave to move an access past a barrier.
    """
    name, body = kernel.cursor.location.offset, kernel.body_span[0]
    if not (text.startswith(kernel.name.encode(), name) and text.startswith(b"{", body)):
        raise LeftAlone("a macro makes its head")
    yield name, name + len(kernel.name), VARIANT_KERNEL
    yield body + 1, body + 1, AT_ENTRY
    for cursor, parameter in zip(kernel.cursor.get_arguments(), parameters, strict=True):
        start = cursor.location.offset
        is_plain = text.startswith(parameter.name.encode(), start) and text[:start].rstrip().endswith(b"*")
        if parameter.kind == "buffer" and not parameter.use.written and is_plain:
            yield start, start, AT_POINTER
