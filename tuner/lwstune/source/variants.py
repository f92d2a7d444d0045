"""Variants of a kernel, as text. docs/specialization.md gives the rules.

A variant is the user's source followed by one more kernel, with the same parameters, that calls the user's. Early
returns and assignments to parameters therefore need no care: each item gets a call of its own. Only a kernel whose
work-items work together is edited in place.
"""

from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from lwstune.source.builtin_functions import GROUP_IDS, GROUP_SIZES
from lwstune.source.facts import Grouping, Parameter, Rounding, Target
from lwstune.source.markers import without_markers
from lwstune.source.options import FAST_MATH
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.key import Launch, Size, digest
from lwstune.workload.recipe import HINTS, LEVERS, Recipe
from lwstune.workload.sizes import divides

PREFIX = "lwstune_"  # of every name that a variant adds
VARIANT_KERNEL = f"{PREFIX}variant"
ITEM = f"{PREFIX}item"  # which of a work-item's items is being done
ID_FUNCTIONS = frozenset({"get_global_id", "get_global_linear_id"}) | GROUP_IDS
SIZE_FUNCTIONS = frozenset({"get_global_size", "get_global_linear_id"}) | GROUP_IDS | GROUP_SIZES
# In a trimmed text, the places for hints.
AT_LOOP, AT_LONG_LOOP, AT_ENTRY, AT_POINTER = (f"/*lwstune {at}*/" for at in ("loop", "long loop", "entry", "pointer"))

_LARGEST_ID = 2**31  # leaves room for padding in a 32-bit size_t
_MOST_LONG_COPIES = 8  # a compiler's time grows faster than the unrolled text
_ALIGNED = f"""#if !defined(__has_builtin)
#define {PREFIX}aligned(pointer)
#elif __has_builtin(__builtin_assume)
#define {PREFIX}aligned(pointer) __builtin_assume(((size_t)pointer & 15) == 0)
#else
#define {PREFIX}aligned(pointer)
#endif"""


class LeftAlone(Exception):
    """Why a kernel cannot have a variant, or not this one."""


class Declaration(NamedTuple):
    """A parameter of the variant's kernel."""

    name: str
    plain: str
    restricted: str


