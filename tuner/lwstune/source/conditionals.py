"""Whether the device's compiler could read a text otherwise than libclang did.

Any name that neither the options nor the text has set may be one of the driver's macros. A conditional that tests one
is open: either branch may be compiled, and the macros that it sets are in doubt as well.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise

from lwstune.source.directives import (
    BRANCHING,
    LITERAL,
    OPENING,
    Definition,
    Directive,
    find_directives,
    names_in_expression,
    read_definition,
    tested_names,
    without_comments,
)
from lwstune.source.facts import Macro
from lwstune.source.macro_history import simple_test

Span = tuple[int, int]
Questions = dict[str, bool]  # the names to ask a compiler about, and for each whether its value counts

# What these stand for depends on where they are used, so no answer holds.
_UNASKABLE = re.compile(r"__(LINE|COUNTER|INCLUDE_LEVEL)__|__(has|is)_\w+|defined")
_HARMLESS_PRAGMA = re.compile(r"OPENCL\b|(no)?unroll\b|(clang|GCC) +(diagnostic|loop)\b|once\b|message\b|STDC\b")
_UNFOLLOWED = re.compile(r"\?\?[=/<>]|\bpop_macro\b")
_TRIGRAPH_SPLICE = re.compile(r"\?\?/(?=[ \t]*\n)")
_STRAY_DIRECTIVE = re.compile(r"(#|%:)\s*(if|el|endif|define|undef|include)\w*")  # as after a Unicode space
_LIKE_A_MACRO = re.compile(r"__\w+|cl_\w+|[A-Z][A-Z0-9]*_\w+")
_DECLARATION_END = re.compile("[;{]")
_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class Doubt:
    what: str
    offset: int
    questions: Questions = field(default_factory=dict)  # beyond those of the conditionals
    causes: Questions = field(default_factory=dict)  # answers without which it stays


@dataclass(frozen=True)
class Text:
    """A source apart from any options."""

    code: str  # with comments, literals and directives blanked
    directives: list[Directive]
    definitions: dict[str, list[Definition]]
    unfollowed: Doubt | None


@lru_cache(maxsize=4)
def scan(source: bytes) -> Text:
    raw = source.decode("latin-1")  # so that offsets count bytes, as libclang's do
    uncommented = without_comments(raw)
    directives = find_directives(uncommented)
    definitions: dict[str, list[Definition]] = {}
    for definition in (read_definition(each.operand) for each in directives if each.keyword == "define"):
        definitions.setdefault(definition.name, []).append(definition)
    code = _blank(uncommented, [(each.start, each.end) for each in directives])
    code = LITERAL.sub(lambda match: " " * len(match[0]), code)
    odd = _UNFOLLOWED.search(uncommented) or _TRIGRAPH_SPLICE.search(raw) or _STRAY_DIRECTIVE.search(code)
    unfollowed = Doubt(f"uses {odd[0]} in a way that is not followed", odd.start()) if odd else None
    return Text(code, directives, definitions, unfollowed)


def questions_in(source: str) -> Questions:
    """What an analysis of the source may come to ask a compiler, under any options."""
    return Conditionals(scan(source.encode(errors="replace")), {}, {}, ()).questions()


def include_guards(source: str) -> set[str]:
    """The names that an #ifndef tests only to define them, as nothing or as 1."""
    pairs = pairwise(find_directives(without_comments(source)))
    return {
        test[0]
        for first, second in pairs
        if first.keyword in OPENING and second.keyword == "define" and (test := simple_test(first))
        if test[1] and second.operand.split() in ([test[0]], [test[0], "1"])
    }


@dataclass
class _Conditional:
    off: bool = False  # the branch at hand is compiled nowhere
    decided: bool = False  # nor is any later one
    doubt: Doubt | None = None


