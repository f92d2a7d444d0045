"""The one place where a workload and a Config become a concrete launch."""

import struct
from dataclasses import dataclass, replace

from lwstune.source.variants import VARIANT_KERNEL, LeftAlone, Template, make_variant
from lwstune.workload.arguments import Buffer, Local, Scalar
from lwstune.workload.config import Config, build_options
from lwstune.workload.key import Size
from lwstune.workload.problem import Workload
from lwstune.workload.recipe import Recipe
from lwstune.workload.results import Failure, Status
from lwstune.workload.sizes import Limits, round_up
from lwstune.workload.space import DividesByZero, Excluded, Geometry


class Refused(Exception):
    """This config cannot be launched, though others may be."""

    def __init__(self, reason: str, status: Status = "refused") -> None:
        super().__init__(reason)
        self.failure = Failure(status, reason)


@dataclass(frozen=True)
class ConcreteLaunch:
    global_size: Size
    local_size: Size | None
    global_offset: Size | None = None
    local_bytes: tuple[tuple[int, int], ...] = ()  # the position and size of each argument that follows the config
    scalars: tuple[tuple[int, bytes], ...] = ()  # likewise
    used_bytes: tuple[tuple[int, int], ...] = ()  # the number of each memory whose size does, and that size


def program_for(workload: Workload, config: Config) -> tuple[str, tuple[str, ...]]:
    """The source and the options of the config's build."""
    if workload.built_in:
        return workload.source, workload.with_split(config.parameters).options
    return workload.source, workload.options + build_options(config.parameters)


def variant_as_workload(workload: Workload, recipe: Recipe, template: Template) -> Workload:
    """A variant is another kernel with the same arguments. Padding makes it a guarded one."""
    try:
        variant = make_variant(template, workload.launch, recipe)
    except LeftAlone as reason:
        raise Refused(str(reason)) from None
    return replace(
        workload,
        source=variant.source,
        kernel=VARIANT_KERNEL,
        options=workload.options + recipe.options,
        global_size=recipe.work_items(workload.global_size),
        guarded=workload.guarded or recipe.padding,
    )


def follows_config(workload: Workload, index: int) -> bool:
    """Whether this argument's value or size is known only once a config is."""
    arg = workload.args[index]
    return (isinstance(arg, Local) and arg.per_item > 0) or index in dict(
        workload.space.arguments if workload.space else ()
    )


def concrete_launch(workload: Workload, config: Config) -> ConcreteLaunch:
    size = config.local_size
    if workload.built_in and config.parameters:
        workload = workload.with_split(config.parameters)
    geometry = Geometry(round_up(workload.global_size, size) if workload.guarded else workload.global_size)
    if workload.space:
        try:
            geometry = workload.space.geometry(config, workload.guarded)
        except (Excluded, DividesByZero) as error:
            raise Refused(str(error)) from None
    values = dict(geometry.arguments)
    local_bytes, scalars, used_bytes = [], [], []
    for index, arg in enumerate(workload.args):
        if not follows_config(workload, index):
            continue
        if isinstance(arg, Local):
            local_bytes.append((index, _local_bytes(replace(arg, nbytes=values.get(index, arg.nbytes)), size)))
        elif isinstance(arg, Scalar):
            try:
                scalars.append((index, Scalar(arg.dtype, values[index]).packed))
            except (struct.error, OverflowError):
                raise Refused(f"args[{index}]: {values[index]} does not fit {arg.dtype}") from None
        elif isinstance(arg, Buffer):
            if not 0 < values[index] <= arg.nbytes:
                raise Refused(f"args[{index}]: would have {values[index]} bytes, and may have 1 to {arg.nbytes}")
            used_bytes.append((arg.memory, values[index]))
    following = tuple(local_bytes), tuple(scalars), tuple(used_bytes)
    return ConcreteLaunch(geometry.global_size, size, workload.global_offset, *following)


def _local_bytes(local: Local, size: Size | None) -> int:
    if local.per_item and size is None:
        raise Refused("local memory sized by the work-group needs a known size")
    if (nbytes := local.bytes_for(size)) < 1:
        raise Refused(f"would have {nbytes} bytes of local memory")
    return nbytes


def default_config(workload: Workload, limits: Limits) -> Config:
    """What the program does today: its own size, else the one that the kernel requires, else the driver's choice."""
    return Config(workload.default_size or limits.required_for(workload.global_size), workload.default_parameters)
