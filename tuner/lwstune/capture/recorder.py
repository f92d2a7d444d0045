"""Recording through the pyopencl hooks, for an installation without the C library. It writes the same journal."""

import atexit
import threading
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

import pyopencl as cl

from lwstune.capture import hooks, journal
from lwstune.errors import InputError, LwstuneError
from lwstune.opencl.live import Site
from lwstune.opencl.snapshot import Snapshot
from lwstune.workload.arguments import Argument, Buffer, Image, Scalar
from lwstune.workload.device import identify

_MAX_LAUNCHES = 1000
_MAX_VALUES, _SPACING = 32, 16
_SAMPLED_LAUNCHES = (1, 2, 4, 16, 64)  # the first is often not like the rest


@dataclass
class _Distinct:
    counter: int
    count: int = 0
    values: defaultdict[int, set[Hashable]] = field(default_factory=lambda: defaultdict(set))  # by argument
    combinations: set[Hashable] = field(default_factory=set)
    next_values: int = 0  # the launch whose scalars are written next, if `combinations` is full

    def are_values_due(self, values: dict[int, str]) -> bool:
        """The first combinations, any with a new value, and from then on launches ever further apart."""
        if is_due := len(self.combinations) == _MAX_VALUES and self.count >= self.next_values:
            self.next_values = self.count + self.count // _SPACING
        for position, value in values.items():
            is_due |= _is_new(self.values[position], value)
        return _is_new(self.combinations, tuple(values.values())) or is_due


def _is_new(seen: set[Hashable], value: Hashable) -> bool:
    if is_new := len(seen) < _MAX_VALUES and value not in seen:
        seen.add(value)
    return is_new


def _as_sampled(arg: Argument) -> dict[str, Any]:
    if isinstance(arg, Buffer | Image):
        return {"region": arg.memory, "start": getattr(arg, "offset", 0)}
    return {"value": arg.packed.hex()} if isinstance(arg, Scalar) else {}


class Recorder:
    """It never waits for the device while the program runs, which could deadlock on a user event."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._journal = journal.Writer(folder)
        # Later samples have a cap of their own, so that they take no room from another launch's first.
        self._room = {"first": max_bytes, "later": max_bytes}
        self._distinct: dict[tuple[str, str], _Distinct] = {}
        self._copying: list[tuple[int, Snapshot]] = []
        self._lock = threading.RLock()
        for name in ("sources", "data"):
            (folder / name).mkdir(exist_ok=True)

    def before(self, call: hooks.Call) -> Any:
        with self._lock:
            try:
                counter = self._observe(call)
            except (LwstuneError, cl.Error, TypeError, ValueError, MemoryError, OSError) as error:
                counter = self._journal.named_counter(call.kernel.function_name, str(error))
            self._journal.add(counter)
            self.save_copies()
        return call.local_size

    def _observe(self, call: hooks.Call) -> int:
        if isinstance(call.site, str):
            raise InputError(call.site)
        if any(arg is hooks.UNSET for arg in call.args):
            raise InputError("some arguments were not given by set_args or set_arg")
        described = call.site.describe(call.args)
        distinct = self._find(call, call.site, described)
        values = {position: arg.packed.hex() for position, arg in enumerate(described) if isinstance(arg, Scalar)}
        if distinct.are_values_due(values):
            self._journal.write(distinct.counter, {"type": "values", "values": values})
        distinct.count += 1
        if distinct.count in _SAMPLED_LAUNCHES:
            self._copy(call, distinct, Snapshot(call.args, described, None))
        return distinct.counter

    def _find(self, call: hooks.Call, site: Site, described: tuple[Argument, ...]) -> _Distinct:
        launch = site.launch(call.extents, described, call.offset)._replace(default_size=call.own_size)
        if (key := (launch.code, launch.key)) not in self._distinct:
            if len(self._distinct) >= _MAX_LAUNCHES:
                raise InputError("limit")
            self._save_once(f"sources/{launch.code}.cl", site.source.encode())
            sizes = launch.global_size, launch.arguments, launch.default_size, launch.global_offset
            line = {"type": "launch", "identity": [launch.kernel, launch.options, *sizes], "code": launch.code}
            self._distinct[key] = _Distinct(self._journal.new_counter(line | {"device": identify(call.queue.device)}))
        return self._distinct[key]

    def _copy(self, call: hooks.Call, distinct: _Distinct, snapshot: Snapshot) -> None:
        turn = "first" if distinct.count == 1 else "later"
        if snapshot.nbytes > self._room[turn]:
            self._journal.write(distinct.counter, {"type": "failure", "reason": "cap"})
            return
        self._room[turn] -= snapshot.nbytes
        snapshot.start(call.queue, call.keywords.get("wait_for"))
        call.keywords["wait_for"] = [*(call.keywords.get("wait_for") or ()), *snapshot.events]
        self._copying.append((distinct.counter, snapshot))

    def _save_once(self, name: str, contents: Any) -> None:
        if not (path := self._journal.folder / name).exists():
            path.write_bytes(contents)

    def _save_region(self, contents: Any) -> dict[str, Any]:
        name = sha256(contents).hexdigest()[:32] if contents.any() else ""
        if name:
            self._save_once(f"data/{name}", contents)
        return {"start": 0, "length": contents.nbytes, "file": name}

    def save_copies(self, wait: bool = False) -> None:
        """Write out the copies that have arrived."""
        with self._lock:
            for counter, snapshot in [pair for pair in self._copying if wait or pair[1].arrived]:
                self._copying.remove((counter, snapshot))
                try:
                    regions = [self._save_region(contents) for contents in snapshot.contents()]
                except (cl.Error, OSError) as error:
                    self._journal.write(counter, {"type": "failure", "reason": str(error)})
                    continue
                arguments = [_as_sampled(arg) for arg in snapshot.args]
                self._journal.write(counter, {"type": "sample", "ns": 0, "arguments": arguments, "regions": regions})


def record(folder: str, max_bytes: int) -> None:
    recorder = Recorder(Path(folder), max_bytes)
    hooks.install(recorder.before)
    hooks.after_waiting(recorder.save_copies)  # a worker of a pool is ended without its exit handlers
    atexit.register(recorder.save_copies, wait=True)
