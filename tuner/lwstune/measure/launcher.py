"""A workload's buffers and kernels on the device, ready to be launched with any Config."""

from contextlib import suppress
from dataclasses import dataclass, replace

from lwstune.device.agent import Answer, DriverError
from lwstune.device.driver import Kernel
from lwstune.device.wire import Op
from lwstune.errors import BuildError, InputError, LwstuneError
from lwstune.measure.data_sets import DataSet
from lwstune.measure.device_queue import CHECKSUM_BYTES, DeviceQueue
from lwstune.measure.launch import (
    ConcreteLaunch,
    Refused,
    concrete_launch,
    default_config,
    follows_config,
    program_for,
    variant_as_workload,
)
from lwstune.measure.memory import Block, make_canary, make_image, make_sampler
from lwstune.measure.protocol import YARDSTICK, Code, Trial
from lwstune.measure.roles import Roles
from lwstune.measure.signature import check_arguments, parameters
from lwstune.source.access_pattern import as_built_on
from lwstune.source.binary import binary_of
from lwstune.source.on_device import Parameter, limits_for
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
    kernel: Kernel
    scalars: dict[int, bytes]  # the workload's own, by position
    fixed_local_bytes: int


class Launcher:
    """Several versions of the workload, each under its Code, share the buffers."""

    def __init__(self, device_queue: DeviceQueue, workload: Workload, roles: Roles) -> None:
        workload = as_built_on(device_queue.device, workload)
        self.device_queue, self.workload, self.roles = device_queue, workload, roles
        self._driver, self._local_mem_size = device_queue.driver, device_queue.device.local_mem_size
        self._workloads: dict[Code, Workload] = {"subject": workload}
        self._kernels: dict[tuple[Code, str, tuple[str, ...]], _BoundKernel] = {}
        self._launches: dict[Trial, tuple[ConcreteLaunch, _BoundKernel]] = {}
        self._scalars: dict[int, bytes] = {}  # in place of the workload's
        self._varied: set[int] = set()  # the positions at which any data set had such
        self._made: dict[Argument, int] = {}  # sub-buffers and samplers
        device_queue.start_workload(trusted=workload.built_in is not None)
        # Before any memory is spent on arguments that may not fit.
        kernel = self._kernel(workload.source, workload.default_options, workload.kernel)
        check_arguments(kernel.facts, workload, device_queue.analyse)
        self._signature = parameters(kernel.facts)  # a kernel that comes from a binary has none
        images = {arg.memory: arg for arg in workload.args if isinstance(arg, Image)}
        self.blocks = [
            Block(device_queue, memory, role.layout, number, self._image_for(images.get(number)))
            for number, (memory, role) in enumerate(zip(workload.memories, roles.memories, strict=True))
        ]
        self._canary, self._sums_bytes = make_canary(device_queue), CHECKSUM_BYTES * max(len(self.blocks), 1)
        self._sums = device_queue.own(self._driver.buffer(self._sums_bytes))
        self._driver.fill(self._sums, bytes(4), 0, self._sums_bytes)

    def _kernel(self, code: str | bytes, options: tuple[str, ...], name: str) -> Kernel:
        kernel = self._driver.kernel(code, options, name)
        self.device_queue.own(kernel.number)
        return kernel

    def _limits(self, kernel: Kernel, options: tuple[str, ...] = ()) -> Limits:
        facts = kernel.facts
        return limits_for(self.device_queue.device, facts.max_items, facts.multiple, facts.required, options)

    def _image_for(self, image: Image | None) -> int | None:
        if image is None:
            return None
        views = zip(self.workload.args, self._signature or (), strict=False)
        accesses = {
            parameter.access for arg, parameter in views if isinstance(arg, Image) and arg.memory == image.memory
        }
        return make_image(self.device_queue, image, accesses)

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
        return self._limits(self._bound(trial.code, self._version(trial), trial.config, binary).kernel)

    def concrete(self, trial: Trial) -> ConcreteLaunch:
        return self._prepared(trial)[0]

    def add_yardstick(self) -> None:
        kernel, device = self.device_queue.yardstick, self.device_queue.device
        if YARDSTICK not in self._launches:
            width = min(256, kernel.facts.max_items)
            nbytes = min(self.workload.bytes_moved // 2, device.max_mem_alloc_size, device.global_mem_size // 8)
            items = max(nbytes // 16 // width, 1) * width
            for index in range(2):
                self._driver.fill(buffer := self.device_queue.take_buffer(16 * items), b"\x5a" * 16, 0, 16 * items)
                self._driver.set_argument(kernel.number, index, buffer)
            self._launches[YARDSTICK] = ConcreteLaunch((items,), (width,)), _BoundKernel(kernel, {}, 0)

    def limits(self, code: Code) -> Limits:
        workload = self._workloads[code]
        bound = self._bound(code, workload, Config(None, workload.default_parameters))
        device = self.device_queue.device
        if workload.space:
            # NVIDIA reports less for a kernel than it runs. A size that the user spelled out is left to the launch.
            return self._limits(bound.kernel)._replace(max_items=device.max_work_group_size)
        # The options of a binary's build do not say how it was compiled.
        return self._limits(bound.kernel, workload.options if binary_of(workload.source) is None else ())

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
            block.restore_canary(self._canary)
            block.fill(filling)
        if data.zeroed_tail is not None:
            self.blocks[data.zeroed_tail].zero_tail()
        self._scalars = dict(data.scalars)
        self._varied |= self._scalars.keys()

    def checksums(self, wanted: bytes = b"") -> Answer:
        """Of each block in turn. If they are not those `wanted`, all that is queued after them is skipped."""
        for number, block in enumerate(self.blocks):
            block.checksum(self._sums, number * CHECKSUM_BYTES)
        return self._driver.start_read(self._sums, 0, self._sums_bytes, wanted)

    def changed(self, before: bytes, after: bytes) -> list[Block]:
        """The blocks whose checksums differ."""
        spans = (slice(at, at + CHECKSUM_BYTES) for at in range(0, len(before), CHECKSUM_BYTES))
        return [block for block, span in zip(self.blocks, spans, strict=False) if before[span] != after[span]]

    def scrub_local_memory(self, trial: Trial) -> None:
        """So that what an earlier, right launch left there cannot stand in for what this one fails to write."""
        if nbytes := self.local_bytes(trial):
            self.device_queue.scrub_local_memory(nbytes)

    def local_bytes(self, trial: Trial) -> int:
        launch, bound = self._prepared(trial)
        return bound.fixed_local_bytes + sum(nbytes for _, nbytes in launch.local_bytes)

    def enqueue(self, trial: Trial, index: int) -> None:
        """As part of the next batch. `index` is what is blamed if it kills the agent."""
        launch, bound = self._prepared(trial)
        kernel = bound.kernel.number
        for position in self._varied & bound.scalars.keys():
            self._driver.set_argument(kernel, position, self._scalars.get(position, bound.scalars[position]))
        for position, nbytes in launch.local_bytes:
            self._driver.set_argument(kernel, position, local_bytes=nbytes)
        for position, value in launch.scalars:
            self._driver.set_argument(kernel, position, value)
        self._driver.launch(kernel, launch.global_size, launch.local_size, launch.global_offset, index)

    def _version(self, trial: Trial) -> Workload:
        workload = self._workloads[trial.code]
        if not trial.config.specialization:
            return workload
        template = self.device_queue.template(workload)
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
                kernel = self._from_binary(binary, options) or self._kernel(source, options, version.kernel)
                if code == "baseline" or kernel.facts.argument_count != len(workload.args):
                    check_arguments(kernel.facts, workload, self.device_queue.analyse)
                signature = self._signature if code == "subject" else parameters(kernel.facts)
                self._kernels[code, source, options] = self._bind(kernel, workload, signature)
            except (BuildError, InputError) as error:
                if is_default:
                    raise
                if isinstance(error, BuildError):
                    raise Refused(build_failure(error).reason, "build_failed") from None
                raise Refused(str(error)) from None
        return self._kernels[code, source, options]

    def _from_binary(self, binary: bytes, options: tuple[str, ...]) -> Kernel | None:
        with suppress(BuildError, InputError):
            return self._kernel(binary, options, self.workload.kernel) if binary else None
        return None

    def _bind(self, kernel: Kernel, workload: Workload, signature: list[Parameter] | None) -> _BoundKernel:
        local_bytes, answers = kernel.facts.local_bytes, {}
        try:
            for index, arg in enumerate(workload.args):
                if not isinstance(arg, Local):
                    value = self._value(arg, constant=bool(signature and signature[index].constant))
                    answers[index] = self._driver.try_argument(kernel.number, index, value)
                elif not follows_config(workload, index):  # one that does is set at each launch
                    local_bytes += arg.nbytes
                    if local_bytes > self._local_mem_size:
                        raise InputError(
                            f"args[{index}]: the device has {self._local_mem_size} bytes of local memory; use less"
                        )
                    answers[index] = self._driver.try_argument(kernel.number, index, local_bytes=arg.nbytes)
            for index, answer in answers.items():  # noqa: B007
                answer.data()
        except DriverError as error:
            if not error.was_asked:
                raise
            raise InputError(
                f"args[{index}]: the device refuses it ({error.name}); check its size and offset"
            ) from None
        scalars = {index: arg.packed for index, arg in enumerate(workload.args) if isinstance(arg, Scalar)}
        return _BoundKernel(kernel, scalars, local_bytes)

    def _value(self, arg: Argument, constant: bool) -> int | bytes:
        match arg:
            case Scalar():
                return arg.packed
            case Image(memory):
                return self.blocks[memory].image or 0
            # With its canary, a __constant buffer might pass the device's limit for those.
            case Buffer(memory, nbytes) if nbytes == self.blocks[memory].memory.nbytes and not constant:
                return self.blocks[memory].buffer
            case Buffer(memory, nbytes, offset) if arg not in self._made:
                part = self._driver.make(Op.SUB_BUFFER, self.blocks[memory].buffer, offset, nbytes)
                self._made[arg] = self.device_queue.own(part)
            case Sampler() if arg not in self._made:
                self._made[arg] = make_sampler(self.device_queue, arg)
        return self._made.get(arg, 0)  # which is a null pointer
