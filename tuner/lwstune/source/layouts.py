"""A kernel's parameters, with the types behind typedefs and the bytes of structs."""

import re

from clang.cindex import Cursor, CursorKind, Type, TypeKind

from lwstune.source.facts import Field, Kind, Layout, Parameter, Use
from lwstune.source.syntax import ARRAYS, CONSTANT, GLOBAL, LOCAL, Function, pointee, type_kind

_SIGNED = {TypeKind.CHAR_S, TypeKind.SCHAR, TypeKind.SHORT, TypeKind.INT, TypeKind.LONG, TypeKind.LONGLONG}
_UNSIGNED = {TypeKind.BOOL, TypeKind.CHAR_U, TypeKind.UCHAR, TypeKind.USHORT, TypeKind.UINT, TypeKind.ULONG}
_FLOATS = {TypeKind.HALF, TypeKind.FLOAT, TypeKind.DOUBLE}
_SEQUENCES = {TypeKind.CONSTANTARRAY, TypeKind.EXTVECTOR, TypeKind.VECTOR}
_MAX_FIELDS = 4096
_QUALIFIER = re.compile(r"\b(__\w+|const|volatile|restrict)\b ?")


def read_parameter(cursor: Cursor) -> Parameter:
    declared = cursor.type.get_canonical()
    spelling = declared.spelling
    kind: Kind = "scalar"
    if type_kind(declared) == TypeKind.POINTER or type_kind(declared) in ARRAYS:
        declared = pointee(declared)
        kind = "local" if re.search(r"\b__local\b", spelling) else "buffer"
    elif re.search(r"\bimage[123]d\w*_t$", spelling):
        kind = "image"
    elif re.search(r"\bsampler_t$", spelling):
        kind = "sampler"
    fields = _fields(declared, 0)
    layout = Layout(declared.get_size(), tuple(fields), type_kind(declared) == TypeKind.RECORD) if fields else None
    type_name = unqualified(cursor.type)
    is_read_only = re.search(r"\b__(constant|read_only)\b", spelling)
    return Parameter(cursor.spelling, kind, type_name, layout, Use(written=not is_read_only))


def private_bytes(function: Function) -> int:
    """Of its arrays and structs, as if all were alive at once."""
    kinds = (CursorKind.VAR_DECL, CursorKind.PARM_DECL, CursorKind.COMPOUND_LITERAL_EXPR, CursorKind.CALL_EXPR)
    nodes = [node for node in function.nodes if node.kind in kinds]
    types = [
        node.type
        for node in nodes
        if node.type_kind == TypeKind.RECORD or (node.type_kind in ARRAYS and node.kind != CursorKind.PARM_DECL)
    ]
    return sum(max(each.get_size(), 0) for each in types if each.get_address_space() not in (GLOBAL, LOCAL, CONSTANT))


def holds_pointer(declared: Type, in_union: bool = False) -> bool:
    declared = declared.get_canonical()
    if (kind := type_kind(declared)) == TypeKind.RECORD:
        in_union &= declared.get_declaration().kind != CursorKind.UNION_DECL
        return any(holds_pointer(member.type, in_union) for member in declared.get_fields())
    if kind in ARRAYS:
        return holds_pointer(declared.element_type, in_union)
    return kind == TypeKind.POINTER and not in_union


def unqualified(declared: Type) -> str:
    return " ".join(_QUALIFIER.sub("", declared.spelling).split())


def _fields(declared: Type, offset: int) -> list[Field] | None:
    """None if any part is not a number of a known type."""
    declared = declared.get_canonical()
    kind = type_kind(declared)
    if kind == TypeKind.ENUM:
        return _fields(declared.get_declaration().enum_type, offset)
    for letter, kinds in (("s", _SIGNED), ("u", _UNSIGNED), ("f", _FLOATS)):
        if kind in kinds:
            return [Field(offset, f"{letter}{8 * declared.get_size()}")]
    if kind in _SEQUENCES:
        return _repeated(declared.element_type, declared.element_count, offset)
    if kind != TypeKind.RECORD or declared.get_size() <= 0:
        return None
    fields = []
    for member in declared.get_fields():
        inner = None if member.is_bitfield() else _fields(member.type, offset + member.get_field_offsetof() // 8)
        if inner is None:
            return None
        fields += inner
    return fields


def _repeated(element: Type, count: int, offset: int) -> list[Field] | None:
    first, stride = _fields(element, offset), element.get_size()
    if first is None:
        return None
    if len(first) == 1 and first[0].count * int(first[0].dtype[1:]) == 8 * stride:
        return [Field(offset, first[0].dtype, first[0].count * count)]
    if len(first) * count > _MAX_FIELDS:
        return None
    return [Field(each.offset + index * stride, each.dtype, each.count) for index in range(count) for each in first]
