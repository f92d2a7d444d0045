"""A stored tuning's variant, made from the source that the database holds for it."""

from lwstune.opencl.variant_cache import noted_text
from lwstune.source.stored_variants import remake, text_for_a_plan
from lwstune.source.variants import LeftAlone, Variant
from lwstune.store.database import Store
from lwstune.workload.results import Tuning


def variant_to_read(store: Store, tuning: Tuning) -> Variant:
    """Raises LeftAlone if there is none."""
    return _remake(tuning, _source(store, tuning))


def variant_to_run(store: Store, tuning: Tuning) -> Variant:
    """Only from text that is provably the program's own."""
    if (stored := tuning.stored_variant) and (noted := noted_text(tuning.launch, stored.recipe, stored.fingerprint)):
        return noted
    if (text := text_for_a_plan(_source(store, tuning), tuning.code)) is None:
        raise LeftAlone("the stored source, with its headers, is not byte for byte and line for line the program's")
    return _remake(tuning, text)


def _source(store: Store, tuning: Tuning) -> str:
    if (source := store.source(tuning.code)) is None:
        raise LeftAlone("the database holds no source for it")
    return source.text


def _remake(tuning: Tuning, source: str) -> Variant:
    if tuning.specialized is None or tuning.stored_variant is None:
        raise LeftAlone("it has no variant; `lwstune tune --specialize` searches for one")
    return remake(tuning.stored_variant, source, tuning.launch, exact=not tuning.specialized.tolerance)
