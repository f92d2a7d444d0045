"""A workload's buffers and kernels on the device, ready to be launched with any Config."""

import struct
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import pyopencl as cl

from lwstune.errors import InputError, LwstuneError
from lwstune.measure.data_sets import DataSet
from lwstune.measure.launch import (
    ConcreteLaunch,
    Refused,
    concrete_launch,
    default_config,
    follows_config,
    program_for,
    variant_as_workload,
)
from lwstune.measure.memory import Allocator, Block, make_image
from lwstune.measure.protocol import YARDSTICK, Code, Trial
from lwstune.measure.roles import Roles
from lwstune.measure.signature import check_arguments
from lwstune.opencl.programs import BuildError, Parameter, kernel_limits, parameters, template_on
from lwstune.source.access_pattern import as_built_on
from lwstune.source.binary import binary_of
from lwstune.workload.arguments import Argument, Buffer, Image, Local, Sampler, Scalar
from lwstune.workload.config import Config
from lwstune.workload.key import Size
from lwstune.workload.problem import Workload
from lwstune.workload.recipe import Recipe
from lwstune.workload.results import Failure
from lwstune.workload.sizes import Limits, divides, show

_LONGEST_REASON = 400  # characters


def build_failure(error: BuildError) -> Failure:
    return Failure("build_failed", " ".join(error.args[0].split())[:_LONGEST_REASON])


@dataclass(frozen=True)
class _BoundKernel:
    kernel: cl.Kernel
    arguments: list[object]  # a kernel does not keep them alive
    fixed_local_bytes: int


