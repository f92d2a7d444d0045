"""Sizes for launches that were never tuned. None is guessed unless any legal size is known to be right."""

from itertools import islice

from lwstune.runtime.hit import Hit
from lwstune.runtime.reader import Neighbour, Reader
from lwstune.runtime.warrant import Situation, why_no_fitted_size
from lwstune.workload import fitting, sizes
from lwstune.workload.acl import names_a_built_in
from lwstune.workload.config import Parameters, Splits
from lwstune.workload.device import DeviceId
from lwstune.workload.fitting import Group
from lwstune.workload.key import Launch, Size
from lwstune.workload.sizes import Limits

_MODELS = 3
_CLOSEST = 32  # launches looked at, on each side of an untuned one
_FURTHEST = fitting.distance((1,), (4,))  # beyond the closest model's distance
_SAME_SPLIT = fitting.items_apart((1,), (4,))  # a launch of another order of size wants another split


def most_similar(reader: Reader, device: DeviceId, launch: Launch) -> list[Neighbour]:
    """A few with sizes of their own, under any options: hints, for a built-in or for a search."""
    near = [other for larger in (True, False) for other in islice(reader.neighbours(launch, device, larger), _CLOSEST)]
    ranked = sorted(
        (fitting.distance(other.global_size, launch.global_size, len({*other.options} ^ {*launch.options})), other)
        for other in near
        if len(other.local_size) == len(launch.global_size)
    )
    return [neighbour for far, neighbour in ranked[:_MODELS] if far <= ranked[0][0] + _FURTHEST]


def _closest(reader: Reader, device: DeviceId, launch: Launch) -> Neighbour | None:
    """With the same options, since others make other code."""
    best: list[tuple[int, Neighbour]] = []
    for larger in (True, False):
        for other in reader.neighbours(launch, device, larger):
            if best and fitting.items_apart(other.global_size, launch.global_size) > best[0][0]:
                break
            if other.options == launch.options and len(other.global_size) == len(launch.global_size):
                best = [min([*best, (fitting.distance(other.global_size, launch.global_size), other)])]
    return best[0][1] if best else None


def for_own_kernel(
    reader: Reader, device: DeviceId, limits: Limits, launch: Launch, situation: Situation
) -> Hit | None:
    """Where nothing beat the size in use at the closest launch, nothing is guessed."""
    if why_no_fitted_size(launch, situation) or reader.size_sensitive(launch.kernel, launch.code):
        return None
    model = _closest(reader, device, launch)
    if model is None or model.keeps_default or not model.local_size:
        return None
    safe = sizes.safe_limits(limits, situation.verdict.private_bytes)
    return _hit("nearest", launch, fitting.adapted(model.local_size, model.global_size, launch, safe), _fitted(model))


def for_built_in(
    reader: Reader, device: DeviceId, limits: Limits, launch: Launch, preferred: Group | None, splits: Splits
) -> Hit | None:
    if () in splits and (hit := imported(reader, device, limits, str(launch.config_id), launch.global_size)):
        return hit
    if not (models := most_similar(reader, device, launch)):
        return None
    split = models[0].parameters
    if split not in splits or fitting.items_apart(models[0].global_size, launch.global_size) > _SAME_SPLIT:
        split = fitting.likely_split(splits, limits)
    alike = [model for model in models if model.parameters == split]
    return _with_split("nearest", limits, preferred, splits, split, alike, _fitted(models[0]))


def by_rule(limits: Limits, preferred: Group | None, splits: Splits, missed: Hit) -> Hit:
    """For a built-in of which nothing is stored."""
    split, reason = fitting.likely_split(splits, limits), f"{missed.reason}; using the built-in rule"
    return _with_split("miss", limits, preferred, splits, split, [], reason) or missed


def _with_split(
    status: str,
    limits: Limits,
    preferred: Group | None,
    splits: Splits,
    split: Parameters,
    models: list[Neighbour],
    reason: str,
) -> Hit | None:
    extents = splits[split]
    wishes = [fitting.resemble(model.local_size, model.launch_size, extents, limits) for model in models]
    size = fitting.fit(extents, True, limits, [*wishes, fitting.rule(extents, limits, preferred)])
    return Hit(status, size, sizes.round_up(extents, size), reason, setting=split) if size else None


def _fitted(model: Neighbour) -> str:
    return f"fitted from the tuning at global size {sizes.show(model.global_size)}"


def _hit(status: str, launch: Launch, size: Size | None, reason: str) -> Hit | None:
    return Hit(status, size, sizes.global_to_launch(launch.global_size, size, launch.guarded), reason) if size else None


def imported(reader: Reader, device: DeviceId, limits: Limits, config_id: str, global_size: Size | None) -> Hit | None:
    """A size from ACL's files. They hold no source, so only a built-in has a warrant for one."""
    reason = "imported from ACL's tuner and unmeasured here"
    for size in reader.imported_sizes(config_id, device) if names_a_built_in(config_id) else ():
        if size == (0, 0, 0):
            return Hit("nearest", None, global_size, reason)
        if global_size is None:
            if not sizes.why_illegal(size, size, True, limits):
                return Hit("nearest", size, None, reason)
        elif set(size[len(global_size) :]) <= {1}:
            local_size = size[: len(global_size)]
            if not sizes.why_illegal(local_size, global_size, True, limits):
                return Hit("nearest", local_size, sizes.round_up(global_size, local_size), reason)
    return None
