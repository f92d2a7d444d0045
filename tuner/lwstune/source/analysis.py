"""Whether a kernel is group-blind, and what its parameters are.

docs/trust.md gives the rules. What cannot be judged counts as not blind. Every driver defines macros of its own, with
any name, so a branch on an unset macro that could change the kernel is put to the device's compiler. A verdict keeps
the answers that it rests on. A condition with __LINE__, token pasting or __has_builtin cannot be asked in advance.
"""

from functools import lru_cache
from threading import Lock

from lwstune.source.binary import binary_of
from lwstune.source.compiler import Compiler
from lwstune.source.facts import Analysis, Macro, Target
from lwstune.source.loading import load_failure
from lwstune.source.variants import Template, refusing

_parsing = Lock()


@lru_cache(maxsize=256)
def analyse(
    source: str, options: tuple[str, ...], kernel: str, target: Target | None = None, compiler: Compiler | None = None
) -> Analysis:
    """Judge one kernel of a self-contained source. Bad source is "not judged", never an error.

    `compiler` is asked only if the result hangs on macros that `target` does not tell.
    """
    if binary_of(source) is not None:
        return Analysis(False, False, "only a binary was seen")
    if failure := load_failure():
        return Analysis(False, False, failure)
    from clang.cindex import TranslationUnitLoadError

    from lwstune.source.verdict import judge

    target = target or Target()
    with _parsing:
        try:
            while True:
                analysis, questions = judge(source, options, kernel, target, _known(options, target, compiler))
                if compiler is None or not compiler.ask(questions, options):
                    return analysis
        except TranslationUnitLoadError:
            return Analysis(False, False, "libclang cannot parse the source")


@lru_cache(maxsize=32)
def variant_template(
    source: str, options: tuple[str, ...], kernel: str, target: Target | None = None, compiler: Compiler | None = None
) -> Template:
    """What the kernel's variants are made from, or why it can have none."""
    if not (analysis := analyse(source, options, kernel, target, compiler)).group_blind:
        return refusing(f"not group-blind: {analysis.reason}")
    from lwstune.source.rewriting import prepare

    target = target or Target()
    with _parsing:
        return prepare(source, options, kernel, analysis, target, _known(options, target, compiler))


@lru_cache(maxsize=32)
def trimmed_template(source: str, options: tuple[str, ...], kernel: str, target: Target, verdict: Analysis) -> Template:
    """For recipes that are `trimmed`. `target` must hold the premises of the verdict."""
    if not (verdict.group_blind or verdict.grouping):
        return refusing(f"not group-blind: {verdict.reason}")
    from lwstune.source.rewriting import prepare_trimmed

    with _parsing:
        return prepare_trimmed(source, options, kernel, verdict, target, _known(options, target, None))


def _known(options: tuple[str, ...], target: Target, compiler: Compiler | None) -> dict[str, Macro]:
    return {macro.name: macro for macro in target.macros} | (compiler.known(options) if compiler else {})
