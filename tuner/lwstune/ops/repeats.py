"""Launching an operator that is not bound. Validation takes ten launches' time, so it is done once for like calls."""

import os
from collections.abc import Callable, Hashable
from functools import lru_cache
from threading import get_ident
from typing import Any, NamedTuple

import pyopencl.array as cl_array

from lwstune.ops.bound import Array, Call, Launcher, all_aligned, place_of

_MOST_KEPT = 512


class _Validated(NamedTuple):
    launcher: Launcher
    places: list[int]  # of its arrays among the arguments. An output that is made for it comes after them, at -1
    out_place: int
    out_form: tuple[Any, Any, Any]  # the queue, shape and type


_validated: dict[Hashable, _Validated] = {}


@lru_cache(maxsize=_MOST_KEPT)
def _kept_launcher(thread: int, *key: Any) -> list[Launcher]:
    """Making a kernel object takes as long as fifty launches."""
    return []


def launch_once(binder: Callable[..., Call], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Array:
    given = [*args, *kwargs.values()]
    # All that validation looks at. An allocation or a list of events counts by where it first appears.
    form: list[Any] = [binder, get_ident(), kwargs.get("tunings") or os.environ.get("LWSTUNE_DB"), *kwargs]
    seen: dict[int, int] = {}
    for each in given:
        if isinstance(each, Array) and (data := each.base_data) is not None:
            allocation, start, aligned = place_of(data)
            first = seen.setdefault(allocation, len(form)), seen.setdefault(id(each.events), len(form))
            form += first, start, aligned, each.offset, each.shape, each.strides, each.dtype, each.queue, each.context
        else:
            form += type(each), each
    try:
        known = _validated.get(key := tuple(form))
    except TypeError:  # a list, or an array inside an epilogue
        known, key = None, ()

    if known and not known.launcher.outdated:
        launcher, places, out_place, out_form = known
        if out_place < 0:
            given.append(cl_array.empty(*out_form, allocator=given[places[0]].allocator))
        out: Array = given[out_place]
        launcher.point_at([given[at] for at in places], out)
    else:
        operation, arrays, out, queue, tunings = binder(*args, **kwargs)
        kept = _kept_launcher(get_ident(), *(setup := (operation, queue, tunings, all_aligned(arrays))))
        if not kept or kept[0].outdated:
            kept[:] = [Launcher(*setup)]
        launcher = kept[0]
        if key:
            if len(_validated) >= _MOST_KEPT:
                _validated.clear()
            place = {id(each): at for at, each in enumerate(given)}
            places = [place.get(id(array), -1) for array in arrays]
            _validated[key] = _Validated(launcher, places, place.get(id(out), -1), (queue, out.shape, out.dtype))
        launcher.point_at(arrays, out)
    launcher()
    return out