class Conditionals:
    """The open conditionals of one parse. `skipped` is what libclang left out."""

    def __init__(
        self, text: Text, options: Mapping[str, Definition], known: Mapping[str, Macro], skipped: Sequence[Span]
    ) -> None:
        self._text, self._known, self._skipped = text, known, sorted(skipped)
        self._definitions = text.definitions | {
            name: [definition, *text.definitions.get(name, ())] for name, definition in options.items()
        }
        self._settled: dict[str, Definition | None] = dict(options)
        self._unsettled: set[str] = set()
        self._doubtful_macros: dict[str, Doubt] = {}
        self._branches: list[tuple[Span, Doubt]] = []
        self._everywhere = text.unfollowed
        self._follow()

    def questions(self) -> Questions:
        """Every name that a condition may come to test. Few depend on the options, so one answer serves many builds."""
        asked: Questions = {}
        waiting = [
            pair for each in self._text.directives if each.keyword in OPENING + BRANCHING for pair in tested_names(each)
        ]
        while waiting:
            name, by_value = waiting.pop()
            if by_value and not asked.get(name):
                waiting += [pair for each in self._definitions.get(name, ()) for pair in _tested_by(each)]
            asked[name] = by_value or asked.get(name, False)
        return {name: by_value for name, by_value in asked.items() if not _UNASKABLE.fullmatch(name)}

    def doubt(self, unrelated_bodies: Iterable[Span], functions: Iterable[str]) -> Doubt | None:
        """The first reason why the text outside those function bodies may differ on the device."""
        if self._everywhere:
            return self._everywhere
        code = self._text.code
        if self._braces_are_fixed:
            code = _blank(code, [(a, b) for a, b in unrelated_bodies if code[a : a + 1] + code[b - 1 : b] == "{}"])
        return self._doubt_in(code, functions)

    def declaration_doubt(self, declarations: Iterable[Span]) -> Doubt | None:
        """The same for some declarations alone, each with any attributes or macros up to its neighbours."""
        code, gaps, position = self._text.code, [], 0
        for start, end in sorted(declarations):
            gaps.append((position, max(position, code.rfind(";", 0, start) + 1, code.rfind("}", 0, start) + 1)))
            closing = _DECLARATION_END.search(code, end)
            position = max(position, closing.start() if closing else end)
        return self._everywhere or self._doubt_in(_blank(code, [*gaps, (position, len(code))]), ())

    @cached_property
    def _braces_are_fixed(self) -> bool:
        """A body ends where libclang saw it end only if no branch and no macro can move a brace."""
        movable = [self._text.code[start:end] for (start, end), _ in self._branches]
        movable += [each.body for definitions in self._definitions.values() for each in definitions]
        return all(map(_balanced, movable))

    def _doubt_in(self, code: str, functions: Iterable[str]) -> Doubt | None:
        for (start, end), doubt in self._branches:
            if code[start:end].strip():
                return doubt
        words, pasted = self._expansion(set(_WORD.findall(code)), set(functions))
        doubt_in_use = next((doubt for name, doubt in self._doubtful_macros.items() if name in words), None)
        return doubt_in_use or self._pasted_doubt(words, pasted)

    def _follow(self) -> None:
        stack = [_Conditional()]
        previous_end = 0
        for directive in self._text.directives:
            if stack[-1].doubt and not stack[-1].off:
                self._branches.append(((previous_end, directive.start), stack[-1].doubt))
            previous_end = directive.end
            if directive.keyword in OPENING:
                stack.append(_Conditional(decided=stack[-1].off, doubt=stack[-1].doubt))
            if directive.keyword in OPENING + BRANCHING:
                self._enter(stack[-1], directive)
            elif directive.keyword == "endif" and len(stack) > 1:
                stack.pop()
            elif not stack[-1].off:
                self._obey(directive, stack[-1].doubt)

    def _enter(self, conditional: _Conditional, directive: Directive) -> None:
        conditional.off = conditional.decided
        if conditional.decided or conditional.doubt:
            return
        if unknown := self._unknown(tested_names(directive), set()):
            name = unknown[0]
            causes = self._doubtful_macros[name].causes if name in self._unsettled else dict([unknown])
            what = f"branches on {name}, which only the device's compiler knows,"
            conditional.doubt = Doubt(what, directive.start, causes=causes)
            return
        next_line = directive.end + 1
        before = bisect_left(self._skipped, (next_line, 0))
        conditional.off = before > 0 and next_line < self._skipped[before - 1][1]
        conditional.decided = not conditional.off

    def _obey(self, directive: Directive, doubt: Doubt | None) -> None:
        if directive.keyword in ("define", "undef"):
            definition = read_definition(directive.operand)
            if doubt:
                self._unsettled.add(definition.name)
                self._doubtful_macros.setdefault(definition.name, doubt)
            else:
                self._unsettled.discard(definition.name)
                self._settled[definition.name] = definition if directive.keyword == "define" else None
        elif directive.keyword == "pragma":
            if doubt and not _HARMLESS_PRAGMA.match(directive.operand):
                self._everywhere = self._everywhere or doubt
        elif doubt and directive.keyword not in ("line", "error", "warning", ""):
            self._everywhere = self._everywhere or doubt

    def _unknown(self, names: Iterable[tuple[str, bool]], expanded: set[str]) -> tuple[str, bool] | None:
        for name, by_value in names:
            if name in self._unsettled:
                return name, by_value
            if name not in self._settled:
                if not self._is_known(name, by_value):
                    return name, by_value
            elif by_value and name not in expanded and (definition := self._settled[name]):
                expanded.add(name)
                if inner := (name, True) if definition.pastes else self._unknown(_tested_by(definition), expanded):
                    return inner
        return None

    def _is_known(self, name: str, by_value: bool) -> bool:
        macro = self._known.get(name)
        return macro is not None and not (by_value and macro.defined and macro.value is None)

    def _expansion(self, words: set[str], functions: set[str]) -> tuple[set[str], set[str]]:
        """Every word that expanding `words` can give, and the macros and functions among them that take pasting."""
        waiting, pastes, pasted = list(words), False, set[str]()
        while waiting:
            for definition in self._definitions.get(waiting.pop(), ()):
                pastes |= definition.pastes
                waiting += definition.words - words
                words |= definition.words
            if pastes and not waiting:
                names = self._definitions.keys() | self._doubtful_macros.keys() | functions
                waiting = [name for name in names - words if _can_be_pasted(name, words)]
                words.update(waiting)
                pasted.update(waiting)
        return words, pasted

    def _pasted_doubt(self, words: set[str], pasted: set[str]) -> Doubt | None:
        """A driver's macro can also choose a name, by being pasted into it."""
        if not pasted:
            return None
        endings = {name[cut:] for name in pasted for cut in range(1, len(name))}
        suspects = sorted(
            word
            for word in words - self._definitions.keys()
            if (word in endings and _LIKE_A_MACRO.fullmatch(word)) or re.fullmatch(r"__\w+__|CL_VERSION\w+", word)
            if word not in ("__attribute__", "__inline__", "__restrict__", "__asm__", "__volatile__", "__typeof__")
            if not self._is_known(word, by_value=True)
        )
        if not suspects:
            return None
        what = f"may paste {suspects[0]}, which only the device's compiler knows, into a name"
        askable = {name: True for name in suspects if not _UNASKABLE.fullmatch(name)}
        return Doubt(what, max(self._text.code.find(suspects[0]), 0), askable, askable)


def _tested_by(definition: Definition) -> list[tuple[str, bool]]:
    words = definition.words
    return [(name, by_value) for name, by_value in names_in_expression(definition.body) if name in words]


def _can_be_pasted(name: str, words: set[str]) -> bool:
    cuts = range(1, len(name))
    return any(name[:cut] in words for cut in cuts) and any(name[cut:] in words for cut in cuts)


def _balanced(code: str) -> bool:
    depth = 0
    for brace in re.findall(r"[{}]|<%|%>", code):
        depth += 1 if brace in ("{", "<%") else -1
        if depth < 0:
            return False
    return depth == 0


def _blank(text: str, spans: Iterable[Span]) -> str:
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], " " * (end - start)]
            position = end
    return "".join([*pieces, text[position:]])
