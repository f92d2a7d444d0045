"""Making one text of the units that a program was linked from, each with the headers that it was seen to read."""

import re
from collections.abc import Collection, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from lwstune.errors import InputError
from lwstune.source.directives import (
    NAME,
    OPENING,
    Definition,
    find_directives,
    option_definitions,
    read_definition,
    without_comments,
)
from lwstune.source.headers import Headers, SourceFile, source_file
from lwstune.source.inlining import Inliner, include_guard
from lwstune.source.markers import UNNAMED

File = tuple[str, str]  # a path and its text

_CANNOT_REPEAT = re.compile(r"[{=]|\btypedef\b")  # unlike a prototype
_CONTRACT = re.compile(r"\bFP_CONTRACT\b")


class Unit(NamedTuple):
    texts: dict[str, str]  # by path, in the order in which they were met; the main text's path is empty
    includes: dict[tuple[str, str, bool], str | None]  # a path, by the includer's, the name and whether it is quoted


class _SeenHeaders(Headers):
    """Answers as the C library did, so that the code covers every file that is compiled."""

    def __init__(self, unit: Unit, declared: Collection[File]) -> None:
        self._includes = unit.includes
        self.files = {
            path: _parse(path, _only_directives(text) if (path, text) in declared else text)
            for path, text in unit.texts.items()
        }
        self._paths = {file: path for path, file in self.files.items()}

    def find(self, name: str, includer: SourceFile, quoted: bool = True) -> SourceFile | None:
        if (key := (self._paths[includer], name, quoted)) not in self._includes:
            raise InputError(f"it names the header {name} in a way that is not followed; see docs/programs.md")
        path = self._includes[key]
        return None if path is None else self.files[path]


def join_units(units: Sequence[Unit], options: Sequence[str]) -> str:
    """Each unit starts with the macros of the options alone. A header's declarations stand only in the first."""
    given = option_definitions(options)
    declared: set[File] = set()
    texts = []
    for index, unit in enumerate(units):
        headers = _SeenHeaders(unit, declared)
        texts.append(Inliner(headers.files[""], UNNAMED, headers, options).text)
        for file in unit.texts.items():
            users = [later for later in units[index:] if file in later.texts.items()]
            if len(users) > 1 and file[0] and file not in declared and _declares_once(_parse(*file)):
                _refuse_different_readings(file, users, list(given.values()))
                declared.add(file)
    if any(
        each.keyword in ("include_next", "import") for text in texts for each in find_directives(without_comments(text))
    ):
        raise InputError("it uses #include_next or #import, which are not followed")
    if any(_CONTRACT.search(without_comments(text)) for text in texts[:-1]):
        raise InputError("a linked unit sets FP_CONTRACT, which would reach the others if they were joined")
    if sum("__COUNTER__" in without_comments(text) for text in texts) > 1:
        raise InputError("several linked units use __COUNTER__, which would count on if they were joined")
    return "".join(_isolated(text, "".join(texts[index + 1 :]), given) for index, text in enumerate(texts))


def _parse(path: str, text: str) -> SourceFile:
    return source_file(text.encode(), Path(path) if path else None)


def _only_directives(text: str) -> str:
    """They stay on their lines."""
    pieces, position = [], 0
    for directive in find_directives(without_comments(text)):
        before = text.count("\n", position, directive.start)
        within = text.count("\n", directive.start, directive.end)
        pieces.append("\n" * before + f"#{directive.keyword} {directive.operand}" + "\n" * within)
        position = directive.end
    return "".join(pieces)


def _declares_once(header: SourceFile) -> bool:
    has_pragma = any((each.keyword, each.operand) == ("pragma", "once") for each in header.directives)
    return bool((has_pragma or include_guard(header)) and _CANNOT_REPEAT.search(header.uncommented))


def _settings(text: str) -> list[Definition]:
    directives = find_directives(without_comments(text))
    return [read_definition(each.operand) for each in directives if each.keyword in ("define", "undef")]


def _includes_conditionally(file: SourceFile) -> bool:
    depths = accumulate((each.keyword in OPENING) - (each.keyword == "endif") for each in file.directives)
    outermost = 1 if file.path and include_guard(file) else 0
    return any(
        each.keyword == "include" and depth > outermost for each, depth in zip(file.directives, depths, strict=True)
    )


def _refuse_different_readings(header: File, units: Sequence[Unit], given: Sequence[Definition]) -> None:
    """A header means the same in units that read the same headers, in the same order, to set the macros it uses."""
    settings = {file: _settings(file[1]) for unit in units for file in unit.texts.items()}
    words: set[str] = set()
    setters = {header}
    wanted = set(NAME.findall(without_comments(header[1])))
    while wanted != words:
        words = wanted
        setters |= {file for file, found in settings.items() if any(each.name in words for each in found)}
        wanted = words.union(
            *(each.words for each in given if each.name in words),
            *(NAME.findall(each.operand) for file in setters for each in _parse(*file).directives),
        )
    orders = {tuple(file for file in unit.texts.items() if file in setters) for unit in units}
    is_conditional = len(setters) > 1 and any(_includes_conditionally(_parse(*file)) for file in settings)
    if len(orders) > 1 or is_conditional or any(not path for path, _ in setters):
        raise InputError(f"its linked units may read {Path(header[0]).name} differently, so they cannot be joined")


def _isolated(text: str, rest: str, given: dict[str, Definition]) -> str:
    """The text, such that `rest` sees none of its macros."""
    if not rest:
        return text
    names = dict.fromkeys(each.name for each in _settings(text))
    used = set(NAME.findall(rest))
    checks = [
        f"#ifdef {name}\n#error lwstune: a linked unit sets the compiler's own macro {name}\n#endif\n"
        for name in names
        if name in used and name not in given
    ]
    restored = [f"{given[name].directive}\n" for name in names if name in given]
    return "".join([*checks, text, *(f"#undef {name}\n" for name in names), *restored])
