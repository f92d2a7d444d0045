"""A workload set up on the device, ready to be launched at any size."""

from dataclasses import dataclass, field

import pyopencl as cl

from lwstune.errors import InputError
from lwstune.measure.device_queue import DeviceQueue
from lwstune.measure.memory import Allocator, Block
from lwstune.measure.protocol import BASELINE, TODAY, YARDSTICK, Baseline, Trial
from lwstune.measure.signature import check_arguments
from lwstune.opencl.programs import kernel_limits, parameters
from lwstune.workload.arguments import Buffer, Image, Local, Sampler, Scalar
from lwstune.workload.key import Size
from lwstune.workload.problem import Workload
from lwstune.workload.sizes import Limits, round_up


class Refused(Exception):
    """This size cannot be launched, though others may be."""


@dataclass
class _Version:
    kernel: cl.Kernel
    global_size: Size
    guarded: bool
    global_offset: Size | None = None
    arguments: list[object] = field(default_factory=list)  # a kernel does not keep them alive
    sized_locals: list[tuple[int, Local]] = field(default_factory=list)
    spare_local_bytes: int = 0


class Launcher:
    def __init__(self, device_queue: DeviceQueue, allocator: Allocator, workload: Workload) -> None:
        self.device_queue, self.workload = device_queue, workload
        self._allocator = allocator
        kernel = device_queue.programs.kernel(workload.source, workload.options, workload.kernel)
        check_arguments(kernel, workload)
        self._signature = parameters(kernel)
        images = {arg.memory: arg for arg in workload.args if isinstance(arg, Image)}
        allocator.recycle()
        self.blocks = [
            Block(device_queue, allocator, memory, i, images.get(i)) for i, memory in enumerate(workload.memories)
        ]
        self._versions = {TODAY: self._bind(kernel, workload.global_size, workload.guarded)}

    def add_baseline(self, baseline: Baseline) -> None:
        kernel = self.device_queue.programs.kernel(baseline.source, baseline.options, baseline.kernel)
        check_arguments(kernel, self.workload)
        self._versions[BASELINE] = self._bind(kernel, baseline.global_size, baseline.guarded)

    def add_yardstick(self) -> Trial:
        kernel, device = self.device_queue.yardstick, self.device_queue.device
        width = min(256, kernel_limits(kernel, device).max_items)
        nbytes = min(self.workload.bytes_moved // 2, device.max_mem_alloc_size, device.global_mem_size // 8)
        items = max(nbytes // 16 // width, 1) * width
        if YARDSTICK not in self._versions:
            buffers = [self._allocator.take(16 * items) for _ in range(2)]
            for index, buffer in enumerate(buffers):
                cl.enqueue_fill_buffer(self.device_queue.queue, buffer, b"\x5a" * 16, 0, 16 * items)
                kernel.set_arg(index, buffer)
            self._versions[YARDSTICK] = _Version(kernel, (items,), False)
        return Trial(YARDSTICK, (width,))

    def limits(self, version: str) -> Limits:
        return kernel_limits(self._versions[version].kernel, self.device_queue.device)

    def name_of(self, block: Block) -> str:
        """How a message names a block: by the first argument that points into it."""
        memory = self.blocks.index(block)
        index = next(
            i for i, arg in enumerate(self.workload.args) if isinstance(arg, Buffer | Image) and arg.memory == memory
        )
        return f"argument `{self._signature[index].name}`" if self._signature else f"argument {index}"

    def enqueue(self, trial: Trial) -> cl.Event:
        version, size = self._versions[trial.version], trial.local_size
        if version.sized_locals:
            if size is None:
                raise Refused("local memory sized by the work-group needs a known size")
            needed = sum(local.bytes_for(size) for _, local in version.sized_locals)
            if needed > version.spare_local_bytes:  # PoCL aborts instead of refusing
                raise Refused(f"needs {needed} bytes of local memory, and {version.spare_local_bytes} are free")
            for index, local in version.sized_locals:
                version.kernel.set_arg(index, cl.LocalMemory(local.bytes_for(size)))  # type: ignore[arg-type]
        global_size = round_up(version.global_size, size) if version.guarded else version.global_size
        try:
            return cl.enqueue_nd_range_kernel(
                self.device_queue.queue, version.kernel, global_size, size, version.global_offset
            )
        except cl.Error as error:
            raise Refused(str(error)) from None

    def _bind(self, kernel: cl.Kernel, global_size: Size, guarded: bool) -> _Version:
        device = self.device_queue.device
        version = _Version(kernel, global_size, guarded, self.workload.global_offset)
        static = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, device)
        version.spare_local_bytes = device.local_mem_size - static
        for index, arg in enumerate(self.workload.args):
            if isinstance(arg, Local) and arg.per_item:
                version.sized_locals.append((index, arg))
                continue
            if isinstance(arg, Local):
                version.spare_local_bytes -= arg.nbytes
                if version.spare_local_bytes < 0:
                    raise InputError(
                        f"args[{index}]: the device has {device.local_mem_size} bytes of local memory; use less"
                    )
            try:
                version.arguments.append(value := self._value(index))
                kernel.set_arg(index, value)  # type: ignore[arg-type]
            except cl.Error as error:
                raise InputError(f"args[{index}]: the device refuses it ({error}); check its size and offset") from None
        return version

    def _value(self, index: int) -> object:
        match self.workload.args[index]:
            case Buffer(memory, nbytes, offset):
                block = self.blocks[memory]
                # With its canary, a __constant buffer might pass the device's limit for those.
                whole = nbytes == block.memory.nbytes and not (self._signature and self._signature[index].constant)
                return block.buffer if whole else block.buffer.get_sub_region(offset, nbytes)
            case Image(memory):
                return self.blocks[memory].image
            case Sampler(normalized, addressing, filter_mode):
                modes = (getattr(cl.addressing_mode, addressing.upper()), getattr(cl.filter_mode, filter_mode.upper()))
                return cl.Sampler(self.device_queue.queue.context, normalized, *modes)
            case Local(nbytes):
                return cl.LocalMemory(nbytes)
            case Scalar() as scalar:
                return scalar.packed
        return None
