"""Giving a pyopencl program's launches their stored sizes, from inside it."""

import atexit
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl as cl

from lwstune.capture import hooks
from lwstune.capture.summary import OWN_SIZE, Summary
from lwstune.opencl.live import Site
from lwstune.opencl.site_sizes import UNSEEN, SiteSizes
from lwstune.runtime.dbfile import PathLike
from lwstune.runtime.hit import Hit, miss
from lwstune.runtime.reader import Reader
from lwstune.runtime.tunings import Tunings, open_tunings
from lwstune.workload.key import Size

if TYPE_CHECKING:
    from lwstune.opencl.site_variants import LiveVariant, SiteVariants

_REMEMBERED_KERNELS = 4096
_KEEPS_OWN = miss(OWN_SIZE)
_IMMUTABLE = (cl.MemoryObjectHolder, cl.Sampler, np.number, int, float, bytes, type(None))
_PLAIN_KEYWORDS = {"global_offset", "wait_for", "g_times_l", "allow_empty_ndrange"}


@lru_cache(maxsize=_REMEMBERED_KERNELS)
def _sizes_of(site: Site, own_size: Size | None, tunings: Tunings) -> SiteSizes:
    return SiteSizes(replace(site, default_size=own_size), tunings, unedited=True)


@lru_cache(maxsize=256)
def _variants_of(site: Site, own_size: Size | None, context: cl.Context, tunings: Tunings) -> "SiteVariants":
    from lwstune.opencl.site_variants import SiteVariants  # only a program with variants pays for its imports

    return SiteVariants(replace(site, default_size=own_size), context, tunings)


def _still_hold_what_was_set(site: Site, args: Sequence[Any]) -> bool:
    """Whether setting them again gives the same bytes. `set_arg` converts no number to its declared type."""
    return all(
        isinstance(arg, _IMMUTABLE) and (declared is None or getattr(arg, "dtype", declared) == declared)
        for arg, declared in zip(args, site.declared or [None] * len(args), strict=True)
    )


class Applier:
    """Counts launches: those that hit, and the others by kernel and reason."""

    def __init__(self, tunings: Tunings) -> None:
        self.tunings = tunings
        self.hits = 0
        self.changed = 0  # of the hits
        self.misses: defaultdict[tuple[str, str], int] = defaultdict(int)
        self._simple: dict[Site | str, SiteSizes] = {}  # kernels whose hits need only be counted
        self._keep_own_sizes = os.environ.get("LWSTUNE_KEEP_OWN_SIZES") == "1"
        self._served_beneath = os.environ.get("LWSTUNE_PLAN_OF")  # by the C library, under `lwstune run`

    def choose(self, call: hooks.Call) -> object:
        site, _, queue, global_size, local_size, args, keywords, _ = call
        if local_size is None and not keywords and (sizes := self._simple.get(site)):
            try:
                hit = sizes.recall(queue, global_size, args, None)
            except UNSEEN:
                pass
            else:
                if hit.status != "miss" and sizes.tunings is self.tunings:
                    self.hits += 1
                    self.changed += hit.local_size is not None
                    return hit.local_size
        return self._choose(call)

    def _choose(self, call: hooks.Call) -> object:
        own_size = None
        if isinstance(call.site, str):
            name, hit = call.kernel.function_name, miss(call.site) if call.local_size is None else _KEEPS_OWN
        else:
            name = call.site.name
            try:
                own_size = call.own_size
                hit = self._look_up(call, call.site, own_size)
            except (*UNSEEN, ValueError) as error:  # pyopencl will judge the launch itself
                hit = miss(str(error))
        if hit.status == "miss":
            reason = hit.reason.removesuffix(f" (read {self.tunings.path})")
            self.misses[name, reason] += 1
            return call.local_size
        changed = hit.local_size != own_size
        if self._served_beneath == self.tunings.path:
            self._count_hit(changed)
            return call.local_size
        if (variant := self._variant(call, hit, own_size)) is None:
            self._count_hit(changed)
            return hit.local_size

        def enqueue() -> cl.Event | None:
            event = variant.enqueue(call.queue, call.args, call.keywords.get("wait_for"))
            self._count_hit(changed or event is not None)
            return event

        return hooks.Substitute(enqueue, hit.local_size)

    def _variant(self, call: hooks.Call, hit: Hit, own_size: Size | None) -> "LiveVariant | None":
        site = call.site
        if isinstance(site, str) or not self.tunings.about_code(Reader.has_variants, site.name, site.code):
            return None
        if call.keywords.get("g_times_l") or not call.keywords.keys() <= _PLAIN_KEYWORDS:
            return None
        if call.set_earlier and not _still_hold_what_was_set(site, call.args):
            return None
        variants = _variants_of(site, own_size, call.kernel.context, self.tunings)
        found = variants.find(hit, call.global_size, call.args, call.offset)
        return None if isinstance(found, str) else found

    def _count_hit(self, changed: bool) -> None:
        self.hits += 1
        self.changed += changed

    def _look_up(self, call: hooks.Call, site: Site, own_size: Size | None) -> Hit:
        if own_size and (self._keep_own_sizes or call.keywords.get("g_times_l")):
            return _KEEPS_OWN
        sizes, offset = _sizes_of(site, own_size, self.tunings), call.keywords.get("global_offset")
        try:
            return sizes.recall(call.queue, tuple(call.global_size), call.args, offset)
        except UNSEEN:
            if own_size is None:
                self._note_if_simple(site, sizes)
            return sizes.resolve(call.kernel, call.queue, call.global_size, call.args, offset)

    def _note_if_simple(self, site: Site, sizes: SiteSizes) -> None:
        self._simple.pop(site, None)
        if len(self._simple) >= _REMEMBERED_KERNELS:
            self._simple.clear()
        if not (self._served_beneath or self.tunings.about_code(Reader.has_variants, site.name, site.code)):
            self._simple[site] = sizes

    def summary(self) -> str:
        return "\n".join(Summary(self.changed, self.hits - self.changed, self.misses).lines(self.tunings.path))


_active: list[Applier] = []


def apply(tunings: Tunings | PathLike | None = None, *, report: bool = True) -> Applier:
    """From now on, launches get the stored size. A program's own is replaced only where that is known to be safe.

    Call it before building programs. With `report`, the counts go to standard error at exit.
    """
    if not _active:
        _active.append(applier := Applier(open_tunings(tunings)))
        hooks.install(applier.choose)
        if report and "LWSTUNE_JOURNAL" not in os.environ:  # or else `lwstune run` reports, for all processes
            atexit.register(lambda: print(applier.summary(), file=sys.stderr))
    elif tunings is not None:
        _active[0].tunings = open_tunings(tunings)
    return _active[0]
