"""Inside the recorded program: copying each distinct launch, and counting them."""

import atexit
import json
import os
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyopencl as cl

from lwstune.capture import hooks
from lwstune.capture.entries import suite_entry
from lwstune.errors import InputError, LwstuneError
from lwstune.opencl.live import Site
from lwstune.opencl.programs import Parameter, compile_context, parameters
from lwstune.opencl.snapshot import Snapshot
from lwstune.workload.device import DeviceId, identify
from lwstune.workload.key import Launch
from lwstune.workload.sizes import round_up

MAX_LAUNCHES = 1000


@dataclass(eq=False)
class _Captured:
    site: Site
    launch: Launch
    device: DeviceId
    signature: list[Parameter] | None
    entry: dict[str, Any] | None = None
    varying: set[int] = field(default_factory=set)
    count: int = 0


class Recorder:
    """It never waits for the device while the program runs, which could deadlock on a user event."""

    def __init__(self, folder: str, max_bytes: int) -> None:
        self._folder, self._max_bytes = Path(folder), max_bytes
        self._bytes = 0
        self._captured: dict[tuple[str, str], _Captured] = {}
        self._skipped: Counter[str] = Counter()
        self._copying: list[tuple[_Captured, Snapshot]] = []
        self._lock = threading.RLock()

    def before(
        self,
        site: Site | str,
        kernel: Any,
        queue: Any,
        global_size: Any,
        local_size: Any,
        args: Sequence[Any],
        keywords: dict[str, Any],
    ) -> Any:
        with self._lock:
            try:
                if isinstance(site, str):
                    raise InputError(site)
                self._capture(site, queue, global_size, local_size, args, keywords).count += 1
            except (LwstuneError, cl.Error, TypeError, ValueError, MemoryError) as error:
                self._skipped[f"{kernel.function_name}: {error}"] += 1
            if self._save_copies():
                self.write_manifest()  # now, in case the program never reaches a clean exit
        return local_size

    def _capture(
        self, site: Site, queue: Any, global_size: Any, local_size: Any, args: Sequence[Any], keywords: dict[str, Any]
    ) -> _Captured:
        if any(arg is hooks.UNSET for arg in args):
            raise InputError("some arguments were not given by set_args or set_arg")
        own_size = None if local_size is None else tuple(map(int, local_size))
        if own_size and keywords.get("g_times_l"):
            global_size = [groups * local for groups, local in zip(global_size, own_size, strict=True)]
        described = site.describe(args)
        launch = site.launch(global_size, described, keywords.get("global_offset"))._replace(default_size=own_size)
        if captured := self._captured.get((launch.code, launch.key)):
            captured.varying |= {index for index, _ in set(launch.scalars) ^ set(captured.launch.scalars)}
            return captured
        if round_up(launch.global_size, own_size) != launch.global_size:
            raise InputError("its local size does not divide its global size")
        if len(self._captured) >= MAX_LAUNCHES:
            raise InputError(f"the recording already has {MAX_LAUNCHES} distinct launches")
        signature = parameters(compile_context(queue.context).kernel(site.source, site.options, site.name))
        snapshot = Snapshot(args, described, signature)
        if self._bytes + snapshot.nbytes > self._max_bytes:
            raise InputError(
                f"its buffers would pass the size cap of {self._max_bytes / 2**20:g} MiB; raise --max-size"
            )
        snapshot.start(queue, keywords.get("wait_for"))
        self._bytes += snapshot.nbytes
        keywords["wait_for"] = [*(keywords.get("wait_for") or ()), *snapshot.events]
        captured = self._captured[launch.code, launch.key] = _Captured(site, launch, identify(queue.device), signature)
        self._copying.append((captured, snapshot))
        return captured

    def _save_copies(self, wait: bool = False) -> bool:
        """Write out the copies that have arrived. Returns whether there were any."""
        arrived = [pair for pair in self._copying if wait or pair[1].arrived]
        for captured, snapshot in arrived:
            self._copying.remove((captured, snapshot))
            try:
                captured.entry = suite_entry(snapshot.save(self._folder, captured.site, captured.launch))
            except (cl.Error, OSError) as error:
                self._skipped[f"{captured.site.name}: {error}"] += captured.count
        return bool(arrived)

    def finish(self) -> None:
        with self._lock:
            self._save_copies(wait=True)
            self.write_manifest()

    def write_manifest(self) -> None:
        launches = [
            {
                "key": "/".join(key),
                "entry": captured.entry,
                "source": captured.site.source,
                "names": [parameter.name for parameter in captured.signature or ()],
                "varying": sorted(captured.varying),
                "count": captured.count,
                "device": captured.device,
            }
            for key, captured in self._captured.items()
            if captured.entry is not None
        ]
        draft = self._folder / f"{os.getpid()}.draft"
        try:
            draft.write_text(json.dumps({"launches": launches, "skipped": self._skipped}))
            draft.replace(draft.with_suffix(".json"))
        except OSError as error:  # such as a process that outlives the recording; the program must go on
            self._skipped[f"the recording could not be written: {error}"] += 1


def record(folder: str, max_bytes: int) -> None:
    recorder = Recorder(folder, max_bytes)
    hooks.install(recorder.before)
    atexit.register(recorder.finish)