class Launcher:
    """Several versions of the workload, each under its Code, share the buffers."""

    def __init__(self, allocator: Allocator, workload: Workload, roles: Roles) -> None:
        workload = as_built_on(allocator.device_queue.device, workload)
        self.device_queue, self.workload, self.roles = allocator.device_queue, workload, roles
        self._allocator = allocator
        self._local_mem_size = self.device_queue.device.local_mem_size
        self._workloads: dict[Code, Workload] = {"subject": workload}
        self._kernels: dict[tuple[Code, str, tuple[str, ...]], _BoundKernel] = {}
        self._launches: dict[Trial, tuple[ConcreteLaunch, _BoundKernel]] = {}
        self._scalars: dict[int, bytes] = {}  # in place of the workload's
        # Before any memory is spent on arguments that may not fit.
        kernel = self.device_queue.programs.kernel(workload.source, workload.default_options, workload.kernel)
        check_arguments(kernel, workload)
        self._signature = parameters(kernel)  # a kernel that comes from a binary has none
        images = {arg.memory: arg for arg in workload.args if isinstance(arg, Image)}
        allocator.start_workload(trusted=workload.built_in is not None)
        self.blocks = [
            Block(allocator, memory, role.layout, number, self._image_for(images.get(number)))
            for number, (memory, role) in enumerate(zip(workload.memories, roles.memories, strict=True))
        ]

    def _image_for(self, image: Image | None) -> cl.Image | None:
        if image is None:
            return None
        views = zip(self.workload.args, self._signature or (), strict=False)
        accesses = {
            parameter.access for arg, parameter in views if isinstance(arg, Image) and arg.memory == image.memory
        }
        return make_image(self.device_queue.queue.context, image, accesses)

    def add_baseline(self, workload: Workload) -> Trial:
        """Returns its trial as its program launches it."""
        self._workloads["baseline"] = as_built_on(self.device_queue.device, workload)
        return self.default_trial("baseline")

    def add_partial(self, whole: Trial, global_size: Size) -> Trial:
        """The same launch over fewer work-items."""
        space = self.workload.space and replace(self.workload.space, global_size=global_size)
        self._workloads["partial"] = replace(self.workload, global_size=global_size, space=space)
        return Trial("partial", whole.config)

    def build(self, trial: Trial, binary: bytes) -> Limits:
        """Raises Refused."""
        bound = self._bound(trial.code, self._version(trial), trial.config, binary)
        return kernel_limits(bound.kernel, self.device_queue.device)

    def concrete(self, trial: Trial) -> ConcreteLaunch:
        return self._prepared(trial)[0]

    def add_yardstick(self) -> None:
        kernel, device = self.device_queue.yardstick, self.device_queue.device
        if YARDSTICK not in self._launches:
            width = min(256, kernel_limits(kernel, device).max_items)
            nbytes = min(self.workload.bytes_moved // 2, device.max_mem_alloc_size, device.global_mem_size // 8)
            items = max(nbytes // 16 // width, 1) * width
            buffers = [self._allocator.take(16 * items) for _ in range(2)]
            for index, buffer in enumerate(buffers):
                cl.enqueue_fill_buffer(self.device_queue.queue, buffer, b"\x5a" * 16, 0, 16 * items)
                kernel.set_arg(index, buffer)
            self._launches[YARDSTICK] = ConcreteLaunch((items,), (width,)), _BoundKernel(kernel, [*buffers], 0)

    def limits(self, code: Code) -> Limits:
        workload = self._workloads[code]
        bound = self._bound(code, workload, Config(None, workload.default_parameters))
        device = self.device_queue.device
        if workload.space:
            # NVIDIA reports less for a kernel than it runs. A size that the user spelled out is left to the launch.
            return kernel_limits(bound.kernel, device)._replace(max_items=device.max_work_group_size)
        # The options of a binary's build do not say how it was compiled.
        return kernel_limits(bound.kernel, device, workload.options if binary_of(workload.source) is None else ())

    def default_trial(self, code: Code) -> Trial:
        workload, limits = self._workloads[code], self.limits(code)
        size, extents = workload.default_size, workload.global_size
        if not (workload.guarded or limits.non_uniform or divides(size, extents)):
            who = "a kernel with expressions" if workload.space else f"this build on {self.device_queue.device.name}"
            raise LwstuneError(
                f"local_size: {show(size)} does not divide global size {show(extents)}, and {who} has no "
                "non-uniform work-groups; give a size that divides"
            )
        return Trial(code, default_config(workload, limits))

    def name_of(self, block: Block) -> str:
        return self.roles.memories[self.blocks.index(block)].name

    def set_data(self, data: DataSet) -> None:
        """Fill every buffer and canary anew, and set the scalars."""
        for block, filling in zip(self.blocks, data.fillings, strict=True):
            block.restore_canary()
            block.fill(filling)
        if data.zeroed_tail is not None:
            self.blocks[data.zeroed_tail].zero_tail()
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
        for index, value in launch.scalars:
            bound.kernel.set_arg(index, value)
        try:
            return cl.enqueue_nd_range_kernel(
                self.device_queue.queue, bound.kernel, launch.global_size, launch.local_size, launch.global_offset
            )
        except cl.Error as error:
            raise Refused(str(error)) from None

    def _version(self, trial: Trial) -> Workload:
        workload = self._workloads[trial.code]
        if not trial.config.specialization:
            return workload
        template = template_on(self.device_queue.queue.context, workload.source, workload.options, workload.kernel)
        return variant_as_workload(workload, Recipe.read(trial.config.specialization), template)

    def _prepared(self, trial: Trial) -> tuple[ConcreteLaunch, _BoundKernel]:
        if (prepared := self._launches.get(trial)) is None:
            version = self._version(trial)
            launch, bound = concrete_launch(version, trial.config), self._bound(trial.code, version, trial.config)
            needed = bound.fixed_local_bytes + sum(nbytes for _, nbytes in launch.local_bytes)
            free = self._local_mem_size
            # PoCL aborts instead of refusing. NVIDIA runs a kernel that declares more than the device reports.
            if needed > free and (launch.local_bytes or self.device_queue.is_cpu):
                raise Refused(f"needs {needed} bytes of local memory, and {free} are free")
            prepared = self._launches[trial] = launch, bound
        return prepared

    def _bound(self, code: Code, version: Workload, config: Config, binary: bytes = b"") -> _BoundKernel:
        """What is wrong with the default's build fails the workload. With any other it raises Refused."""
        source, options = program_for(version, config)
        if (code, source, options) not in self._kernels:
            workload = self._workloads[code]
            is_default = (source, options) == (workload.source, workload.default_options)
            try:
                kernel = self._from_binary(binary, options) or self.device_queue.programs.kernel(
                    source, options, version.kernel
                )
                if code == "baseline" or kernel.num_args != len(workload.args):
                    check_arguments(kernel, workload)
                signature = self._signature if code == "subject" else parameters(kernel)
                self._kernels[code, source, options] = self._bind(kernel, workload, signature)
            except (BuildError, InputError) as error:
                if is_default:
                    raise
                if isinstance(error, BuildError):
                    raise Refused(build_failure(error).reason, "build_failed") from None
                raise Refused(str(error)) from None
        return self._kernels[code, source, options]

    def _from_binary(self, binary: bytes, options: tuple[str, ...]) -> cl.Kernel | None:
        if binary:
            with suppress(cl.Error), warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                program = cl.Program(self.device_queue.queue.context, [self.device_queue.device], [binary])
                return cl.Kernel(program.build([*options, "-cl-kernel-arg-info"]), self.workload.kernel)
        return None

    def _bind(self, kernel: cl.Kernel, workload: Workload, signature: list[Parameter] | None) -> _BoundKernel:
        local_bytes = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, self.device_queue.device)
        arguments: list[object] = []
        for index, arg in enumerate(workload.args):
            if isinstance(arg, Local) and follows_config(workload, index):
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
        return bytes(struct.calcsize("P"))  # a null handle: before 2026.1.3, pyopencl's set_arg refuses None
