"""What is known of each macro at a point of a text, on any device, while its includes are being inlined."""

import re
from collections.abc import Iterable, Iterator
from itertools import product
from math import prod
from typing import NamedTuple

from lwstune.errors import InputError
from lwstune.source.directives import Definition, Directive, option_definitions

Branches = frozenset[int]  # those around a point that may or may not be compiled

_MAX_READINGS = 64
_SIMPLE_TEST = re.compile(r"(!?)\s*(?:defined\b\s*(?:\(\s*(\w+)\s*\)|(\w+))|(\d+))")


class Setting(NamedTuple):
    """A #define or an #undef."""

    name: str
    definition: Definition | None
    branches: Branches = frozenset()
    slot: int | None = None  # the piece of the output that follows it; None for an option


def encloses(outer: Branches, inner: Branches) -> bool:
    """Whether an earlier point in `outer` is compiled whenever one in `inner` is."""
    return outer <= inner


def simple_test(directive: Directive) -> tuple[str, bool] | None:
    """For a test of one name's being defined, or of one number: that, and whether the test is negated."""
    if directive.keyword.endswith("def"):
        return directive.operand, directive.keyword.endswith("ndef")
    match = _SIMPLE_TEST.fullmatch(directive.operand)
    return (match[2] or match[3] or match[4], bool(match[1])) if match else None


class MacroHistory:
    def __init__(self, options: Iterable[str]) -> None:
        self._settings = {name: [Setting(name, each)] for name, each in option_definitions(options).items()}

    def add(self, setting: Setting) -> None:
        self._settings.setdefault(setting.name, []).append(setting)

    def holds(self, directive: Directive, here: Branches) -> bool | None:
        """Whether a condition is true; None if that takes more than this history.

        Options do not count, as one stored text must serve them all.
        """
        if directive.keyword == "else":
            return True
        if (test := simple_test(directive)) is None:
            return None
        name, negated = test
        if name.isdecimal():
            return bool(name.strip("0")) != negated
        settings = self._in_force(name, here)
        states = {setting.definition is not None for setting in settings}
        sure = len(states) == 1 and settings[0].slot is not None and encloses(settings[0].branches, here)
        return states.pop() != negated if sure else None

    def readings(self, expression: str, here: Branches) -> Iterator[tuple[list[Definition], list[Setting]]]:
        """Each way in which the macros behind an expression may be set, and the settings that tell it from the rest."""
        choices: dict[str, list[Setting]] = {}
        waiting = re.findall(r"\w+", expression)
        while waiting:
            if (name := waiting.pop()) in self._settings and name not in choices:
                choices[name] = settings = self._in_force(name, here)
                if not encloses(settings[0].branches, here):
                    settings.insert(0, Setting(name, None))
                waiting += [word for each in settings if each.definition for word in sorted(each.definition.words)]
        if prod(map(len, choices.values())) > _MAX_READINGS:
            raise InputError(f"`#include {expression}` can mean over {_MAX_READINGS} files; name the file in quotes")
        for reading in product(*choices.values()):
            telling = [setting for setting in reading if len(choices[setting.name]) > 1]
            yield [setting.definition for setting in reading if setting.definition], telling

    def settings(self, name: str) -> list[Setting]:
        return self._settings[name]

    def _in_force(self, name: str, here: Branches) -> list[Setting]:
        """The last setting that is sure to have been obeyed, if any, and all later ones."""
        found = []
        for setting in reversed(self._settings.get(name, ())):
            found.append(setting)
            if encloses(setting.branches, here):
                break
        return found[::-1]
