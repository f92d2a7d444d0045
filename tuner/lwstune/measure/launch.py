"""The one place where a workload and a Config become a concrete launch."""

from dataclasses import dataclass

from lwstune.workload.arguments import Local
from lwstune.workload.config import Config
from lwstune.workload.key import Size
from lwstune.workload.problem import Workload
from lwstune.workload.sizes import Limits, round_up


class Refused(Exception):
    """This config cannot be launched, though others may be."""


@dataclass(frozen=True)
class ConcreteLaunch:
    source: str
    options: tuple[str, ...]
    global_size: Size
    local_size: Size | None
    global_offset: Size | None = None
    local_bytes: tuple[tuple[int, int], ...] = ()  # the position and size of each argument that grows with the group


def concrete_launch(workload: Workload, config: Config) -> ConcreteLaunch:
    if config.specialization:
        raise Refused("this release cannot build a specialized kernel")
    size = config.local_size
    growing = [(index, arg) for index, arg in enumerate(workload.args) if isinstance(arg, Local) and arg.per_item]
    if growing and size is None:
        raise Refused("local memory sized by the work-group needs a known size")
    return ConcreteLaunch(
        source=workload.source,
        options=(*workload.options, *(f"-D{name}={value}" for name, value in config.parameters)),
        global_size=round_up(workload.global_size, size) if workload.guarded else workload.global_size,
        local_size=size,
        global_offset=workload.global_offset,
        local_bytes=tuple((index, local.bytes_for(size)) for index, local in growing),
    )


def default_config(workload: Workload, limits: Limits) -> Config:
    """What the program does today: its own size, else the one that the kernel requires, else the driver's choice."""
    required = limits.required[: len(workload.global_size)] if limits.required else None
    return Config(workload.default_size or required)
