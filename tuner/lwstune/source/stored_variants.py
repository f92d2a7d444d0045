"""Making a stored variant again, from its recipe and the program's own source. It needs no device."""

from lwstune.source.analysis import analyse, trimmed_template, variant_template
from lwstune.source.facts import Macro, Target
from lwstune.source.markers import OF_THE_LINE, without_markers
from lwstune.source.variants import LeftAlone, Variant, make_variant
from lwstune.workload.key import Launch, digest
from lwstune.workload.results import StoredVariant


def remake(stored: StoredVariant, source: str, launch: Launch, exact: bool) -> Variant:
    """Raises LeftAlone unless the result is the very text that passed the output check, and is still legal."""
    target = Target(stored.address_bits, tuple(Macro(*macro) for macro in stored.macros), stored.has_double)
    kernel = source, launch.options, launch.kernel, target
    template = trimmed_template(*kernel, analyse(*kernel)) if stored.recipe.trimmed else variant_template(*kernel)
    variant = make_variant(template, launch, stored.recipe, exact)
    if variant.fingerprint != stored.fingerprint:
        raise LeftAlone("its recipe now gives another text than the one that was checked; tune it again with --force")
    return variant


def text_with_code(source: str, code: str) -> str | None:
    """The source as its program has it, if a hash proves that. A stamp only states a code, and anyone can write one."""
    bare = without_markers(source)
    return next((text for text in (source, bare, bare.removesuffix("\n")) if digest(text) == code), None)


def text_for_a_plan(source: str, code: str) -> str | None:
    """The same, unless its line numbers count, which no code covers."""
    return None if OF_THE_LINE.search(source) else text_with_code(source, code)
