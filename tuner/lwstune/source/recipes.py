"""Which few variants are worth a build, for a launch that a running program keeps making."""

from math import prod
from typing import Any

from lwstune.source.noise import may_hide_rounding
from lwstune.source.options import FAST_MATH
from lwstune.source.variants import AT_LONG_LOOP, AT_LOOP, Template, constant_positions, hint_refusals, refusals
from lwstune.workload.key import Launch, Sharing
from lwstune.workload.recipe import HINTS, LEVERS, Recipe

_CPU = 2  # CL_DEVICE_TYPE_CPU
_BUSY_ITEMS = 256  # for each of a GPU's compute units. With fewer, it has none to spare
_SMALL_PRIVATE_BYTES = 256  # each item gets its own, and a CPU keeps a whole group's on one stack


def likely_recipes(
    template: Template, launch: Launch, sharing: Sharing, private_bytes: int, device: Any
) -> list[Recipe]:
    """The likeliest first. A CPU gets fewer, as its builds take time from the program."""
    refused = {*refusals(template, launch), *hint_refusals(template, launch), *["restrict"] * bool(sharing)}
    if template.rounding.has_arithmetic and may_hide_rounding(template.parameters, sharing):
        if FAST_MATH.intersection(launch.options):
            return []
        refused |= {*LEVERS, *HINTS} - {"padding"}
    widest = Recipe(True, constants=constant_positions(template, launch), restrict=True, aligned=True, trimmed=True)
    extents = launch.global_size
    axes = [axis for axis, extent in enumerate(extents[:2]) if extent >= 8 and private_bytes <= _SMALL_PRIVATE_BYTES]

    def with_items(count: int, axis: int) -> Recipe:
        return widest._replace(items=(1, count) if axis else (count, 1))

    if not device.type & _CPU:
        counts = [count for count in (2, 4) if prod(extents) >= count * _BUSY_ITEMS * device.max_compute_units]
        # NVIDIA's compiler saves registers for more work-items, and so keeps few of a loop's loads in flight.
        is_open = "cl_nv_compiler_options" in device.extensions and "maxrregcount" not in " ".join(launch.options)
        unrolls = (0, 4, 16) if AT_LOOP in template.text or AT_LONG_LOOP in template.text else (0,)
        wanted = [widest, *(widest._replace(unroll=count, registers=is_open) for count in unrolls)]
        wanted += [with_items(count, axis) for axis in axes for count in counts[-1 if axis != axes[-1] else 0 :]]
    else:  # a bounds check can stop a compiler from vectorizing
        wanted = [widest.without("padding"), widest, *(with_items(4, axis) for axis in axes[-1:])]
    wanted.append(wanted[0].without("constants"))  # which are the likeliest to change a rounding
    for lever in refused:
        wanted = [recipe.without(lever) for recipe in wanted]
    return [recipe for recipe in dict.fromkeys(wanted) if set(recipe.levers) - {"aligned", "registers"}]
