"""A tuning's variant, as people read it."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from lwstune.errors import LwstuneError
from lwstune.report.wording import duration
from lwstune.textfile import one_line
from lwstune.workload.results import StoredVariant, Tuning
from lwstune.workload.sizes import show

if TYPE_CHECKING:
    from lwstune.store.database import Store


def could_gain(tunings: Iterable[Tuning]) -> list[str]:
    """The names of the kernels that may have a variant, and were not searched for one."""
    unsearched = (each for each in tunings if each.specialized is None)
    return sorted({one_line(each.kernel) for each in unsearched if each.group_blind and not each.size_sensitive})


def source_listing(store: "Store", tunings: Sequence[Tuning]) -> str:
    """The text of each tuning's variant, under a comment that says how it is launched."""
    from lwstune.source.markers import without_markers
    from lwstune.source.variants import VARIANT_KERNEL, LeftAlone
    from lwstune.store.variant_source import variant_to_read

    lines = []
    for tuning, stored in ((tuning, tuning.stored_variant) for tuning in tunings if tuning.stored_variant):
        try:
            source = variant_to_read(store, tuning).source
        except LeftAlone as reason:
            raise LwstuneError(one_line(f"{tuning.config_id}: its variant cannot be shown: {reason}")) from None
        extents = stored.recipe.global_to_launch(tuning.global_size, stored.local_size, tuning.guarded)
        comments = [
            f"{tuning.config_id} on {tuning.device}",
            f"Launch {VARIANT_KERNEL} with global size {show(extents)} and local size {show(stored.local_size)}.",
            *(_lever_line(tuning, stored, lever) for lever in stored.recipe.levers),
        ]
        lines += [*(f"// {one_line(comment)}" for comment in comments), without_markers(source)]
    if not lines:
        raise LwstuneError(f"{one_line(tunings[0].config_id)} has no variant; `tune --specialize` searches for one")
    return "\n".join(lines)


def variant_line(tuning: Tuning) -> str:
    """Empty if none was searched for."""
    if tuning.specialized is None:
        return ""
    if (stored := tuning.specialized.winner) is None:
        return f"no variant: {tuning.specialized.reason}"
    line = (
        f"variant: {stored.recipe}, at {show(stored.local_size)}; {duration(stored.time_ns)}, "
        f"{stored.gain:.2f}x as fast as the best size alone ({tuning.config}, which took "
        f"{duration(stored.plain_time_ns)} beside it)"
    )
    if tuning.specialized.kernel_only:
        line += "; not served by `run` or plans"
    if tuning.specialized.tolerance:
        line += f"; checked to a tolerance of {tuning.specialized.tolerance:g}"
    return f"{line}; cut short by the budget" if tuning.specialized.cut_short else line


def variant_details(tuning: Tuning) -> list[str]:
    if tuning.specialized is None:
        return []
    stored = tuning.specialized.winner
    return [
        *([_lever_line(tuning, stored, lever) for lever in stored.recipe.levers] if stored else []),
        *(f"{lever} was not tried: {reason}" for lever, reason in tuning.specialized.refused),
        *(f"rejected {each.config} ({each.status}): {each.reason}" for each in tuning.specialized.rejected),
    ]


def _lever_line(tuning: Tuning, stored: StoredVariant, lever: str) -> str:
    recipe, values = stored.recipe, dict(tuning.scalars)
    constants = ", ".join(f"argument {position} is {values.get(position)}" for position in recipe.constants)
    changes = {
        "items": f"each work-item does {recipe.item_count} along {'xy'[recipe.item_axis]}",
        "padding": "a bounds check lets any local size fit",
        "constants": constants,
        "restrict": "no two buffers overlap",
        "aligned": "each buffer starts at a multiple of 16 bytes",
        "unroll": f"the innermost loops are unrolled up to {recipe.unroll} times",
        "registers": f"it is built with {' '.join(recipe.options)}",
    }
    unmeasured = "comes with the items" if lever == "padding" and recipe.item_count > 1 else "gain not measured"
    gain = dict(stored.gains).get(lever)
    return f"{lever} ({f'{gain:.2f}x' if gain else unmeasured}): {changes[lever]}"
