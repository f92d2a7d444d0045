"""Deciding which levers are legal for a kernel, and preparing its text for them.

Nothing is taken on trust from the editing: a variant of each form is parsed again, and must hold the kernel's own
functions, unchanged but for the answers about the launch.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from clang.cindex import Cursor, CursorKind

from lwstune.source import builtin_functions, libclang, trimming
from lwstune.source.conditionals import scan
from lwstune.source.directives import LITERAL, NAME, option_definitions, read_definition, tested_names, without_comments
from lwstune.source.facts import Analysis, Macro, Parameter, Target, Use
from lwstune.source.grouping import reach
from lwstune.source.item_passing import pass_item
from lwstune.source.markers import OF_THE_LINE
from lwstune.source.syntax import Function, Node, Program, place
from lwstune.source.variants import (
    AT_POINTER,
    ID_FUNCTIONS,
    ITEM,
    PREFIX,
    SIZE_FUNCTIONS,
    VARIANT_KERNEL,
    Declaration,
    LeftAlone,
    Template,
    make_variant,
    refusing,
    replaced_names,
)
from lwstune.source.verdict import find_kernels, parse, read
from lwstune.workload.key import Launch
from lwstune.workload.recipe import Recipe

# A variant's first lines come after the options' macros, and its last after the text's.
_WORDS_BEFORE = {"enum", "size_t", "unsigned", "return", "get_global_offset", *ID_FUNCTIONS, *SIZE_FUNCTIONS}
_WORDS_AFTER = {"__kernel", "void", "restrict", "if", "return"}
_OF_THE_BUILD = re.compile(r"__((BASE_)?FILE(_NAME)?|INCLUDE_LEVEL|DATE|TIME|TIMESTAMP)__|__builtin_(FILE|COLUMN)")
_OF_THE_FUNCTION = re.compile("__func__|_FUNCTION")
_ADDED = re.compile(
    rf"(?P<string>{LITERAL.pattern})|(?:__private )?(?:unsigned int )?{ITEM}\b(?:, )?"
    rf"|{PREFIX}(?=get_)|(?<=\()void(?=\))"
)


def prepare_trimmed(
    source: str, options: tuple[str, ...], kernel: str, analysis: Analysis, target: Target, known: Mapping[str, Macro]
) -> Template:
    """Also for a kernel that has a `grouping`. If trimming would change what the kernel does, the text stays whole."""
    text, program = read(source, options, target, known)
    (function,) = find_kernels(program, kernel)
    if b"/*lwstune" in text:
        return refusing("it has a comment that starts with lwstune")
    edits = [*trimming.unused_functions(program, text, function), *trimming.innermost_loops(program, text, function)]
    trimmed = parse(trimmed_text := trimming.edited(text, edits), program.dialect)
    kept = find_kernels(trimmed, kernel)
    if len(trimmed.errors) <= len(program.errors) and kept and _code(trimmed, kept[0]) == _code(program, function):
        text, program, function = trimmed_text, trimmed, kept[0]
    if analysis.grouping != "together":
        return prepare(text.decode(), options, kernel, analysis, target, known)
    try:
        return _prepare_in_place(text, options, function, analysis, target)
    except LeftAlone as refusal:
        return refusing(str(refusal))


def _prepare_in_place(
    text: bytes, options: tuple[str, ...], kernel: Function, analysis: Analysis, target: Target
) -> Template:
    if reason := _name_clash(text, options) or _why_text_cannot_move(text, options):
        raise LeftAlone(reason)
    if _OF_THE_FUNCTION.search(" ".join([text.decode(), *options])):
        raise LeftAlone("it may use its own name, which would change")
    parameters = analysis.parameters or ()
    marked = trimming.edited(text, list(trimming.head(text, kernel, parameters))).decode()
    refusals = dict.fromkeys(("padding", "items"), "its work-items work together")
    if reason := _why_not_restrict(kernel, analysis) or "it writes all its buffers" * (AT_POINTER not in marked):
        refusals["restrict"] = reason
    known = {"parameters": parameters, "rounding": analysis.rounding, "target": target}
    return Template(tuple(refusals.items()), kernel.name, marked, grouping="together", **known)  # type: ignore[arg-type]


def _code(program: Program, kernel: Function) -> list[str]:
    return [libclang.definition_text(each.cursor) for each in reach(program, kernel).functions]


def prepare(
    source: str, options: tuple[str, ...], kernel: str, analysis: Analysis, target: Target, known: Mapping[str, Macro]
) -> Template:
    """`analysis` must have found the kernel group-blind or replayable, given `target` and `known`."""
    text, program = read(source, options, target, known)
    (function,) = find_kernels(program, kernel)
    if reason := _name_clash(text, options) or _why_text_cannot_move(text, options):
        return refusing(reason)
    parameters = analysis.parameters or ()
    declarations = tuple(map(_declaration, function.cursor.get_arguments(), parameters))
    words = {function.name, *_WORDS_AFTER, *(word for each in declarations for word in NAME.findall(each.plain))}
    macros = scan(text).definitions.keys() | option_definitions(options).keys()
    template = Template(
        refusals=(),
        kernel=function.name,
        text=text.decode(),
        parameters=parameters,
        declarations=declarations,
        built_ins=analysis.built_ins,
        rounding=analysis.rounding,
        shadowing_macros=tuple(sorted(words & macros)),
        target=replace(target, macros=tuple(known[name] for name in sorted(known))),
        grouping=analysis.grouping,
    )
    try:
        _check(template, Recipe(padding=True), program, function)
    except LeftAlone as refusal:
        return refusing(str(refusal))
    refusals = {"restrict": _why_not_restrict(function, analysis), "items": "the kernel reads no id"}
    if analysis.built_ins & ID_FUNCTIONS:
        try:
            template = replace(template, text_with_items=pass_item(program, text, function).decode())
            _check(template, Recipe(padding=True, items=(2, 1)), program, function)
            del refusals["items"]
        except LeftAlone as refusal:
            refusals["items"] = str(refusal)
    if not analysis.rounding.safe_global_size:
        refusals |= dict.fromkeys(("padding", "items"), "its global size goes into floating-point arithmetic")
    if analysis.grouping and "get_global_offset" in analysis.built_ins:
        refusals |= dict.fromkeys(("padding", "items"), "it reads its global offset, so no check can reorder it")
    return replace(template, refusals=tuple((lever, reason) for lever, reason in refusals.items() if reason))


def _why_text_cannot_move(text: bytes, options: tuple[str, ...]) -> str:
    """A variant has the same lines, but is another file, built at another time, and `pass_item` shifts its columns."""
    found = _OF_THE_BUILD.search(" ".join([without_comments(text.decode()), *options]))
    found = found or OF_THE_LINE.search(" ".join(options))
    return f"it uses {found[0]}, which would change" if found else ""


def _name_clash(text: bytes, options: tuple[str, ...]) -> str:
    if PREFIX in " ".join([text.decode(), *options]):
        return f"it uses a name that starts with {PREFIX}"
    touched = set()
    for directive in scan(text).directives:
        if directive.keyword in ("define", "undef"):
            touched.add(read_definition(directive.operand).name)
        elif directive.keyword.startswith(("if", "elif")):
            touched.update(name for name, _ in tested_names(directive))
    clashes = (touched & (ID_FUNCTIONS | SIZE_FUNCTIONS)) | (option_definitions(options).keys() & _WORDS_BEFORE)
    return f"it sets or tests a macro called {min(clashes)}" if clashes else ""


def _why_not_restrict(kernel: Function, analysis: Analysis) -> str:
    parameters = analysis.parameters or ()
    buffers = [parameter for parameter in parameters if parameter.kind == "buffer"]
    if atomic := min(filter(builtin_functions.COMMUTING_ATOMIC.fullmatch, analysis.built_ins), default=None):
        return f"it calls {atomic}"
    if any(re.search(r"\bvolatile\b", each.type.get_canonical().spelling) for each in kernel.cursor.get_arguments()):
        return "a parameter is volatile"
    if len(buffers) < 2 or not any(buffer.use.written for buffer in buffers):
        return "it has no buffer that a write to another could change"
    if all(parameter.use == Use() for parameter in parameters):
        return "its pointers could not be followed"
    return ""


def _declaration(cursor: Cursor, parameter: Parameter) -> Declaration:
    """Under a new name, since the user's may hide the kernel's."""
    name = f"{PREFIX}arg_{cursor.spelling}"
    written = re.sub(r"\b__private\b ?", "", libclang.declaration_text(cursor))
    own_name = list(re.finditer(rf"\b{re.escape(cursor.spelling)}\b", written))[-1]
    before = written[: own_name.start()]
    after = written[own_name.end() :].partition(" ")[0]  # array bounds, but no attributes
    plain = f"{before}{name}{after}"
    if parameter.kind != "buffer" or re.search(r"\b(__)?restrict\b", written):
        return Declaration(name, plain, plain)
    restricted = f"{before}{name}[restrict {after[1:]}" if after.startswith("[") else f"{before}restrict {name}{after}"
    return Declaration(name, plain, restricted)


def _check(template: Template, recipe: Recipe, original: Program, kernel: Function) -> None:
    """Raises LeftAlone unless this form of variant runs the kernel's own code, with the true ids and sizes."""
    any_launch = Launch(None, kernel.name, "", (), (2,), ("",) * len(template.parameters), default_size=(1,))
    program = parse(make_variant(template, any_launch, recipe).source.encode(), original.dialect)
    if new_errors := Counter(e.message for e in program.errors) - Counter(e.message for e in original.errors):
        raise LeftAlone(f"once rewritten, it does not parse: {next(iter(new_errors))}")
    wrappers = find_kernels(program, VARIANT_KERNEL)
    if len(wrappers) != 1 or _types(wrappers[0]) != _types(kernel):
        raise LeftAlone("its parameters cannot be declared a second time")
    functions = [each for each in reach(program, wrappers[0]).functions if not each.name.startswith(PREFIX)]
    if list(map(_as_written, functions)) != list(map(_as_written, reach(original, kernel).functions)):
        raise LeftAlone("its macros would give other code once it is rewritten")
    for function in functions:
        for node in function.nodes:
            if node.kind == CursorKind.CALL_EXPR and not _is_served(program, node, template, recipe):
                raise LeftAlone(f"the call of {node.cursor.spelling} at {place(node.cursor.location)} is out of reach")


def _types(function: Function) -> list[str]:
    return [parameter.type.get_canonical().spelling for parameter in function.cursor.get_arguments()]


def _as_written(function: Function) -> str:
    """Strings stay as they are, since a macro can make one of a call."""
    return _ADDED.sub(lambda match: match["string"] or "", libclang.definition_text(function.cursor))


def _is_served(program: Program, call: Node, template: Template, recipe: Recipe) -> bool:
    """Whether a call avoids the built-ins that would lie, and passes its function's item just where one is taken."""
    callee = program.definition(call.cursor.referenced)
    if callee is None and call.cursor.spelling in replaced_names(template, recipe):
        return False
    takes_item = callee is not None and [each.spelling for each in callee.cursor.get_arguments()][:1] == [ITEM]
    given = [argument.cursor.referenced for argument in call.children[1:] if argument.cursor.spelling == ITEM]
    if recipe.item_count > 1 and any(item.kind != CursorKind.PARM_DECL for item in given):
        return False
    return len(given) == takes_item and (not takes_item or call.children[1].cursor.spelling == ITEM)
