"""Asking a device's compiler about its macros, with a tiny program whose kernels' names are the answers."""

from collections.abc import Callable, Collection, Mapping

from lwstune.errors import BuildError
from lwstune.source.facts import Macro

# Builds a text with options. It gives the names of the kernels, or raises BuildError.
Build = Callable[[str, tuple[str, ...]], Collection[str]]

_VALUE_BITS = 32


class Compiler:
    """One compiler's answers. Each question is put once for a set of options."""

    def __init__(self, build: Build) -> None:
        self._build = build
        self._answers: dict[tuple[str, ...], dict[str, Macro]] = {}
        self._asked: set[tuple[tuple[str, ...], str, bool]] = set()

    def known(self, options: tuple[str, ...]) -> dict[str, Macro]:
        return self._answers.setdefault(_compiler_options(options), {})

    def ask(self, questions: Mapping[str, bool], options: tuple[str, ...]) -> bool:
        """Learn which names are defined, and the values of those that map to True. False if nothing was new."""
        flags, known = _compiler_options(options), self.known(options)
        new = {
            name: by_value
            for name, by_value in sorted(questions.items())
            if (flags, name, by_value) not in self._asked and (name not in known or (by_value and known[name].defined))
        }
        if not new:
            return False
        self._asked.update((flags, *question) for question in new.items())
        kernels = self._kernels(new, flags)
        if not kernels and any(new.values()):  # some macro is not an integer
            new = dict.fromkeys(new, False)
            kernels = self._kernels(new, flags)
        if "lwstune_answers" not in kernels:
            return False
        for index, (name, by_value) in enumerate(new.items()):
            value = sum(1 << bit for bit in range(_VALUE_BITS) if f"bit_{index}_{bit}" in kernels)
            has_value = by_value and f"in_range_{index}" in kernels
            known[name] = Macro(name, f"defined_{index}" in kernels, value if has_value else None)
        return True

    def _kernels(self, questions: Mapping[str, bool], flags: tuple[str, ...]) -> Collection[str]:
        try:
            return self._build(_program(questions), flags)
        except BuildError:
            return ()


def _compiler_options(options: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(option for option in options if not option.startswith("-D"))


def _program(questions: Mapping[str, bool]) -> str:
    def kernel(name: str) -> str:
        return f"__kernel void {name}(__global int *unused) {{}}"

    lines = [kernel("lwstune_answers")]
    for index, (name, by_value) in enumerate(questions.items()):
        lines += [f"#ifdef {name}", kernel(f"defined_{index}")]
        if by_value:
            lines += [f"#if ({name} + 0) >> {_VALUE_BITS} == 0", kernel(f"in_range_{index}"), "#endif"]
            for bit in range(_VALUE_BITS):
                lines += [f"#if ({name} + 0) >> {bit} & 1", kernel(f"bit_{index}_{bit}"), "#endif"]
        lines.append("#endif")
    return "\n".join([*lines, ""])
