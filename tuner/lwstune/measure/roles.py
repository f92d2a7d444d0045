"""What the analysis found out about each parameter, applied to a workload's memories and scalars."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace

from lwstune.measure.contents import plain_layout, true_layout
from lwstune.source.facts import Analysis, Layout, Parameter, Use
from lwstune.workload.arguments import Buffer, Image, Memory, Scalar
from lwstune.workload.problem import Workload

_MOST_COUNTERS = 16  # in a buffer that tells where to append, and rightly starts at zero


@dataclass(frozen=True)
class Role:
    name: str  # as a message gives it
    layout: Layout
    use: Use


@dataclass(frozen=True)
class Roles:
    memories: tuple[Role, ...]
    scalars: dict[int, Role]  # by position among the arguments


def either(uses: Iterable[Use]) -> Use:
    """All that any of them may do."""
    unused = Use(False, False, False, False)
    return Use(*(any(flags) for flags in zip(*map(astuple, [unused, *uses]), strict=True)))


def is_bookkeeping(workload: Workload, memory: Memory, role: Role) -> bool:
    """Whether the user has said that it is scratch, or that the kernel appends, which takes a counter."""
    appends = workload.caller_verifies or any(other.compare == "unordered" for other in workload.memories)
    return role.use.written and (memory.compare == "ignore" or (appends and memory.elements <= _MOST_COUNTERS))


def find_roles(workload: Workload, analysis: Analysis) -> Roles:
    parameters = analysis.parameters
    if parameters is None or len(parameters) != len(workload.args):
        parameters = tuple(Parameter("", "buffer", "", None) for _ in workload.args)
    names = [f"argument `{p.name}`" if p.name else f"argument {index}" for index, p in enumerate(parameters)]
    memories = []
    for number, memory in enumerate(workload.memories):
        views = {
            i: arg for i, arg in enumerate(workload.args) if isinstance(arg, Buffer | Image) and arg.memory == number
        }
        # Where aliases read one memory as different types, no one of them is the true one.
        declared = {parameters[i].layout if isinstance(arg, Buffer) else None for i, arg in views.items()}
        layout = plain_layout(memory.dtype)
        if len(declared) == 1 and not workload.built_in:
            typed = true_layout(memory.dtype, memory.nbytes, declared.pop())
            if all(arg.offset % typed.size == 0 for arg in views.values() if isinstance(arg, Buffer)):
                layout = typed
        name = names[min(views)] if views else f"memory {number}"
        memories.append(Role(name, layout, either(parameters[i].use for i in views)))
    if any(
        role.use.read and role.use.steers_address and not is_bookkeeping(workload, memory, role)
        for memory, role in zip(workload.memories, memories, strict=True)
    ):
        # A mask may be all that keeps the padding of an index buffer from being used.
        memories = [
            replace(role, use=replace(role.use, steers_address=True)) if role.use.steers_branch else role
            for role in memories
        ]
    scalars = {
        i: Role(names[i], true_layout(arg.dtype, len(arg.packed), parameters[i].layout), parameters[i].use)
        for i, arg in enumerate(workload.args)
        if isinstance(arg, Scalar)
    }
    return Roles(tuple(memories), scalars)
