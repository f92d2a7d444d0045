"""A stored tuning's variant, made from the source that the database holds for it."""

from lwstune.source.markers import without_markers
from lwstune.source.stored_variants import remake
from lwstune.source.variants import LeftAlone, Variant
from lwstune.store.database import Store
from lwstune.workload.key import digest
from lwstune.workload.results import Tuning


def variant_to_read(store: Store, tuning: Tuning) -> Variant:
    """Raises LeftAlone if there is none."""
    return _remake(tuning, _source(store, tuning))


def variant_to_run(store: Store, tuning: Tuning) -> Variant:
    """Only from text that hashes to the program's own code. A stamp merely states a code, and anyone can write one."""
    source = _source(store, tuning)
    if digest(source) != tuning.code and digest(without_markers(source)) != tuning.code:
        raise LeftAlone("the stored source, with its headers, is not byte for byte the program's")
    return _remake(tuning, source if digest(source) == tuning.code else without_markers(source))


def _source(store: Store, tuning: Tuning) -> str:
    if (source := store.source(tuning.code)) is None:
        raise LeftAlone("the database holds no source for it")
    return source.text


def _remake(tuning: Tuning, source: str) -> Variant:
    if tuning.stored_variant is None:
        raise LeftAlone("it has no variant; `lwstune tune --specialize` searches for one")
    return remake(tuning.stored_variant, source, tuning.launch)
