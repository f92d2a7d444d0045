"""Inside the recorded program: copying each distinct launch, and adding up device time."""

import atexit
import json
import os
import threading
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyopencl as cl

from lwstune.capture import hooks
from lwstune.capture.entries import suite_entry
from lwstune.errors import InputError, LwstuneError
from lwstune.identity import Launch
from lwstune.live import Site
from lwstune.programs import Parameter, compile_context, parameters
from lwstune.sizes import round_up
from lwstune.snapshot import Snapshot

MAX_LAUNCHES = 1000


@dataclass
class _Captured:
    site: Site
    launch: Launch
    signature: list[Parameter] | None
    snapshot: Snapshot | None
    entry: dict[str, Any] | None = None
    varying: set[int] = field(default_factory=set)
    count: int = 0
    device_ns: int = 0


class Recorder:
    """It never waits for the device while the program runs, which could deadlock on a user event."""

    def __init__(self, folder: str, max_bytes: int) -> None:
        self._folder, self._max_bytes = Path(folder), max_bytes
        self._bytes = 0
        self._captured: dict[tuple[str, str], _Captured] = {}
        self._skipped: Counter[str] = Counter()
        self._running: deque[tuple[_Captured, cl.Event]] = deque()
        self._current = threading.local()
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
            self._current.captured = None
            try:
                if isinstance(site, str):
                    raise InputError(site)
                self._current.captured = self._capture(site, queue, global_size, local_size, args, keywords)
            except (LwstuneError, cl.Error, TypeError, ValueError, MemoryError) as error:
                self._skipped[f"{kernel.function_name}: {error}"] += 1
        return local_size

    def after(self, event: cl.Event) -> None:
        with self._lock:
            if captured := getattr(self._current, "captured", None):
                captured.count += 1
                self._running.append((captured, event))
                self._current.captured = None
            if self._collect():
                self.write_manifest()  # now, in case the program never reaches a clean exit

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
        captured = self._captured[launch.code, launch.key] = _Captured(site, launch, signature, snapshot)
        return captured

    def _collect(self, wait: bool = False) -> bool:
        """Account for the launches that have ended. Returns whether any was new."""
        new = False
        while self._running and (
            wait or self._running[0][1].command_execution_status <= cl.command_execution_status.COMPLETE
        ):
            captured, event = self._running.popleft()
            try:
                event.wait()
                if captured.snapshot is not None:
                    snapshot, captured.snapshot = captured.snapshot, None
                    captured.entry = suite_entry(snapshot.save(self._folder, captured.site, captured.launch))
                    new = True
                if event.command_queue.properties & cl.command_queue_properties.PROFILING_ENABLE:
                    captured.device_ns += event.profile.end - event.profile.start
            except (cl.Error, OSError) as error:
                self._skipped[f"{captured.site.name}: {error}"] += 1
        return new

    def finish(self) -> None:
        with self._lock:
            self._collect(wait=True)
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
                "device_ns": captured.device_ns,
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


def _profile_every_queue() -> None:
    plain_init = cl.CommandQueue.__init__

    def init(queue: Any, context: Any, device: Any = None, properties: Any = None) -> None:
        if properties is None or isinstance(properties, int):
            properties = (properties or 0) | cl.command_queue_properties.PROFILING_ENABLE
        plain_init(queue, context, device, properties)

    hooks.patch(cl.CommandQueue, "__init__", init)


def record(folder: str, max_bytes: int) -> None:
    recorder = Recorder(folder, max_bytes)
    hooks.install(recorder.before, recorder.after)
    _profile_every_queue()
    atexit.register(recorder.finish)
