"""A Workload: one kernel launch as plain data. Built-ins, suite files and recordings all make these."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from lwstune.workload import sizes
from lwstune.workload.arguments import MOST_OTHER_VALUES, Argument, Buffer, Image, Memory, Scalar, keyed_scalars
from lwstune.workload.config import TURNS, Config, Parameters, Splits, build_options
from lwstune.workload.fitting import Group
from lwstune.workload.key import Launch, Sharing, Size, code_of, sharing_of
from lwstune.workload.space import Space


@dataclass(frozen=True)
class BuiltIn:
    """What lwstune knows about a launch of one of its own kernels."""

    details: str  # what the config_id leaves out, in terms that outlive a rewrite of the kernel
    acl_geometry: bool  # ACL launches this config_id with the same global size
    preferred: Group
    gpu_splits: Splits = field(hash=False)  # each list has the plain one, which is ACL's and has no parameters
    cpu_splits: Splits = field(hash=False)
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
    override: bool = False  # a person declares that an unedited program may be given a checked size
    space: Space | None = None  # with one, the sizes and integers above are those of its default
    caller_verifies: bool = False  # a function in the caller's process decides whether two outputs agree
    built_in: BuiltIn | None = None
    program: str = ""  # the recorded program that launches it
    share: float | None = None  # of that program's device time, from 0 to 1
    launches: int = 0  # how often that program made it, if that is known
    source_name: str = field(default="", compare=False)  # tells its file from others, on any machine
    inputs: tuple[str, ...] = field(
        default=(), compare=False
    )  # the suite, source and header files that it was read from
    origin: str = field(default="", compare=False)  # the file and entry that it came from

    @property
    def preferred(self) -> Group | None:
        return self.built_in.preferred if self.built_in else None

    def splits(self, on_cpu: bool) -> Splits:
        if self.built_in is None:
            return {}
        return self.built_in.cpu_splits if on_cpu else self.built_in.gpu_splits

    def with_split(self, parameters: Parameters) -> "Workload":
        """A built-in as it is built and launched with one of its splits. It is never stored so."""
        options = build_options(tuple(pair for pair in parameters if pair[0] != TURNS))
        extents = {**self.splits(False), **self.splits(True)}.get(parameters, self.global_size)
        return replace(self, options=self.options + options, global_size=extents)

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
    def sharing(self) -> Sharing:
        spans = {}
        for position, arg in enumerate(self.args):
            if isinstance(arg, Buffer):
                spans[position] = arg.memory, arg.offset, arg.offset + arg.nbytes
            elif isinstance(arg, Image):
                spans[position] = arg.memory, 0, self.memories[arg.memory].nbytes
        return sharing_of(spans)

    @property
    def values(self) -> dict[int, bytes]:
        return {position: arg.packed for position, arg in enumerate(self.args) if isinstance(arg, Scalar)}

    def why_illegal(self, config: Config, limits: sizes.Limits) -> str | None:
        if self.space:
            return self.space.why_illegal(config, self.guarded, limits)
        if config.parameters and config.parameters not in self.splits(limits.is_cpu):
            return "the kernel has no such parameters"
        return sizes.why_illegal(config.local_size, self.global_size, self.guarded, limits)

    def at_other_values(self) -> list["Workload"]:
        """One for each turn of the scalars that vary. The nth other values of all of them go together."""
        count = max((len(arg.other_values) for arg in self.args if isinstance(arg, Scalar)), default=0)

        def in_turn(arg: Argument, turn: int) -> Argument:
            if isinstance(arg, Scalar) and arg.other_values:
                return replace(arg, value=arg.other_values[turn % len(arg.other_values)])
            return arg

        kept = min(count, MOST_OTHER_VALUES)
        turns = [round(step * (count - 1) / max(kept - 1, 1)) for step in range(kept)]
        return [replace(self, args=tuple(in_turn(arg, turn) for arg in self.args)) for turn in turns]

    @property
    def is_declared(self) -> bool:
        """Whether a person asked for this kernel: by writing its entry, or by an override of a recorded one."""
        return self.override or not (self.program or self.share is not None)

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


def stands_alone(comparison: str, space: Space | None) -> bool:
    """Whether a tuned local size is right for a program that knows nothing of how it was tuned.

    A tuning keeps the answer: it has a `launch_size` only if its size does not stand alone.
    """
    return not comparison and (space is None or space.only_restricts)


def name_launch(kernel: str, memories: tuple[Memory, ...], global_size: Size) -> str:
    """The config_id of a user's kernel: its name, its first buffer's type and its global size."""
    return "_".join([kernel, *(memory.dtype for memory in memories[:1]), *map(str, global_size)])
