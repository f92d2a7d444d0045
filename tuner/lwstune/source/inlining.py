"""Inlining headers so that the result compiles as the files would, whichever branches a device's compiler takes."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from lwstune.errors import InputError
from lwstune.source.directives import BRANCHING, OPENING, Definition, Directive, read_definition
from lwstune.source.headers import MAX_SOURCE_BYTES, Headers, SourceFile, SourceTooLarge
from lwstune.source.loading import load_failure
from lwstune.source.macro_history import Branches, MacroHistory, Setting, encloses, simple_test
from lwstune.source.markers import line_marker

_FILE_NAME = re.compile(r'"([^"]+)"|<([^>]+)>')
_HAS_INCLUDE = re.compile(r'\b__has_include[ \t]*\([ \t]*("[^"\n]+"|<[^>\n]+>)[ \t]*\)')
_MAX_SELF_INCLUDES = 4
_MAX_DEPTH = 100
_MAX_INCLUSIONS = 5000


class _Conditional(NamedTuple):
    on: bool | None  # whether the branch at hand is compiled; None if that is for the compiler to say
    taken: bool | None  # likewise, whether it or an earlier one is
    number: int
    pieces_before: int
    repeats: bool = False  # it is a guard, which skips its file only if that was compiled before


class _Reading(NamedTuple):
    """A file that is being inlined."""

    file: SourceFile
    name: str


class Inliner:
    def __init__(self, main: SourceFile, name: str, headers: Headers, options: Iterable[str]) -> None:
        self.files = {main}
        self._headers, self._macros = headers, MacroHistory(options)
        self._pieces: list[str] = []
        self._length = self._last_header = 0
        self._conditionals: list[_Conditional] = []
        self._numbers = count(1)
        self._setters: dict[str, set[SourceFile]] = {}
        self._inclusions = 0
        self._open: list[SourceFile] = []
        self._only_once: dict[SourceFile, list[tuple[Branches, int]]] = {}  # where each such file's pragma was met
        self._spare_markers: dict[int, str] = {}  # by piece; needed only once a slot is filled, which adds lines
        self._filled = False
        self._inline(_Reading(main, name))
        for slot, marker in self._spare_markers.items() if self._filled else ():
            self._pieces[slot] = marker
        self.text = "".join(self._pieces)

    @property
    def _here(self) -> Branches:
        return frozenset(each.number for each in self._conditionals if each.on is None)

    @property
    def _here_or_before(self) -> Branches:
        """Where a header that is met now is sure to have been compiled, now or earlier."""
        return frozenset(each.number for each in self._conditionals if each.on is None and not each.repeats)

    def _open_branch(self, on: bool | None, taken: bool | None, pieces_before: int | None = None) -> None:
        if on and self._here != self._here_or_before:  # it may have been off when the file was compiled before
            on = None
        start = len(self._pieces) if pieces_before is None else pieces_before
        self._conditionals.append(_Conditional(on, taken, next(self._numbers), start))

    def _open_guard(self, repeats: bool) -> None:
        on = None if repeats else True
        self._conditionals.append(_Conditional(on, on, next(self._numbers), len(self._pieces), repeats))

    @property
    def _off(self) -> bool:
        return any(each.on is False for each in self._conditionals)

    def _emit(self, text: str) -> int:
        self._length += len(text)
        if self._length > MAX_SOURCE_BYTES:
            raise SourceTooLarge
        self._pieces.append(text)
        return len(self._pieces) - 1

    def _inline(self, reading: _Reading) -> None:
        file, text = reading.file, reading.file.text + "\n" * (not reading.file.text.endswith("\n"))
        self._inclusions += 1
        if self._inclusions > _MAX_INCLUSIONS:
            raise InputError(f"{reading.name}: headers are included over {_MAX_INCLUSIONS} times; add include guards")
        self._open.append(file)
        self._emit(line_marker(1, reading.name))
        position, line = 0, 1
        for directive in file.directives:
            self._emit(text[position : directive.start])
            own_text = text[directive.start : directive.end + 1]
            first_line = line + text.count("\n", position, directive.start)
            position, line = directive.end + 1, first_line + own_text.count("\n")
            marker = line_marker(line, reading.name)
            if directive.keyword == "include" and not self._off:
                self._include(directive, reading, line_marker(first_line, reading.name) + own_text, first_line)
                self._emit(marker)
            elif directive.keyword == "pragma" and directive.operand == "once" and file.path and not self._off:
                self._only_once.setdefault(file, []).append((self._here_or_before, self._emit("")))
                self._emit(marker)
            else:
                self._emit(self._with_headers_found(own_text, file))
                self._follow(directive, file, marker)
        self._emit(text[position:])
        self._open.pop()

    def _with_headers_found(self, directive_text: str, includer: SourceFile) -> str:
        """The compiler is given no -I folders, so its own `__has_include` would miss what they hold."""

        def answer(test: re.Match[str]) -> str:
            found = self._headers.find(test[1][1:-1], includer, quoted=test[1][0] == '"')
            self.files.update([found] if found else [])
            return "1" if found else test[0]

        return _HAS_INCLUDE.sub(answer, directive_text)

    def _follow(self, directive: Directive, file: SourceFile, marker: str) -> None:
        keyword = directive.keyword
        if keyword in OPENING:
            on = self._macros.holds(directive, self._here)
            guard = include_guard(file) if directive is file.directives[0] else None
            if guard and on is None and self._setters.get(guard, {file}) == {file}:
                self._open_guard(repeats=guard in self._setters)
            else:
                self._open_branch(on, on)
        elif keyword in (*BRANCHING, "endif") and self._conditionals:
            conditional = self._conditionals.pop()
            # A compiler that skipped the branch saw none of its markers.
            self._spare_markers[self._emit(marker if self._last_header >= conditional.pieces_before else "")] = marker
            if keyword != "endif":
                holds = self._macros.holds(directive, self._here)
                on = False if conditional.taken or holds is False else holds if conditional.taken is False else None
                taken = True if conditional.taken or holds else conditional.taken if holds is False else None
                self._open_branch(on, taken, conditional.pieces_before)
        elif keyword in ("define", "undef") and not self._off:
            definition = read_definition(directive.operand)
            self._setters.setdefault(definition.name, set()).add(file)
            slot = self._emit("")
            is_guard = include_guard(file) == definition.name and self._setters[definition.name] == {file}
            here = self._here_or_before if is_guard and directive is file.directives[1] else self._here
            self._macros.add(Setting(definition.name, definition if keyword == "define" else None, here, slot))
            self._spare_markers[self._emit("")] = marker

    def _include(self, directive: Directive, reading: _Reading, own_text: str, line: int) -> None:
        self._last_header = len(self._pieces)
        if written := _FILE_NAME.match(directive.operand):
            self._header(written[0], reading, own_text)
            return
        try:
            readings = list(self._macros.readings(directive.operand, self._here))
            names = [_expand(tuple(definitions), directive.operand) for definitions, _ in readings]
        except InputError as error:
            raise InputError(f"{reading.name}:{line}: {error}") from None
        if len(set(names)) == 1:
            self._open_branch(True, True)
            self._header(names[0], reading, own_text)
            self._conditionals.pop()
            return
        # Each setting leaves a number behind, by which the compiler picks the header that its own branches mean.
        conditions = [" && ".join(map(self._trace, telling)) for _, telling in readings]
        self._emit("#if 0\n")
        for name, condition in zip(names, conditions, strict=True):
            self._emit(f"#elif {condition}\n")
            self._open_branch(None, None)
            self._header(name, reading, own_text)
            self._conditionals.pop()
        self._emit(f"#else\n{own_text}#endif\n")

    def _trace(self, setting: Setting) -> str:
        """A condition that holds while this setting is the macro's last."""
        tracer, settings = f"LWSTUNE_SETTING_OF_{setting.name}", self._macros.settings(setting.name)
        for number, each in enumerate(settings, 1):
            if each.slot is not None:
                self._fill(each.slot, f"#undef {tracer}\n#define {tracer} {number}\n")
        return f"{tracer} == {0 if setting.slot is None else settings.index(setting) + 1}"

    def _fill(self, slot: int, directives: str) -> None:
        self._pieces[slot] = directives
        self._filled = True

    def _header(self, written: str | None, includer: _Reading, own_text: str) -> None:
        name = written[1:-1] if written else ""
        file = self._headers.find(name, includer.file, quoted=written[0] == '"') if written else None
        if file is None:  # it may be the driver's own, or sit in a branch that is not compiled
            self._emit(own_text)
            return
        self.files.add(file)
        pragmas = self._only_once.get(file, [])
        guarded = include_guard(file) and self._macros.holds(file.directives[0], self._here) is False
        if guarded or any(encloses(branches, self._here) for branches, _ in pragmas):
            return
        if self._open.count(file) >= _MAX_SELF_INCLUDES or len(self._open) >= _MAX_DEPTH:
            self._emit(own_text.partition("\n")[0] + "\n#error lwstune: includes are nested too deeply\n")
        elif pragmas:
            self._inline_unless_met(_Reading(file, name))
        else:
            self._inline(_Reading(file, name))

    def _inline_unless_met(self, reading: _Reading) -> None:
        """For a file whose `#pragma once` lay in a branch that may not have been compiled."""
        met = f"LWSTUNE_ONCE_{list(self._only_once).index(reading.file)}"
        self._emit(f"#ifndef {met}\n")
        self._open_guard(repeats=True)
        self._inline(reading)
        self._conditionals.pop()
        self._emit("#endif\n")
        for _, slot in self._only_once[reading.file]:
            self._fill(slot, f"#define {met}\n")


@lru_cache(maxsize=64)
def include_guard(file: SourceFile) -> str | None:
    """The macro of an include guard around the whole file."""
    if len(file.directives) < 3 or file.directives[0].keyword not in OPENING:
        return None
    first, second, last = file.directives[0], file.directives[1], file.directives[-1]
    if second.keyword != "define" or simple_test(first) != (name := read_definition(second.operand).name, True):
        return None
    depth = 0
    for directive in file.directives[:-1]:
        depth += (directive.keyword in OPENING) - (directive.keyword == "endif")
        if depth == 0 or (depth == 1 and directive.keyword in BRANCHING):
            return None
    return None if (file.uncommented[: first.start] + file.uncommented[last.end :]).strip() else name


@lru_cache(maxsize=1024)
def _expand(definitions: tuple[Definition, ...], expression: str) -> str | None:
    """The file name, with its quotes, that a macro stands for."""
    if failure := load_failure():
        raise InputError(f"`#include {expression}` cannot be followed, as {failure}; name the file in quotes")
    from lwstune.source.syntax import included_name

    name = included_name("\n".join([*(each.directive for each in definitions), f"#include {expression}\n"]))
    return f'"{name}"' if name else None
