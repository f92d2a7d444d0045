"""Searching a kernel's call graph for anything that can observe how its work-items are grouped."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

from clang.cindex import Cursor, CursorKind, TypeKind

from lwstune.source import builtin_functions, libclang
from lwstune.source.layouts import holds_pointer
from lwstune.source.syntax import Function, Node, Program, place

K = CursorKind
_HARMLESS_KINDS = {
    *(K.COMPOUND_STMT, K.DECL_STMT, K.NULL_STMT, K.IF_STMT, K.SWITCH_STMT, K.CASE_STMT, K.DEFAULT_STMT, K.FOR_STMT),
    *(K.WHILE_STMT, K.DO_STMT, K.BREAK_STMT, K.CONTINUE_STMT, K.RETURN_STMT, K.GOTO_STMT, K.LABEL_STMT, K.LABEL_REF),
    *(K.INTEGER_LITERAL, K.FLOATING_LITERAL, K.CHARACTER_LITERAL, K.STRING_LITERAL, K.CXX_BOOL_LITERAL_EXPR),
    *(K.BINARY_OPERATOR, K.COMPOUND_ASSIGNMENT_OPERATOR, K.CONDITIONAL_OPERATOR, K.PAREN_EXPR, K.INIT_LIST_EXPR),
    *(K.COMPOUND_LITERAL_EXPR, K.CXX_UNARY_EXPR, K.StmtExpr, K.GENERIC_SELECTION_EXPR, K.TYPE_REF, K.MEMBER_REF),
    *(K.TYPEDEF_DECL, K.STRUCT_DECL, K.UNION_DECL, K.FIELD_DECL, K.ENUM_DECL, K.ENUM_CONSTANT_DECL, K.STATIC_ASSERT),
    *(K.ALIGNED_ATTR, K.PACKED_ATTR, K.CONST_ATTR, K.PURE_ATTR, K.CONVERGENT_ATTR, K.WARN_UNUSED_RESULT_ATTR),
    # Implicit casts, vector components and loop hints. Other attributes are judged with their declaration.
    *(K.UNEXPOSED_EXPR, K.UNEXPOSED_STMT, K.UNEXPOSED_ATTR),
}
_ACCESSES = {K.UNARY_OPERATOR, K.ARRAY_SUBSCRIPT_EXPR, K.MEMBER_REF_EXPR}
_HARMLESS_ATTRIBUTES = {
    *("always_inline", "noinline", "overloadable", "unused", "used", "aligned", "packed", "const", "pure", "nonnull"),
    *("vec_type_hint", "work_group_size_hint", "ext_vector_type", "nosvm", "warn_unused_result", "convergent"),
}
_ATTRIBUTE = re.compile(r"__attribute__\(\(_*(\w+?)_*\b|\b(asm)\b")
_LOCAL = re.compile(r"\b__local\b")
_SHARED = re.compile(r"\b__(global|generic)\b")


@dataclass(frozen=True)
class Finding:
    reason: str
    certain: bool = True  # False: something that cannot be judged


@dataclass
class Reach:
    """What can run once a function is called."""

    functions: list[Function] = field(default_factory=list)
    built_ins: set[str] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)

    @cached_property
    def names(self) -> set[str]:
        return {function.name for function in self.functions} | self.built_ins


_bodies: WeakKeyDictionary[Function, Reach] = WeakKeyDictionary()


def reach(program: Program, kernel: Function) -> Reach:
    total = Reach([kernel])
    for function in total.functions:  # which grows
        if function not in _bodies:
            _bodies[function] = _search(program, function)
        own = _bodies[function]
        total.functions += [callee for callee in dict.fromkeys(own.functions) if callee not in total.functions]
        total.built_ins |= own.built_ins
        total.findings += own.findings
    return total


def _search(program: Program, function: Function) -> Reach:
    found = Reach()
    for declaration in program.declarations[function.name]:
        found.findings += _attributes(declaration)
    unused_results: set[Node] = set()
    valued_blocks: set[Node] = set()  # as in ({ ...; value; })
    untouched: set[Node] = set()  # objects of which only the address is taken
    for node in function.tree.walk():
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
        elif node.kind not in _HARMLESS_KINDS and node is not function.tree:
            found.findings += _observations(node)
    return found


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
        elif builtin_functions.GROUP.fullmatch(name):
            yield _at(node.cursor, f"calls {name}")
        elif builtin_functions.ORDERED.fullmatch(name):
            yield _at(node.cursor, f"depends on the order of work-items: calls {name}")
        elif not builtin_functions.HARMLESS.fullmatch(name):
            yield _at(node.cursor, f"calls the unknown function {name}", certain=False)


def _observations(node: Node) -> Iterator[Finding]:
    cursor = node.cursor
    if node.kind in (K.VAR_DECL, K.PARM_DECL):
        if _LOCAL.search(cursor.type.get_canonical().spelling):
            yield _at(cursor, f"uses local memory ({cursor.spelling})")
        if any(child.kind == K.UNEXPOSED_ATTR for child in node.children):
            yield from _attributes(cursor)
    elif node.kind == K.DECL_REF_EXPR:
        variable = node.referenced
        if variable is not None and variable.kind == K.VAR_DECL and _is_shared_variable(variable):
            yield _at(cursor, f"depends on the order of work-items: shares the variable {variable.spelling}")
    elif node.kind == K.CSTYLE_CAST_EXPR:
        yield from _cast(node)
    elif node.kind in (K.ASM_STMT, K.MS_ASM_STMT):
        yield _at(cursor, "has inline assembly")
    else:
        yield _at(cursor, f"has syntax that is not judged ({node.kind.name if node.kind else 'unknown'})", False)


def _access(node: Node) -> Iterator[Finding]:
    accessed = node.cursor.type.get_canonical()
    if accessed.is_volatile_qualified() and _SHARED.search(accessed.spelling.rpartition("*")[2]):
        yield _at(node.cursor, "depends on the order of work-items: uses volatile global memory")


def _cast(node: Node) -> Iterator[Finding]:
    if node.is_pointer:
        if _LOCAL.search(node.cursor.type.get_canonical().spelling):
            yield _at(node.cursor, "uses local memory")
    elif (operand := node.children[-1]).is_pointer and node.type_kind != TypeKind.VOID:
        pointee = operand.cursor.type.get_canonical().get_pointee().spelling
        if not re.search(r"\b__(global|constant)\b", pointee):  # CPU drivers lay private memory out by local id
            yield _at(node.cursor, "takes a private address as a number")


def _is_shared_variable(variable: Cursor) -> bool:
    """A variable of the whole program that work-items can write, or that may lead to one."""
    declared = variable.type.get_canonical()
    *pointees, own = declared.spelling.split("*")
    if not re.search(r"\b__(global|constant)\b", own):
        return False
    if re.search(r"\b(const|__constant)\b", own):
        return holds_pointer(declared) and (not pointees or not all("__constant" in each for each in pointees))
    return True


def _attributes(declaration: Cursor) -> Iterator[Finding]:
    for match in _ATTRIBUTE.finditer(libclang.declaration_text(declaration)):
        name = match[1] or match[2]
        if "reqd_" in name:
            yield _at(declaration, f"has {name}")
        elif name not in _HARMLESS_ATTRIBUTES:
            yield _at(declaration, f"has the attribute {name}", certain=False)


def _at(cursor: Cursor, what: str, certain: bool = True) -> Finding:
    return Finding(f"{what} at {place(cursor.location)}", certain)
