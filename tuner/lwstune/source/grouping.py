"""Searching a kernel's call graph for anything that can observe how its work-items are grouped."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

from clang.cindex import Cursor, CursorKind, TypeKind

from lwstune.source import builtin_functions, libclang
from lwstune.source.facts import Grouping
from lwstune.source.layouts import holds_pointer, unqualified
from lwstune.source.syntax import (
    CONSTANT,
    GENERIC,
    GLOBAL,
    LOCAL,
    Function,
    Node,
    Program,
    place,
    pointed_space,
    pointee,
)

K = CursorKind
_HARMLESS_KINDS = {
    *(K.COMPOUND_STMT, K.DECL_STMT, K.NULL_STMT, K.IF_STMT, K.SWITCH_STMT, K.CASE_STMT, K.DEFAULT_STMT, K.FOR_STMT),
    *(K.WHILE_STMT, K.DO_STMT, K.BREAK_STMT, K.CONTINUE_STMT, K.RETURN_STMT, K.GOTO_STMT, K.LABEL_STMT, K.LABEL_REF),
    *(K.INTEGER_LITERAL, K.FLOATING_LITERAL, K.CHARACTER_LITERAL, K.STRING_LITERAL, K.CXX_BOOL_LITERAL_EXPR),
    *(K.BINARY_OPERATOR, K.COMPOUND_ASSIGNMENT_OPERATOR, K.CONDITIONAL_OPERATOR, K.PAREN_EXPR, K.INIT_LIST_EXPR),
    *(K.COMPOUND_LITERAL_EXPR, K.CXX_UNARY_EXPR, K.StmtExpr, K.GENERIC_SELECTION_EXPR, K.TYPE_REF, K.MEMBER_REF),
    *(K.TYPEDEF_DECL, K.STRUCT_DECL, K.UNION_DECL, K.FIELD_DECL, K.ENUM_DECL, K.ENUM_CONSTANT_DECL, K.STATIC_ASSERT),
    *(K.ALIGNED_ATTR, K.PACKED_ATTR, K.CONST_ATTR, K.PURE_ATTR, K.CONVERGENT_ATTR, K.WARN_UNUSED_RESULT_ATTR),
    # Loop hints. Other attributes are judged with their declaration.
    *(K.UNEXPOSED_STMT, K.UNEXPOSED_ATTR),
}
_FUNCTIONS = (TypeKind.FUNCTIONPROTO, TypeKind.FUNCTIONNOPROTO, TypeKind.UNEXPOSED)
_ACCESSES = {K.UNARY_OPERATOR, K.ARRAY_SUBSCRIPT_EXPR, K.MEMBER_REF_EXPR}
_HARMLESS_ATTRIBUTES = {
    *("always_inline", "noinline", "overloadable", "unused", "used", "aligned", "packed", "const", "pure", "nonnull"),
    *("vec_type_hint", "work_group_size_hint", "ext_vector_type", "nosvm", "warn_unused_result", "convergent"),
}
_ATTRIBUTE = re.compile(r"(?:__attribute__\(\(|\[\[(?:\w+::)?)_*(\w+?)_*\b|\b(asm)\b")
_LOCAL = re.compile(r"\b__local\b")


@dataclass(frozen=True)
class Finding:
    reason: str
    certain: bool = True  # False: something that cannot be judged
    grouping: Grouping = ""


@dataclass
class Reach:
    """What can run once a function is called."""

    functions: list[Function] = field(default_factory=list)
    built_ins: set[str] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)
    arithmetic: list[Node] = field(default_factory=list)  # each operation that may round a float

    @cached_property
    def names(self) -> set[str]:
        return {function.name for function in self.functions} | self.built_ins

    @property
    def grouping(self) -> Grouping:
        ways = {finding.grouping for finding in self.findings}
        return "" if not ways or "" in ways else "together" if "together" in ways else "replayable"


_bodies: WeakKeyDictionary[Function, Reach] = WeakKeyDictionary()


def reach(program: Program, kernel: Function) -> Reach:
    total = Reach([kernel])
    for parameter in (node for node in kernel.tree.children if node.kind == K.PARM_DECL):
        # As in shared virtual memory. No check could copy, or compare, what such pointers lead to.
        if holds_pointer(pointee(parameter.type) if parameter.points else parameter.type):
            total.findings.append(_at(parameter.cursor, f"is handed pointers in {parameter.cursor.spelling}", False))
    for function in total.functions:  # which grows
        if function not in _bodies:
            _bodies[function] = _search(program, function)
        own = _bodies[function]
        total.functions += [callee for callee in dict.fromkeys(own.functions) if callee not in total.functions]
        total.built_ins |= own.built_ins
        total.findings += own.findings
        total.arithmetic += own.arithmetic
    return total


def _search(program: Program, function: Function) -> Reach:
    found = Reach()
    for declaration in program.declarations[function.name]:
        found.findings += _attributes(declaration)
    unused_results: set[Node] = set()
    valued_blocks: set[Node] = set()  # as in ({ ...; value; })
    untouched: set[Node] = set()  # objects of which only the address is taken
    designated: set[Node] = set()  # as in { .field = value }
    for node in function.nodes[1:]:
        if node.kind == K.INIT_LIST_EXPR:
            designated.update(each for each in node.children if each.type_kind == TypeKind.VOID)
        if node.type_kind == TypeKind.RECORD and holds_pointer(node.type, in_union=True):
            found.findings.append(_at(node.cursor, "keeps a pointer in a union", certain=False))
        if _rounds(node):
            found.arithmetic.append(node)
        if node.operator == "&x":
            untouched.update(node.children)
        elif node in untouched and node.kind in (K.PAREN_EXPR, K.MEMBER_REF_EXPR):
            untouched.update(child for child in node.children if not child.is_pointer)
        if node.kind == K.StmtExpr:
            valued_blocks.update(node.children)
        elif node not in valued_blocks:
            unused_results.update(_statements(node))
        if node.kind == K.CALL_EXPR:
            found.findings += _call(program, node, node in unused_results, found)
        elif node.kind in _ACCESSES:
            found.findings += () if node in untouched else _access(node)
        elif node.kind not in _HARMLESS_KINDS and node not in designated:
            found.findings += _observations(node)
        elif node.operator == "-" and node.children[1].points:
            found.findings += _address_as_number(node.children[1], certain=False)
    return found


def _rounds(node: Node) -> bool:
    if node.kind != K.CALL_EXPR:
        return node.operator.rstrip("=") in ("+", "-", "*", "/") and any(each.is_float for each in node.children)
    return node.is_float and bool(builtin_functions.COMPUTING.fullmatch(node.cursor.spelling))


def _statements(node: Node) -> list[Node]:
    """The children whose values are thrown away."""
    if node.kind == K.COMPOUND_STMT:
        return node.children
    if node.kind == K.IF_STMT:
        return node.children[1:]
    if node.kind in (K.FOR_STMT, K.WHILE_STMT, K.CASE_STMT, K.DEFAULT_STMT):
        return node.children[-1:]
    return node.children if node.kind == K.CSTYLE_CAST_EXPR and node.type_kind == TypeKind.VOID else []


def _call(program: Program, node: Node, result_unused: bool, found: Reach) -> Iterator[Finding]:
    callee, name = node.referenced, node.cursor.spelling
    if callee is None or callee.kind != K.FUNCTION_DECL:
        yield _at(node.cursor, "makes a call that cannot be followed", certain=False)
    elif defined := program.definition(callee):
        found.functions.append(defined)
        # A driver may prefer its own function to one of the same name that is only `inline`.
        if builtin_functions.GROUP.fullmatch(name) and not name.startswith(("amd_", "arm_", "intel_", "qcom_")):
            yield _at(node.cursor, f"calls {name}")
    elif any(libclang.identity(callee) == libclang.identity(each) for each in program.declarations.get(name, ())):
        yield _at(node.cursor, f"calls {name}, which is declared but not defined,", certain=False)
    else:
        found.built_ins.add(name)
        if builtin_functions.COMMUTING_ATOMIC.fullmatch(name):
            if not result_unused:
                yield _at(node.cursor, f"depends on the order of work-items: uses the result of {name}")
            elif node.is_float:
                yield _at(node.cursor, f"depends on the order of work-items: calls {name} on floats")
        elif name in builtin_functions.GROUP_IDS | builtin_functions.GROUP_SIZES:
            yield _at(node.cursor, f"calls {name}", grouping="replayable")
        elif name in builtin_functions.BARRIERS:
            yield _at(node.cursor, f"calls {name}", grouping="together")
        elif builtin_functions.GROUP.fullmatch(name):
            yield _at(node.cursor, f"calls {name}")
        elif builtin_functions.ORDERED.fullmatch(name):
            yield _at(node.cursor, f"depends on the order of work-items: calls {name}")
        elif not builtin_functions.HARMLESS.fullmatch(name):
            yield _at(node.cursor, f"calls the unknown function {name}", certain=False)


def _observations(node: Node) -> Iterator[Finding]:
    cursor = node.cursor
    if node.kind in (K.VAR_DECL, K.PARM_DECL):
        if _LOCAL.search(node.type.spelling):
            yield _at(cursor, f"uses local memory ({cursor.spelling})", grouping="together")
        if any(child.kind == K.UNEXPOSED_ATTR for child in node.children):
            yield from _attributes(cursor)
    elif node.kind == K.DECL_REF_EXPR:
        variable = node.referenced
        if variable is not None and libclang.is_program_variable(variable):
            if _is_shared_variable(variable):
                yield _at(cursor, f"depends on the order of work-items: shares the variable {variable.spelling}")
            elif variable.get_definition() is None:  # PoCL keeps a work-item's local id in such a one
                yield _at(cursor, f"reads {variable.spelling}, which is declared but not defined,", certain=False)
    elif node.kind == K.CSTYLE_CAST_EXPR or (node.kind == K.UNEXPOSED_EXPR and len(node.children) == 1):
        yield from _conversion(node, node.children[-1])  # or some lanes of a vector
    elif node.kind == K.UNEXPOSED_EXPR:
        if any(child.points for child in node.children):  # such as __atomic_fetch_add, which libclang shows as no call
            yield _at(cursor, "passes a pointer to one of the compiler's own operations", certain=False)
    elif node.kind in (K.ASM_STMT, K.MS_ASM_STMT):
        yield _at(cursor, "has inline assembly")
    else:
        yield _at(cursor, f"has syntax that is not judged ({node.kind.name if node.kind else 'unknown'})", False)


def _access(node: Node) -> Iterator[Finding]:
    if node.type.is_volatile_qualified() and node.type.get_address_space() in (GLOBAL, GENERIC):
        yield _at(node.cursor, "depends on the order of work-items: uses volatile global memory")


def _conversion(node: Node, operand: Node) -> Iterator[Finding]:
    if not node.points:
        if operand.points and node.type_kind not in (TypeKind.VOID, TypeKind.BOOL):
            is_lane = (
                node.kind == K.UNEXPOSED_EXPR
                and node.selects_through_pointer
                and node.cursor.extent.start == operand.cursor.extent.start
            )
            yield from () if is_lane else _address_as_number(operand, certain=True)
    elif pointed_space(node.type) == LOCAL:
        yield _at(node.cursor, "uses local memory", grouping="together")
    elif operand.points:
        before, after = pointee(operand.type), pointee(node.type)
        reinterprets = (holds_pointer(before) or holds_pointer(after)) and unqualified(before) != unqualified(after)
        if reinterprets and not _is_null(operand):
            yield _at(node.cursor, "may take a pointer for a number, or a number for a pointer,", certain=False)
    elif operand.type_kind not in _FUNCTIONS and not (_is_null(operand) or _is_address(operand)):
        yield _at(node.cursor, "makes a pointer from a number", certain=False)


def _is_null(node: Node) -> bool:
    is_cast = node.points and node.kind in (K.PAREN_EXPR, K.CSTYLE_CAST_EXPR, K.UNEXPOSED_EXPR) and node.children
    return _is_null(node.children[-1]) if is_cast else libclang.integer_value(node.cursor) == 0


def _is_address(number: Node) -> bool:
    """Whether it is a pointer that was cast to a number, and then moved or aligned."""
    if number.kind in (K.PAREN_EXPR, K.CSTYLE_CAST_EXPR, K.UNEXPOSED_EXPR) and number.children:
        return number.children[-1].points or _is_address(number.children[-1])
    if number.operator == "-":  # the difference of two addresses is none
        return _is_address(number.children[0]) and not _is_address(number.children[1])
    return number.operator in ("+", "&") and any(map(_is_address, number.children))


def _address_as_number(pointer: Node, certain: bool) -> Iterator[Finding]:
    if pointed_space(pointer.type) not in (GLOBAL, CONSTANT):  # CPU drivers lay private memory out by local id
        yield _at(pointer.cursor, "takes a private address as a number", certain)


def _is_shared_variable(variable: Cursor) -> bool:
    """Whether work-items can write this variable of the whole program, or one that it may lead to."""
    declared = libclang.canonical_type(variable)
    if not (declared.is_const_qualified() or declared.get_address_space() == CONSTANT):
        return True
    while declared.kind == TypeKind.POINTER and pointed_space(declared) == CONSTANT:
        declared = declared.get_pointee()
    return holds_pointer(declared)


def _attributes(declaration: Cursor) -> Iterator[Finding]:
    for match in _ATTRIBUTE.finditer(libclang.declaration_text(declaration)):
        name = match[1] or match[2]
        if "reqd_" in name:
            yield _at(declaration, f"has {name}", grouping="together" if name == "reqd_work_group_size" else "")
        elif name not in _HARMLESS_ATTRIBUTES:
            yield _at(declaration, f"has the attribute {name}", certain=False)


def _at(cursor: Cursor, what: str, certain: bool = True, grouping: Grouping = "") -> Finding:
    return Finding(f"{what} at {place(cursor.location)}", certain, grouping)
