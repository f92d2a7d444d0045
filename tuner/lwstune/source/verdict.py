"""Putting one kernel's analysis together from a parse, given what is known of the device's macros."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from lwstune.source import builtin_functions
from lwstune.source.conditionals import Conditionals, Doubt, Questions, scan
from lwstune.source.directives import option_definitions
from lwstune.source.facts import Analysis, Macro, Parameter, Races, Rounding, Target
from lwstune.source.flow import Flows, follow
from lwstune.source.grouping import Reach, reach
from lwstune.source.layouts import private_bytes, read_parameter
from lwstune.source.options import FAST_MATH
from lwstune.source.races import access_marks, find_races
from lwstune.source.syntax import Dialect, Function, Program, place, predefined_macros

_STANDARDS = ("CL1.0", "CL1.1", "CL1.2", "CL2.0", "CL3.0")
# Options that cannot change what the text means, beyond the macros that they set. Drivers differ on ' and \ in a -D.
_PLAIN_OPTION = re.compile(r"""-D\w[^\n'\\]*|-U\w+|-cl-[\w=.-]+|-[wg]|-W[\w=-]+|-O\w?|-nv-[\w=-]+|-fno-bin-\w+""")
_FAST_MATH_PRAGMA = re.compile(rb"\bfloat_control\b|\bfp\s+(?:\w+\s*\(\w+\)\s*)*(?:reassociate|reciprocal)\b")


def judge(
    source: str, options: tuple[str, ...], kernel: str, target: Target, known: Mapping[str, Macro]
) -> tuple[Analysis, Questions]:
    """The analysis, and the questions whose answers could improve it."""
    standard = _standard(options)
    odd = next((option for option in options if not _PLAIN_OPTION.fullmatch(option)), None)
    if odd or standard not in (None, *_STANDARDS):
        return Analysis(False, False, f"the option {odd or f'-cl-std={standard}'} is not understood"), {}
    text, program = read(source, options, target, known)
    conditionals = _conditionals(program, text, options, tuple(known.values()))
    analysis, doubt = _judge(program, conditionals, kernel, options)
    everything = tuple(known[name] for name in sorted(known))
    analysis = replace(analysis, premises=everything)
    if analysis.judged and not doubt:
        if known:
            needed = _needed(program, text, options, kernel, known)
            other = read(source, options, target, needed)[1]
            premises = tuple(needed[name] for name in sorted(needed))
            same = other is program or _judge(
                other, _conditionals(other, text, options, premises), kernel, options
            ) == (
                replace(analysis, premises=()),
                None,
            )
            analysis = replace(analysis, premises=premises if same else everything)
        return analysis, {}
    return analysis, conditionals.questions() | (doubt.questions if doubt else {})


def _needed(
    program: Program, text: bytes, options: tuple[str, ...], kernel: str, known: Mapping[str, Macro]
) -> dict[str, Macro]:
    """The answers without which the kernel's text would be in doubt."""
    found = reach(program, find_kernels(program, kernel)[0])
    needed: dict[str, Macro] = {}
    while doubt := _doubt(program, _conditionals(program, text, options, tuple(needed.values())), found):
        more = {
            name: known[name] if by_value else replace(known[name], value=None)
            for name, by_value in doubt.causes.items()
            if name in known and (by_value or name not in needed)
        }
        if more.items() <= needed.items():
            return dict(known)
        needed |= more
    return needed


def _doubt(program: Program, conditionals: Conditionals, found: Reach) -> Doubt | None:
    unrelated = [function.body_span for function in program.functions.values() if function.name not in found.names]
    return conditionals.doubt(unrelated, found.names)


def read(source: str, options: tuple[str, ...], target: Target, known: Mapping[str, Macro]) -> tuple[bytes, Program]:
    """The text that offsets refer to, and its parse."""
    text = source.replace("\ufeff", "   ").encode(errors="replace")
    if re.search(rb"\r|\0", text):
        text = re.sub(rb"\r\n?", b"\n", text).replace(b"\0", b" ")

    def parse_as(standard: str) -> Program:
        directives = _directives(options, standard, target.address_bits, known)
        single = "-cl-single-precision-constant" in options or not target.has_double
        return parse(text, Dialect(standard, target.address_bits, directives, single))

    standard = _standard(options)
    program = parse_as(standard or "CL1.2")
    if program.errors and standard is None:  # drivers then accept anything from 1.2 to their newest
        program = min(program, parse_as("CL2.0"), key=lambda program: len(program.errors))
    return text, program


def find_kernels(program: Program, name: str) -> list[Function]:
    if name not in program.declarations:
        name = name.removeprefix("_cl_")  # PoCL renames a kernel that shares a built-in's name
    return [function for function in program.functions.values() if function.name == name]


def _standard(options: tuple[str, ...]) -> str | None:
    return next((each.partition("=")[2].upper() for each in options[::-1] if each.startswith("-cl-std=")), None)


@lru_cache(maxsize=4)
def parse(text: bytes, dialect: Dialect) -> Program:
    return Program(text, dialect)


@lru_cache(maxsize=32)
def _conditionals(program: Program, text: bytes, options: tuple[str, ...], known: tuple[Macro, ...]) -> Conditionals:
    macros = {macro.name: macro for macro in known}
    return Conditionals(scan(text), option_definitions(options), macros, program.skipped)


def _directives(options: tuple[str, ...], standard: str, address_bits: int, known: Mapping[str, Macro]) -> str:
    """What gives libclang the device's macros and the options'. Agreeing answers add nothing, so cost no new parse."""
    ours = predefined_macros(standard, address_bits)
    lines = []
    for name, macro in sorted(known.items()):
        if not macro.defined:
            lines += [f"#undef {name}"] * (name in ours)
        elif name in ours:
            if macro.value is not None and str(macro.value) != ours[name]:
                lines += [f"#undef {name}", f"#define {name} {macro.value}"]
        else:
            # A macro that stands for itself is 0 in a condition, and leaves alone a function that the driver renames.
            lines.append(f"#define {name} {macro.value or name}")
    for name, definition in option_definitions(options).items():
        lines += [f"#undef {name}", definition.directive]
    return "\n".join([*lines, ""])


def _judge(
    program: Program, conditionals: Conditionals, name: str, options: tuple[str, ...]
) -> tuple[Analysis, Doubt | None]:
    kernels = find_kernels(program, name)
    errors = [error.message for error in program.errors if not error.function or error.function in kernels]
    if len(kernels) != 1:
        return Analysis(False, False, f"does not parse: {errors[0]}" if errors else f"has no kernel {name}"), None
    found = reach(program, kernels[0])
    # A function with an error is not called in the tree, or may lose a call to another of its name.
    errors += [error.message for error in program.errors if error.function and error.function.name in found.names]
    doubt = _doubt(program, conditionals, found)
    doubts = [f"does not parse: {error}" for error in errors]
    doubts += [f"{doubt.what} at {program.place(doubt.offset)}"] if doubt else []
    parameters = _parameters(program, conditionals, kernels[0], sure=not doubts)
    certain = [finding.reason for finding in found.findings if finding.certain]
    reasons = certain + doubts + [finding.reason for finding in found.findings]
    judged = bool(certain) or not reasons
    flows, races, fast = Flows([]), Races(), _fast_math(program.text, options)
    if parameters is not None:
        if not doubts and all(finding.certain for finding in found.findings):
            flows = follow(program, found.functions, parameters)
            parameters = tuple(replace(each, use=use) for each, use in zip(parameters, flows.uses, strict=True))
        races = Races(access=access_marks(parameters))
        if not reasons:
            rounds = _why_size_may_round(found, fast)
            races = replace(races, reason=rounds) if rounds else find_races(program, kernels[0], parameters)
    deciding = flows.deciding
    if deciding is not None and not reasons and races.reason:  # any value can hide a race, by being what others write
        deciding = tuple(at for at, each in enumerate(parameters or ()) if at in deciding or each.has_integers)
    rounding = flows.rounding if found.arithmetic else Rounding(False, tuple(range(len(parameters or ()))), True)
    return Analysis(
        group_blind=not reasons,
        judged=judged,
        reason="".join(reasons[:1]),
        parameters=parameters,
        built_ins=frozenset(found.built_ins),
        races=races,
        deciding=deciding,
        divides_fast=bool(fast) and any(node.operator in ("/", "/=") for node in found.arithmetic),
        private_bytes=sum(map(private_bytes, found.functions)),
        rounding=rounding,
        grouping="" if deciding is None else found.grouping,
    ), doubt


def _fast_math(text: bytes, options: tuple[str, ...]) -> str:
    """What asks for it, if anything does."""
    return min(FAST_MATH.intersection(options), default="a pragma for fast math" * bool(_FAST_MATH_PRAGMA.search(text)))


def _why_size_may_round(found: Reach, fast: str) -> str:
    """The size decides which work-items a CPU driver runs as one vector, and which alone."""
    for cursor in (node.cursor for node in found.arithmetic):
        if cause := fast or (builtin_functions.APPROXIMATE.fullmatch(cursor.spelling) and cursor.spelling):
            return f"{cause} may round otherwise at another size at {place(cursor.location)}"
    return ""


def _parameters(
    program: Program, conditionals: Conditionals, kernel: Function, sure: bool
) -> tuple[Parameter, ...] | None:
    if not sure:
        broken = any(
            error.function is None or (error.function is kernel and error.offset <= kernel.body_span[0])
            for error in program.errors
        )
        if broken or conditionals.declaration_doubt(program.signature_spans(kernel)):
            return None
    return tuple(map(read_parameter, kernel.cursor.get_arguments()))
