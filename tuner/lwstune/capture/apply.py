"""Giving a program's launches their stored sizes."""

import atexit
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from lwstune.capture import hooks
from lwstune.opencl.live import Site
from lwstune.opencl.site_sizes import UNSEEN, SiteSizes
from lwstune.runtime.dbfile import PathLike
from lwstune.runtime.hit import Hit
from lwstune.runtime.tunings import Tunings, open_tunings

_OWN_SIZE = "the program chose its own local size"
_site_sizes = lru_cache(maxsize=4096)(SiteSizes)


class Applier:
    """Counts launches: those that hit, and the others by kernel and reason."""

    def __init__(self, tunings: Tunings) -> None:
        self.tunings = tunings
        self.hits = 0
        self.misses: defaultdict[tuple[str, str], int] = defaultdict(int)

    def choose(
        self,
        site: Site | str,
        kernel: Any,
        queue: Any,
        global_size: Any,
        local_size: Any,
        args: Sequence[Any],
        keywords: dict[str, Any],
    ) -> Any:
        if isinstance(site, str):
            self.misses[kernel.function_name, site if local_size is None else _OWN_SIZE] += 1
            return local_size
        reason = _OWN_SIZE
        if local_size is None:
            offset = keywords.get("global_offset") if keywords else None
            sizes = _site_sizes(site, self.tunings)
            try:
                hit = sizes.recall(queue, tuple(global_size), args, offset)
            except UNSEEN:
                hit = self._resolve(sizes, kernel, queue, global_size, args, offset)
            if hit.status != "miss":
                self.hits += 1
                return hit.local_size
            reason = hit.reason
        self.misses[site.name, reason] += 1
        return local_size

    def _resolve(self, sizes: SiteSizes, *launch: Any) -> Hit:
        try:
            return sizes.resolve(*launch)
        except UNSEEN as error:  # pyopencl will judge the launch itself
            return Hit("miss", reason=str(error))

    def summary(self) -> str:
        total = self.hits + sum(self.misses.values())
        lines = [f"lwstune: {self.hits} of {total} launches hit a stored size in {self.tunings.path}"]
        for (name, reason), count in sorted(self.misses.items(), key=lambda item: -item[1]):
            lines.append(f"  {count} missed in {name}: {reason.removesuffix(f' (read {self.tunings.path})')}")
        return "\n".join(lines)


_active: list[Applier] = []


def apply(tunings: Tunings | PathLike | None = None, *, report: bool = True) -> Applier:
    """From now on, launches that leave the local size to the driver get the stored one.

    Call it before building programs. With `report`, the counts go to standard error at exit.
    """
    if not _active:
        _active.append(applier := Applier(open_tunings(tunings)))
        hooks.install(applier.choose)
        if report:
            atexit.register(lambda: print(applier.summary(), file=sys.stderr))
    elif tunings is not None:
        _active[0].tunings = open_tunings(tunings)
    return _active[0]
