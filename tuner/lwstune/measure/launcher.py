"""A workload's buffers and kernels on the device, ready to be launched with any Config."""

from dataclasses import dataclass

import pyopencl as cl

from lwstune.errors import InputError
from lwstune.measure.launch import ConcreteLaunch, Refused, concrete_launch, default_config
from lwstune.measure.memory import Allocator, Block
from lwstune.measure.probes import DataSet
from lwstune.measure.protocol import Code, Trial
from lwstune.measure.roles import Roles
from lwstune.measure.signature import check_arguments
from lwstune.opencl.programs import kernel_limits, parameters
from lwstune.workload.arguments import Argument, Buffer, Image, Local, Sampler, Scalar
from lwstune.workload.config import Config
from lwstune.workload.problem import Workload
from lwstune.workload.sizes import Limits


@dataclass(frozen=True)
class _BoundKernel:
    kernel: cl.Kernel
    arguments: list[object]  # a kernel does not keep them alive
    fixed_local_bytes: int


class Launcher:
    """Several versions of the workload, each under its Code, share the buffers."""

    def __init__(self, allocator: Allocator, workload: Workload, roles: Roles) -> None:
        self.device_queue, self.workload, self.roles = allocator.device_queue, workload, roles
        self._allocator = allocator
        self._local_mem_size = self.device_queue.device.local_mem_size
        self._workloads: dict[Code, Workload] = {"today": workload}
        self._kernels: dict[tuple[Code, str, tuple[str, ...]], _BoundKernel] = {}
        self._launches: dict[Trial, tuple[ConcreteLaunch, _BoundKernel]] = {}
        self._scalars: dict[int, bytes] = {}  # in place of the workload's
        # Before any memory is spent on arguments that may not fit.
        check_arguments(self.device_queue.programs.kernel(workload.source, workload.options, workload.kernel), workload)
        images = {arg.memory: arg for arg in workload.args if isinstance(arg, Image)}
        allocator.start_workload(trusted=workload.built_in is not None)
        self.blocks = [
            Block(allocator, memory, role.layout, number, images.get(number))
            for number, (memory, role) in enumerate(zip(workload.memories, roles.memories, strict=True))
        ]

    def add(self, code: Code, workload: Workload) -> Trial:
        """Returns the trial of that version as its program launches it."""
        self._workloads[code] = workload
        return self.default_trial(code)

    def add_yardstick(self) -> Trial:
        kernel, device = self.device_queue.yardstick, self.device_queue.device
        width = min(256, kernel_limits(kernel, device).max_items)
        trial = Trial("yardstick", Config((width,)))
        if trial not in self._launches:
            nbytes = min(self.workload.bytes_moved // 2, device.max_mem_alloc_size, device.global_mem_size // 8)
            items = max(nbytes // 16 // width, 1) * width
            buffers = [self._allocator.take(16 * items) for _ in range(2)]
            for index, buffer in enumerate(buffers):
                cl.enqueue_fill_buffer(self.device_queue.queue, buffer, b"\x5a" * 16, 0, 16 * items)
                kernel.set_arg(index, buffer)
            self._launches[trial] = ConcreteLaunch("", (), (items,), (width,)), _BoundKernel(kernel, [*buffers], 0)
        return trial

    def limits(self, code: Code) -> Limits:
        workload = self._workloads[code]
        return kernel_limits(self._bound(code, workload.source, workload.options).kernel, self.device_queue.device)

    def default_trial(self, code: Code) -> Trial:
        return Trial(code, default_config(self._workloads[code], self.limits(code)))

    def name_of(self, block: Block) -> str:
        return self.roles.memories[self.blocks.index(block)].name

    def set_data(self, data: DataSet) -> None:
        """Fill every buffer and canary anew, and set the scalars."""
        for block, filling in zip(self.blocks, data.fillings, strict=True):
            block.restore_canary()
            block.fill(filling)
        changed = {*self._scalars, *dict(data.scalars)}
        self._scalars = dict(data.scalars)
        for bound in self._kernels.values():
            for index in changed & set(range(len(bound.arguments))):
                bound.kernel.set_arg(index, self._scalars.get(index, bound.arguments[index]))  # type: ignore[arg-type]

    def scrub_local_memory(self, trial: Trial) -> None:
        """So that what an earlier, right launch left there cannot stand in for what this one fails to write."""
        if nbytes := self.local_bytes(trial):
            self.device_queue.scrub_local_memory(nbytes)

    def local_bytes(self, trial: Trial) -> int:
        launch, bound = self._prepared(trial)
        return bound.fixed_local_bytes + sum(nbytes for _, nbytes in launch.local_bytes)

    def enqueue(self, trial: Trial) -> cl.Event:
        launch, bound = self._prepared(trial)
        for index, nbytes in launch.local_bytes:
            bound.kernel.set_arg(index, cl.LocalMemory(nbytes))  # type: ignore[arg-type]
        try:
            return cl.enqueue_nd_range_kernel(
                self.device_queue.queue, bound.kernel, launch.global_size, launch.local_size, launch.global_offset
            )
        except cl.Error as error:
            raise Refused(str(error)) from None

    def _prepared(self, trial: Trial) -> tuple[ConcreteLaunch, _BoundKernel]:
        if (prepared := self._launches.get(trial)) is None:
            launch = concrete_launch(self._workloads[trial.code], trial.config)
            bound = self._bound(trial.code, launch.source, launch.options)
            needed = sum(nbytes for _, nbytes in launch.local_bytes)
            free = self._local_mem_size - bound.fixed_local_bytes
            if needed and needed > free:  # PoCL aborts instead of refusing
                raise Refused(f"needs {needed} bytes of local memory, and {free} are free")
            prepared = self._launches[trial] = launch, bound
        return prepared

    def _bound(self, code: Code, source: str, options: tuple[str, ...]) -> _BoundKernel:
        if (code, source, options) not in self._kernels:
            workload = self._workloads[code]
            kernel = self.device_queue.programs.kernel(source, options, workload.kernel)
            if code == "baseline":
                check_arguments(kernel, workload)
            self._kernels[code, source, options] = self._bind(kernel, workload)
        return self._kernels[code, source, options]

    def _bind(self, kernel: cl.Kernel, workload: Workload) -> _BoundKernel:
        signature = parameters(kernel)
        local_bytes = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, self.device_queue.device)
        arguments: list[object] = []
        for index, arg in enumerate(workload.args):
            if isinstance(arg, Local) and arg.per_item:
                arguments.append(None)  # set at each launch
                continue
            if isinstance(arg, Local):
                local_bytes += arg.nbytes
                if local_bytes > self._local_mem_size:
                    raise InputError(
                        f"args[{index}]: the device has {self._local_mem_size} bytes of local memory; use less"
                    )
            try:
                arguments.append(self._value(arg, constant=bool(signature and signature[index].constant)))
                kernel.set_arg(index, self._scalars.get(index, arguments[index]))  # type: ignore[arg-type]
            except cl.Error as error:
                raise InputError(f"args[{index}]: the device refuses it ({error}); check its size and offset") from None
        return _BoundKernel(kernel, arguments, local_bytes)

    def _value(self, arg: Argument, constant: bool) -> object:
        match arg:
            case Buffer(memory, nbytes, offset):
                block = self.blocks[memory]
                # With its canary, a __constant buffer might pass the device's limit for those.
                whole = nbytes == block.memory.nbytes and not constant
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
