"""Giving a pyopencl program's launches their stored sizes, from inside it."""

import atexit
import os
import sys
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from lwstune.capture import hooks, journal
from lwstune.capture.summary import OWN_SIZE, Outcome, Summary
from lwstune.opencl.live import Site
from lwstune.opencl.site_sizes import UNSEEN, SiteSizes
from lwstune.runtime.dbfile import PathLike
from lwstune.runtime.hit import Hit, miss
from lwstune.runtime.tunings import Tunings, open_tunings
from lwstune.workload.key import Size

_KEEPS_OWN = miss(OWN_SIZE)


@lru_cache(maxsize=4096)
def _sizes_of(site: Site, own_size: Size | None, tunings: Tunings) -> SiteSizes:
    return SiteSizes(replace(site, default_size=own_size), tunings)


class Applier:
    """Counts launches: those that hit, and the others by kernel and reason."""

    def __init__(self, tunings: Tunings) -> None:
        self.tunings = tunings
        self.hits = 0
        self.changed = 0  # of the hits
        self.misses: defaultdict[tuple[str, str], int] = defaultdict(int)
        self.journal: journal.Writer | None = None
        self._keep_own_sizes = os.environ.get("LWSTUNE_KEEP_OWN_SIZES") == "1"
        self._served_beneath = os.environ.get("LWSTUNE_PLAN_OF")  # by the C library, under `lwstune run`

    def choose(self, call: hooks.Call) -> object:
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
            if self.journal:
                self.journal.add(self.journal.named_counter(name, reason))
            return call.local_size
        changed = hit.local_size != own_size
        self.hits += 1
        self.changed += changed
        if self.journal:
            self.journal.add(self.journal.named_counter(name), Outcome.CHANGED if changed else Outcome.KEPT)
        return call.local_size if self._served_beneath == self.tunings.path else hit.local_size

    def _look_up(self, call: hooks.Call, site: Site, own_size: Size | None) -> Hit:
        if own_size and (
            self._keep_own_sizes
            or call.keywords.get("g_times_l")
            or not self.tunings.may_replace_own_size(site.name, site.code, site.options)
        ):
            return _KEEPS_OWN
        sizes, offset = _sizes_of(site, own_size, self.tunings), call.keywords.get("global_offset")
        try:
            return sizes.recall(call.queue, tuple(call.global_size), call.args, offset)
        except UNSEEN:
            return sizes.resolve(call.kernel, call.queue, call.global_size, call.args, offset)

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


def apply_for_run(tunings: str, folder: str) -> None:
    """What `lwstune run` does to a program where there is no C library."""
    applier = apply(tunings)
    if os.path.isdir(folder):  # a process may outlive `run`
        applier.journal = journal.Writer(Path(folder))
