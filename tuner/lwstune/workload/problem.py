"""A Workload: one kernel launch as plain data. Built-ins, suite files and recordings all make these."""

from dataclasses import dataclass, field
from functools import cached_property

from lwstune.workload import sizes
from lwstune.workload.arguments import Argument, Buffer, Image, Memory, keyed_scalars
from lwstune.workload.config import Config, Parameters, build_options
from lwstune.workload.key import Launch, Size, code_of
from lwstune.workload.space import Space


@dataclass(frozen=True)
class BuiltIn:
    """What lwstune knows about a launch of one of its own kernels."""

    details: str  # what the config_id leaves out, in terms that outlive a rewrite of the kernel
    acl_geometry: bool  # ACL launches this config_id with the same global size
    preferred_width: int  # the x of a good local size on a GPU
    stages_on_gpu: bool = False  # it shares local memory there, and yet any local size is right


@dataclass(frozen=True)
class Workload:
    config_id: str
    source: str  # includes resolved
    kernel: str
    options: tuple[str, ...]
    global_size: Size
    memories: tuple[Memory, ...]
    args: tuple[Argument, ...]
    guarded: bool = False
    default_size: Size | None = None  # today's local size: the baseline, and the reference for outputs
    global_offset: Size | None = None
    tolerance: float | None = None
    override: bool = False  # `run` may replace the program's own size although the kernel is not group-blind
    space: Space | None = None  # with one, the sizes and integers above are those of its default
    caller_verifies: bool = False  # a function in the caller's process decides whether two outputs agree
    built_in: BuiltIn | None = None
    program: str = ""  # the recorded program that launches it
    share: float | None = None  # of that program's device time, from 0 to 1
    source_name: str = field(default="", compare=False)  # tells its file from others, on any machine
    inputs: tuple[str, ...] = field(
        default=(), compare=False
    )  # the suite, source and header files that it was read from
    origin: str = field(default="", compare=False)  # the file and entry that it came from

    @property
    def preferred_width(self) -> int | None:
        return self.built_in.preferred_width if self.built_in else None

    @property
    def default_parameters(self) -> Parameters:
        return self.space.default if self.space else ()

    @property
    def default_options(self) -> tuple[str, ...]:
        """What it is built with until it is tuned."""
        return self.options + build_options(self.default_parameters)

    @property
    def beyond_proof(self) -> bool:
        """Whether its configs differ in more than the local size, so that being group-blind proves nothing."""
        return self.caller_verifies or (self.space is not None and not self.space.only_restricts)

    @property
    def comparison(self) -> str:
        """How outputs are compared, where that is not the usual way. A tuning answers only for the same."""
        ways = [f"buffer {number} {m.compare}" for number, m in enumerate(self.memories) if m.compare != "elements"]
        if self.space and self.tolerance is not None:
            ways.append(f"tolerance {self.tolerance:g}")
        return ", ".join(ways + ["verify"] * self.caller_verifies)

    @property
    def sizes_stand_alone(self) -> bool:
        """Whether a tuned local size is right for a program that knows nothing of how it was tuned."""
        return not self.comparison and (self.space is None or self.space.only_restricts)

    def why_illegal(self, config: Config, limits: sizes.Limits) -> str | None:
        if self.space:
            return self.space.why_illegal(config, self.guarded, limits)
        if config.parameters:
            return "the kernel has no parameters"
        return sizes.why_illegal(config.local_size, self.global_size, self.guarded, limits)

    @property
    def label(self) -> str:
        """How a message names it."""
        return self.origin or self.config_id

    @property
    def files(self) -> list[str]:
        """All that it is read from."""
        return [*self.inputs, *(name for memory in self.memories for name in (memory.file, memory.expected) if name)]

    @cached_property
    def launch(self) -> Launch:
        return Launch(
            self.config_id,
            self.kernel,
            code_of(self.source),
            self.options,
            self.global_size,
            tuple(arg.signature for arg in self.args),
            keyed_scalars(self.args),
            self.guarded,
            self.default_size,
            self.global_offset,
            self.space.text if self.space else "",
        )

    @property
    def bytes_moved(self) -> int:
        """The traffic if each buffer and image argument is read or written once."""
        return sum(
            arg.nbytes if isinstance(arg, Buffer) else self.memories[arg.memory].nbytes
            for arg in self.args
            if isinstance(arg, Buffer | Image)
        )


def name_launch(kernel: str, memories: tuple[Memory, ...], global_size: Size) -> str:
    """The config_id of a user's kernel: its name, its first buffer's type and its global size."""
    return "_".join([kernel, *(memory.dtype for memory in memories[:1]), *map(str, global_size)])
