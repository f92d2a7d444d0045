"""Finding the preprocessor's directives in a text, without obeying them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

OPENING = ("if", "ifdef", "ifndef")
BRANCHING = ("elif", "elifdef", "elifndef", "else")
NAME = re.compile(r"\b[A-Za-z_]\w*")
LITERAL = re.compile(r""""(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?""")

_SPLICE = re.compile(r"\\[ \t]*\n")
_SPLICED_WORD = re.compile(r"\\[ \t]*\n[^\s\\]*(?:\\[ \t]*\n[^\s\\]*)*")
_COMMENT_OR_LITERAL = re.compile(rf"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|{LITERAL.pattern}")
_DIRECTIVE = re.compile(r"^[ \t\f\v]*+(?:#|%:)[ \t\f\v]*(\w*)(.*)", re.MULTILINE)
_DEFINITION = re.compile(r"(\w*)(?:\(([^)]*)\))?(.*)", re.DOTALL)


class Directive(NamedTuple):
    start: int
    end: int  # at the line break that ends it
    keyword: str
    operand: str  # without comments or line splices


class Definition(NamedTuple):
    name: str
    parameters: str | None
    body: str

    @property
    def directive(self) -> str:
        return f"#define {self.name}{'' if self.parameters is None else f'({self.parameters})'} {self.body}"

    @property
    def words(self) -> set[str]:
        """The names and numbers in its body, but for its parameters."""
        return set(re.findall(r"\w+", self.body)) - {"__VA_ARGS__", *NAME.findall(self.parameters or "")}

    @property
    def pastes(self) -> bool:
        return "##" in self.body or "%:%:" in self.body


def without_comments(text: str) -> str:
    """The text with spliced lines joined and comments blanked. Offsets into it are offsets into `text`."""
    joined = _SPLICED_WORD.sub(lambda match: _SPLICE.sub("", match[0]).ljust(len(match[0])), text)
    return _COMMENT_OR_LITERAL.sub(lambda match: " " * len(match[0]) if match[0][0] == "/" else match[0], joined)


def find_directives(uncommented: str) -> list[Directive]:
    return [Directive(*match.span(), match[1], match[2].strip()) for match in _DIRECTIVE.finditer(uncommented)]


def read_definition(operand: str) -> Definition:
    match = _DEFINITION.match(operand)
    assert match is not None  # every part is optional
    return Definition(match[1], match[2], match[3].strip())


def option_definitions(options: Iterable[str]) -> dict[str, Definition]:
    """The macros that -D and -U options leave defined."""
    defined: dict[str, Definition] = {}
    for option in options:
        if option.startswith("-D"):
            head, equals, body = option[2:].replace('"', "").partition("=")  # drivers take quotes as a shell does
            definition = read_definition(f"{head} {body if equals else 1}")
            defined[definition.name] = definition
        elif option.startswith("-U"):
            defined.pop(option[2:], None)
    return defined


def tested_names(directive: Directive) -> Iterator[tuple[str, bool]]:
    """Each name in a condition, and whether its value counts or only its being defined."""
    if directive.keyword in ("if", "elif"):
        yield from names_in_expression(directive.operand)
    else:
        yield from ((name, False) for name in NAME.findall(directive.operand)[:1])


def names_in_expression(expression: str) -> Iterator[tuple[str, bool]]:
    for match in re.finditer(rf"(\bdefined\b[\s(]*)?({NAME.pattern})", LITERAL.sub("0", expression)):
        yield match[2], not match[1]
