"""What goes into a plan: the rows that an unedited program may get, and the verdicts on their kernels."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache

from msgspec.structs import replace

from lwstune.opencl.verdicts import Subject, remembered
from lwstune.runtime.serving import Row, in_serving_order
from lwstune.runtime.warrant import is_declared, unchecked_scalars, was_reordered
from lwstune.source.estimates import for_unknown_drivers
from lwstune.source.facts import Analysis
from lwstune.source.variants import LeftAlone, Variant
from lwstune.store.database import Store
from lwstune.store.plan_file import MAX_FIELD, PlanRow, encode
from lwstune.store.variant_source import variant_to_run
from lwstune.store.warrants import noted_kernels, verdict_of
from lwstune.workload.results import Tuning

_UNJUDGED = Analysis(group_blind=False, judged=False)


def _subject(tuning: Tuning) -> Subject:
    return Subject(tuning.kernel, tuning.code, tuning.options, tuning.device)


def _in_serving_order(store: Store) -> Iterator[tuple[Tuning, int]]:
    """Launch by launch and driver by driver, each with its rank for a driver that has no row."""
    launches: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in store.reader.rows("standing > 0 AND space = '' AND launch_x IS NULL"):
        launches[row.launch_key, row.code].append(row)
    for rows in launches.values():
        ranks = {row.id: rank for rank, row in enumerate(in_serving_order(rows, "", guarded=False))}
        for driver in sorted({row.driver for row in rows}):
            for row in in_serving_order([row for row in rows if row.driver == driver], driver, guarded=False):
                if max(*row.global_size, *(row.local_size or ()), row.compute_units) <= MAX_FIELD:
                    yield store.tuning(row.id), ranks[row.id]


def plan_rows(store: Store, wanted: Callable[[Tuning], bool] = lambda _: True, for_run: bool = False) -> list[PlanRow]:
    """Under `run` a kernel whose source is in doubt gets no verdict here, as the program will show its own."""
    verdict = cache(lambda subject, macros, proven: verdict_of(store, subject, macros, for_run or not proven))
    was_asked = cache(lambda subject: remembered(subject) is not None)
    size_sensitive = cache(store.reader.size_sensitive)
    rows = []
    for tuning, rank in _in_serving_order(store):
        if wanted(tuning):
            subject = _subject(tuning)
            found = None if tuning.built_in else verdict(subject, tuning.macros, tuning.warrant == "proven")
            declared = is_declared(tuning, unedited=True) and not unchecked_scalars(tuning, found or _UNJUDGED)
            tuning = replace(tuning, reordered=was_reordered(tuning, found or _UNJUDGED))
            found = found and for_unknown_drivers(found)
            is_model = not size_sensitive(tuning.kernel, tuning.code)
            rows.append(
                PlanRow(tuning, found, declared, is_model, rank, variant_for_a_plan(store, tuning), was_asked(subject))
            )
    return rows


def variant_for_a_plan(store: Store, tuning: Tuning) -> Variant | None:
    """The library never rounds up a launch on the word of `guarded`."""
    stored = tuning.stored_variant
    if stored is None or stored.why_unfit(tuning.global_size, guarded=False):
        return None
    try:
        return variant_to_run(store, tuning)
    except LeftAlone:
        return None


def for_devices(store: Store, wanted: Callable[[Tuning], bool]) -> bytes:
    return encode(plan_rows(store, wanted))


def for_run(store: Store) -> bytes:
    return encode(plan_rows(store, for_run=True))


def for_any_device(store: Store, wanted: Callable[[Tuning], bool] | None) -> tuple[bytes, int]:
    """Verdicts and no sizes, and how many. With `wanted`, only for the kernels of those tunings."""
    tunings = (
        tuning for tuning, _ in _in_serving_order(store) if not tuning.built_in and (not wanted or wanted(tuning))
    )
    kernels = {(_subject(tuning), tuning.macros) for tuning in tunings if tuning.warrant == "proven"}
    kernels |= set(() if wanted else noted_kernels(store))
    found = ((subject, verdict_of(store, subject, macros)) for subject, macros in sorted(kernels, key=repr))
    proven = {
        (subject._replace(device=None), for_unknown_drivers(verdict)): None
        for subject, verdict in found
        if verdict and verdict.group_blind
    }
    return encode([], list(proven)), len({subject for subject, _ in proven})
