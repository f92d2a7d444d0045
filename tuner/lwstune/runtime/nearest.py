"""Sizes for launches that were never tuned. None is guessed unless any legal size is known to be right."""

import json
from math import log2, prod

from lwstune.runtime import released_codes
from lwstune.runtime.hit import Hit
from lwstune.runtime.reader import Neighbour, Reader
from lwstune.workload import sizes
from lwstune.workload.acl import names_a_built_in
from lwstune.workload.device import DeviceId
from lwstune.workload.fitting import Preference, fit, resemble, rule
from lwstune.workload.key import Launch, Size, compact_json
from lwstune.workload.sizes import Limits

_MODELS = 3
_FURTHEST = 3  # beyond the closest model's distance


def most_similar(launch: Launch, neighbours: list[Neighbour]) -> list[Neighbour]:
    differing = {text: len(set(json.loads(text)) ^ set(launch.options)) for text in {n.options for n in neighbours}}

    def distance(other: Neighbour) -> float:
        widths = abs(log2(other.global_size[0] / launch.global_size[0]))
        return differing[other.options] + widths + 0.5 * abs(log2(prod(other.global_size) / prod(launch.global_size)))

    ranked = sorted((distance(n), n) for n in neighbours if len(n.global_size) == len(launch.global_size))
    return [neighbour for far, neighbour in ranked[:_MODELS] if far <= ranked[0][0] + _FURTHEST]


def guess(reader: Reader, device: DeviceId, limits: Limits, launch: Launch, preferred_width: int | None) -> Hit | None:
    """A size fitted from tuned launches of the same code. Only a built-in has a `preferred_width`."""
    built_in = launch.guarded and names_a_built_in(launch.config_id or "")
    if built_in and (hit := imported(reader, device, limits, str(launch.config_id), launch.global_size)):
        return hit
    for code in released_codes.with_earlier(launch.kernel, launch.code):
        if neighbours := reader.neighbours(launch._replace(code=code), device, blind_only=not launch.guarded):
            break
    if not built_in:
        if neighbours and reader.size_sensitive(launch.kernel, launch.code):
            return None
        # Other options make other code, of which these tunings say nothing.
        neighbours = [other for other in neighbours if other.options == compact_json(launch.options)]
    if not (models := most_similar(launch, neighbours)):
        return None
    wishes = [resemble(model.local_size, model.global_size, launch.global_size, limits) for model in models]
    wishes += [rule(launch.global_size, limits, preferred_width)] if preferred_width else []
    reason = f"fitted from the tuning at global size {sizes.show(models[0].global_size)}"
    return fitted("nearest", launch, limits, wishes, reason)


def fitted(status: str, launch: Launch, limits: Limits, wishes: list[Preference], reason: str) -> Hit | None:
    local_size = fit(launch.global_size, launch.guarded, limits, wishes)
    extents = sizes.global_to_launch(launch.global_size, local_size, launch.guarded)
    return Hit(status, local_size, extents, reason) if local_size else None


def imported(reader: Reader, device: DeviceId, limits: Limits, config_id: str, global_size: Size | None) -> Hit | None:
    """A size from ACL's files. They do not say whether a kernel guards its bounds, so only a built-in is rounded up."""
    reason = "imported from ACL's tuner and unmeasured here"
    guarded = names_a_built_in(config_id)
    for size in reader.imported_sizes(config_id, device):
        if size == (0, 0, 0):
            return Hit("nearest", None, global_size, reason)
        if global_size is None:
            if guarded and not sizes.why_illegal(size, size, guarded, limits):
                return Hit("nearest", size, None, reason)
        elif set(size[len(global_size) :]) <= {1}:
            local_size = size[: len(global_size)]
            if not sizes.why_illegal(local_size, global_size, guarded, limits):
                return Hit("nearest", local_size, sizes.global_to_launch(global_size, local_size, guarded), reason)
    return None
