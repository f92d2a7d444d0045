"""Copying a launch's buffers and images to .npy files, so that it can be replayed as a workload."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from lwstune.opencl.live import Site, image_size, root_of
from lwstune.opencl.programs import Parameter
from lwstune.workload.arguments import Argument, Buffer, Image, Memory
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.images import CHANNEL_TYPES, CHANNELS
from lwstune.workload.key import Launch
from lwstune.workload.problem import Workload, name_launch

_HOST_MAY_NOT_READ = cl.mem_flags.HOST_NO_ACCESS | cl.mem_flags.HOST_WRITE_ONLY


class _Region(NamedTuple):
    handle: Any
    start: int
    nbytes: int
    memory: Memory


class Snapshot:
    """Arguments that share a buffer go on sharing one. Nothing here blocks until `contents` or `save`."""

    def __init__(
        self, args: Sequence[Any], described: Sequence[Argument], signature: Sequence[Parameter] | None
    ) -> None:
        self.args = list(described)
        self.events: list[cl.Event] = []
        self._regions: list[_Region] = []
        self._contents: list[NDArray[Any]] = []
        sharing: dict[int, list[tuple[int, Any, int]]] = {}
        for index, (value, arg) in enumerate(zip(args, described, strict=True)):
            if isinstance(arg, Buffer | Image):
                root, start = root_of(value) if isinstance(arg, Buffer) else (value, 0)
                sharing.setdefault(root.int_ptr, []).append((index, root, start))
        for views in sharing.values():
            first, root, _ = views[0]
            if isinstance(image := described[first], Image):
                channels = (CHANNELS[image.order],) if CHANNELS[image.order] > 1 else ()
                memory = Memory(CHANNEL_TYPES[image.channel_type], image.size[::-1] + channels)
                region = _Region(root, 0, memory.nbytes, memory)
                for index, _, _ in views:
                    self.args[index] = replace(image, memory=len(self._regions))
            else:
                low = min(start for _, _, start in views)
                nbytes = max(start + args[index].size for index, _, start in views) - low
                dtype = (signature and signature[first].dtype) or DTYPES["u8"]
                region = _Region(root, low, nbytes, Memory(dtype.name, (-(-nbytes // dtype.size),)))
                for index, _, start in views:
                    self.args[index] = Buffer(len(self._regions), args[index].size, start - low)
            self._regions.append(region)

    @property
    def nbytes(self) -> int:
        return sum(region.memory.nbytes for region in self._regions)

    @property
    def arrived(self) -> bool:
        return all(event.command_execution_status <= cl.command_execution_status.COMPLETE for event in self.events)

    def start(self, queue: cl.CommandQueue, wait_for: Sequence[cl.Event] | None) -> None:
        for handle, start, nbytes, memory in self._regions:
            host = np.zeros(memory.shape, DTYPES[memory.dtype].numpy)
            where: dict[str, Any] = {"src_offset": start}
            if isinstance(handle, cl.Image):
                where = {"origin": (0,) * len(image_size(handle)), "region": image_size(handle)}
            target = host.reshape(-1).view(np.uint8)[:nbytes]
            ready = wait_for
            if handle.flags & _HOST_MAY_NOT_READ:
                readable = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, nbytes)
                where |= {"offset": 0} if isinstance(handle, cl.Image) else {"byte_count": nbytes}
                ready = [cl.enqueue_copy(queue, readable, handle, wait_for=wait_for, **where)]
                handle, where = readable, {}
            self.events.append(cl.enqueue_copy(queue, target, handle, is_blocking=False, wait_for=ready, **where))
            self._contents.append(host)

    def contents(self) -> list[NDArray[Any]]:
        """What each memory held. It waits for the copies."""
        for event in self.events:
            event.wait()
        return self._contents

    def save(self, folder: Path, site: Site, launch: Launch) -> Workload:
        """Files are named by their contents, so equal ones are stored once. Zeros need no file."""
        memories = []
        for region, host in zip(self._regions, self.contents(), strict=True):
            if not host.reshape(-1).view(np.uint8).any():
                memories.append(replace(region.memory, fill=0))
                continue
            fingerprint = sha256(f"{host.dtype}{host.shape}".encode())
            fingerprint.update(host.data)
            path = folder / f"{fingerprint.hexdigest()[:16]}.npy"
            if not path.exists():
                np.save(path, host)
            memories.append(replace(region.memory, file=str(path)))
        return Workload(
            config_id=name_launch(site.name, tuple(memories), launch.global_size),
            source=site.source,
            kernel=site.name,
            options=site.options,
            global_size=launch.global_size,
            memories=tuple(memories),
            args=tuple(self.args),
            guarded=site.guarded,
            default_size=launch.default_size,
            global_offset=launch.global_offset,
        )