@dataclass(frozen=True)
class Template:
    """What all variants of one kernel are made from. If it can have none, only `refusals` is filled."""

    refusals: tuple[tuple[str, str], ...]  # each lever that is illegal for every launch, and why
    kernel: str = ""
    text: str = ""
    text_with_items: str = ""  # each function that can reach an id takes ITEM first
    parameters: tuple[Parameter, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    built_ins: frozenset[str] = frozenset()
    rounding: Rounding = field(default_factory=Rounding)
    shadowing_macros: tuple[str, ...] = ()  # the user's, named like a word of the variant's kernel
    target: Target = field(default_factory=Target)  # with the compiler's answers, to do without it later
    grouping: Grouping = ""


@dataclass(frozen=True)
class Variant:
    source: str  # to be built with the original's options and the recipe's; its kernel is VARIANT_KERNEL
    disjoint: tuple[int, ...]  # the buffers and images of which no two may share memory

    @property
    def fingerprint(self) -> str:
        """The same under any file name."""
        return digest(without_markers(self.source))


def refusing(reason: str) -> Template:
    return Template(tuple((lever, reason) for lever in LEVERS))


def refusals(template: Template, launch: Launch, exact: bool = True) -> dict[str, str]:
    """The levers that are illegal or idle for this launch, each with the reason. A tolerance lifts `exact`."""
    reasons = _unchecked_rounding(template, launch) if exact else {}
    if len(launch.arguments) != len(template.parameters):
        reasons = dict.fromkeys(LEVERS, "the launch's arguments do not match its parameters")
    elif not constant_positions(template, launch):
        reasons["constants"] = "no integer argument keeps its value and stays out of floating-point arithmetic"
    if any(start + extent > _LARGEST_ID for start, extent in zip(_offsets(launch), launch.global_size, strict=True)):
        reasons |= dict.fromkeys(("padding", "items"), f"its ids pass {_LARGEST_ID}")
    if template.grouping and launch.default_size is None:
        reasons = dict.fromkeys(LEVERS, "it sees its groups, and leaves their size to the driver")
    elif template.grouping and not divides(launch.default_size, launch.global_size):
        reasons |= dict.fromkeys(("padding", "items"), "it sees its groups, and the last ones are smaller")
    return reasons | dict(template.refusals)


def hint_refusals(template: Template, launch: Launch, exact: bool = True) -> dict[str, str]:
    """The same for the HINTS."""
    reason = _unchecked_rounding(template, launch).get("restrict") if exact else None
    if not template.kernel or (template.grouping and launch.default_size is None):
        reason = refusals(template, launch)["padding"]
    if template.grouping == "together" and not reason:
        return dict.fromkeys(("aligned", "unroll"), "it is edited in place")
    return dict.fromkeys(HINTS, reason) if reason else {}


def _unchecked_rounding(template: Template, launch: Launch) -> dict[str, str]:
    """A variant is served for any value that the key does not hold, and so in branches that no check took.

    All levers but padding let a compiler see more, and so fuse other operations. With fast math, any change may, and
    by far more than a last bit. Without it, random floats are taken to reach the branches that a buffer of them steers.
    """
    fast = min(FAST_MATH.intersection(launch.options), default="")
    held = {at for at, value in launch.scalars if not (isinstance(value, tuple) and None in value)}
    free = [each for at, each in enumerate(template.parameters) if at not in held and each.use.steers_branch]
    covered = [each for each in free if not fast and each.kind == "buffer" and (each.dtype or "").startswith("f")]
    name = next((each.name for each in free if each not in covered and each.kind not in ("local", "sampler")), None)
    if name is None or not template.rounding.has_arithmetic:
        return {}
    reason = f"`{name}` may vary and take a branch that no check reaches, where a variant could round otherwise"
    reason += f"; give a `tolerance`{f', or build without {fast}' if fast else ''}"
    return {lever: reason for lever in LEVERS if fast or lever != "padding"}


def constant_positions(template: Template, launch: Launch) -> tuple[int, ...]:
    """The arguments that can become literals: integers and their vectors that are part of the key, and no float's."""
    return tuple(
        position
        for position, value in launch.scalars
        if position < min(len(template.parameters), len(launch.arguments))
        if _holds_integers(template.parameters[position], launch.arguments[position], value)
        if position in template.rounding.safe_integers
    )


def make_variant(template: Template, launch: Launch, recipe: Recipe, exact: bool = False) -> Variant:
    """Raises LeftAlone if the recipe is not legal for this kernel and launch."""
    reasons = refusals(template, launch, exact) | hint_refusals(template, launch, exact)
    if reason := next((reasons[lever] for lever in recipe.levers if lever in reasons), None):
        raise LeftAlone(reason)
    if not set(recipe.constants) <= set(constant_positions(template, launch)):
        raise LeftAlone("an argument of the recipe is not an integer that may become a literal")
    if not recipe.levers or recipe.item_axis >= len(launch.global_size):
        raise LeftAlone("the recipe does not fit the launch")
    constants = {at: _literal(value, template.parameters[at]) for at, value in launch.scalars if at in recipe.constants}
    memories = [index for index, each in enumerate(template.parameters) if each.kind in ("buffer", "image")]
    text = template.text_with_items if recipe.item_count > 1 else template.text
    for place, count in ((AT_LOOP, recipe.unroll), (AT_LONG_LOOP, min(recipe.unroll, _MOST_LONG_COPIES))):
        text = text.replace(place, f'_Pragma("unroll {count}") ') if count else text
    disjoint = tuple(memories) if recipe.restrict else ()
    if template.grouping == "together":
        return Variant(_in_place(template, text, recipe, constants), disjoint)
    lines = [
        *[_ALIGNED] * recipe.aligned,
        *_replaced_built_ins(template, launch, recipe),
        "#line 1",
        text.removesuffix("\n"),  # which a source gains when it is read from a file
        "",  # ends a line that the text left spliced
        *(f"#undef {name}" for name in template.shadowing_macros),
        *_kernel(template, launch, recipe, constants),
    ]
    return Variant("\n".join([*lines, ""]), disjoint)


def _in_place(template: Template, text: str, recipe: Recipe, constants: dict[int, str]) -> str:
    """A return that is never taken tells any compiler the values."""
    tests = [(template.parameters[at].name, literal) for at, literal in constants.items()]
    others = " || ".join(f"any({name} != {value})" if "," in value else f"{name} != {value}" for name, value in tests)
    return text.replace(AT_ENTRY, f" if ({others}) return;" * bool(others)).replace(
        AT_POINTER, " restrict " * recipe.restrict
    )


def _holds_integers(parameter: Parameter, signature: str, value: int | tuple[int | None, ...]) -> bool:
    layout, lanes = parameter.layout, value if isinstance(value, tuple) else (value,)
    if parameter.kind != "scalar" or layout is None or layout.is_struct or layout.dtype is None:
        return False
    dtype = DTYPES[layout.dtype]
    is_whole = None not in lanes and sum(field.count for field in layout.fields) == len(lanes)
    size = len(lanes) * dtype.size
    return not dtype.is_float and is_whole and layout.size == size and signature == f"scalar {size}"


def _offsets(launch: Launch) -> Size:
    return (*(launch.global_offset or ()), 0, 0, 0)[: len(launch.global_size)]


def _replaced_built_ins(template: Template, launch: Launch, recipe: Recipe) -> list[str]:
    """Functions that answer as the built-ins would in the original launch, and macros that put them in their place."""
    if not recipe.padding:
        return []
    axis, several = f"{PREFIX}axis", recipe.item_count > 1
    extents, offsets = launch.global_size, _offsets(launch)
    true_size = "".join(f"{axis} == {index} ? {extent}u : " for index, extent in enumerate(extents))
    if not several:
        true_id = f"get_global_id({axis})"
    elif recipe.item_axis == 0:
        true_id = f"get_global_id({axis}) + ({axis} == 0 ? {ITEM} * {recipe.work_items(extents)[0]}u : 0)"
    else:
        along_y = f"{offsets[1]}u + {PREFIX}index(1) * {recipe.item_count} + {ITEM}"
        true_id = f"{axis} == 1 ? {along_y} : get_global_id({axis})"
    linear_id = " + ".join(
        f"({PREFIX}get_global_id({ITEM}, {index}) - {start}u) * {prod(extents[:index])}u"
        for index, start in enumerate(offsets)
    )
    # A check launches a replayed kernel in pieces, each with another offset.
    start = _by_axis(offsets, 0) if template.grouping else f"get_global_offset({axis})"
    lines = [
        f"enum {{ {ITEM} }};  // for functions that take no item",
        f"size_t {PREFIX}index(unsigned {axis}) {{ return get_global_id({axis}) - {start}; }}",
        f"size_t {PREFIX}get_global_size(unsigned {axis}) {{ return {true_size}1; }}",
        f"size_t {PREFIX}get_global_id(unsigned {ITEM}, unsigned {axis}) {{ return {true_id}; }}",
        f"size_t {PREFIX}get_global_linear_id(unsigned {ITEM}) {{ return {linear_id}; }}",
    ]
    macros = {
        "get_global_size": f"(axis) {PREFIX}get_global_size(axis)",
        "get_global_id": f"(axis) {PREFIX}get_global_id({ITEM}, axis)",
        "get_global_linear_id": f"() {PREFIX}get_global_linear_id({ITEM})",
    }
    for name, (parameters, answer) in _group_answers(launch).items() if template.grouping else ():
        declared = ", ".join(f"unsigned {each}" for each in parameters)
        lines.append(f"size_t {PREFIX}{name}({declared}) {{ return {answer}; }}")
        macros[name] = f"({axis * (axis in parameters)}) {PREFIX}{name}({', '.join(parameters)})"
    for name in sorted(replaced_names(template, recipe)):
        lines += [f"#undef {name}", f"#define {name}{macros[name]}"]
    return lines


def _by_axis(values: Size, past_the_last: int) -> str:
    return f"({''.join(f'{PREFIX}axis == {at} ? {value}u : ' for at, value in enumerate(values))}{past_the_last}u)"


def _group_answers(launch: Launch) -> dict[str, tuple[tuple[str, ...], str]]:
    """The parameters and the result of each function that tells of the groups, as in the program's own launch."""
    axis, own = f"{PREFIX}axis", launch.default_size or ()
    index = f"((unsigned){PREFIX}get_global_id({ITEM}, {axis}) - {_by_axis(_offsets(launch), 0)})"
    groups = tuple(extent // size for extent, size in zip(launch.global_size, own, strict=True))
    linear_id = " + ".join(f"{PREFIX}get_local_id({ITEM}, {at}) * {prod(own[:at])}u" for at in range(len(own)))
    return {
        "get_local_size": ((axis,), _by_axis(own, 1)),
        "get_enqueued_local_size": ((axis,), _by_axis(own, 1)),
        "get_num_groups": ((axis,), _by_axis(groups, 1)),
        "get_local_id": ((ITEM, axis), f"{index} % {_by_axis(own, 1)}"),
        "get_group_id": ((ITEM, axis), f"{index} / {_by_axis(own, 1)}"),
        "get_local_linear_id": ((ITEM,), linear_id),
    }


def replaced_names(template: Template, recipe: Recipe) -> frozenset[str]:
    """The built-ins that the kernel calls and that would give a wrong answer in the variant's launch."""
    wrong = SIZE_FUNCTIONS | ID_FUNCTIONS if recipe.item_count > 1 else SIZE_FUNCTIONS
    return template.built_ins & wrong if recipe.padding else frozenset()


def _kernel(template: Template, launch: Launch, recipe: Recipe, constants: dict[int, str]) -> list[str]:
    declarations = ", ".join(each.restricted if recipe.restrict else each.plain for each in template.declarations)
    arguments = [constants.get(index, each.name) for index, each in enumerate(template.declarations)]
    working = recipe.work_items(launch.global_size)
    body = [f"if ({PREFIX}index({axis}) >= {count}u) return;" for axis, count in enumerate(working) if recipe.padding]
    buffers = (arguments[index] for index, each in enumerate(template.parameters) if each.kind == "buffer")
    body += [f"{PREFIX}aligned({name});" for name in buffers if recipe.aligned]
    if recipe.item_count == 1:
        body.append(f"{template.kernel}({', '.join(arguments)});")
    else:
        axis = recipe.item_axis
        for item, count in enumerate(_work_items_with_item(recipe, launch.global_size)):
            guard = f"if ({PREFIX}index({axis}) < {count}u) " if count < working[axis] else ""
            body += [f"{guard}{template.kernel}({', '.join([str(item), *arguments])});"] if count > 0 else []
    return [f"__kernel void {VARIANT_KERNEL}({declarations or 'void'}) {{", *(f"    {line}" for line in body), "}"]


def _work_items_with_item(recipe: Recipe, global_size: Size) -> list[int]:
    """For each item, the index below which a work-item has it. Along x items lie a stride apart, along y adjacent."""
    items = range(recipe.item_count)
    if recipe.item_axis == 0:
        return [global_size[0] - item * recipe.work_items(global_size)[0] for item in items]
    return [-((item - global_size[1]) // recipe.item_count) for item in items]


def _literal(value: int | tuple[int | None, ...], parameter: Parameter) -> str:
    """The value of the argument's bits in the parameter's type, whose sign may differ from the one it was given in."""
    assert parameter.dtype is not None
    if isinstance(value, tuple):
        name = DTYPES[parameter.dtype].storage
        return f"({name}{len(value)})({', '.join(f'({name}){_literal(lane or 0, parameter)}' for lane in value)})"
    low, high = DTYPES[parameter.dtype].bounds
    value = (value - low) % (high - low + 1) + low
    if low == 0:
        return f"{value}u"
    return f"({value + 1} - 1)" if value == low else str(value)  # the lowest has no literal of its own type
