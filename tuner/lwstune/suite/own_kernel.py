"""Suite entries that bring their own kernel."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from lwstune.errors import InputError
from lwstune.source.includes import Resolved, read_source
from lwstune.source.options import split_options
from lwstune.source.typed import with_types
from lwstune.suite.arguments import ArgumentReader, Number, Variables
from lwstune.suite.fields import read_table
from lwstune.textfile import portable_name
from lwstune.workload.acl import spell_config_id
from lwstune.workload.arguments import Local
from lwstune.workload.key import Size
from lwstune.workload.problem import Workload, name_launch
from lwstune.workload.sizes import round_up

Dimensions = Annotated[list[Number], Meta(min_length=1, max_length=3)]


class _Entry(Struct):
    source: str
    kernel: str
    global_size: Dimensions
    args: list[dict[str, Any]] = field(default_factory=list)
    options: str | list[str] = ""
    guarded: bool = False
    local_size: Dimensions | None = None
    global_offset: Dimensions | None = None
    tolerance: Annotated[float, Meta(ge=0)] | None = None
    override: bool = False
    program: str = ""
    share: Annotated[float, Meta(ge=0, le=1)] | None = None
    config_id: Annotated[str, Meta(min_length=1)] | None = None
    buffers: dict[str, dict[str, Any]] = field(default_factory=dict)
    shapes: Annotated[list[dict[str, int]], Meta(min_length=1)] = field(default_factory=lambda: [{}])


def own_workloads(table: dict[str, Any], folder: Path) -> list[Workload]:
    entry = read_table(table, _Entry)
    options, include_folders = split_options(entry.options)

    @cache
    def source_for(options: tuple[str, ...]) -> Resolved:
        try:
            # Drivers look in the working directory too, and a header that only they found would escape the key.
            return read_source(folder / entry.source, [*(folder / name for name in include_folders), "."], options)
        except InputError as error:
            raise InputError(f"source: {error}") from None

    workloads = []
    for variables in map(Variables, entry.shapes):
        filled = tuple(map(variables.fill_in, options))
        workloads.append(with_types(_workload(entry, source_for(filled), filled, folder, variables)))
    return workloads


def _workload(
    entry: _Entry, source: Resolved, options: tuple[str, ...], folder: Path, variables: Variables
) -> Workload:
    global_size = variables.extents(entry.global_size, "global_size")

    def like_global(values: list[Number] | None, key: str, least: int) -> Size | None:
        if values is not None and len(values) != len(global_size):
            raise InputError(f"{key}: needs {len(global_size)} values, as global_size has")
        return None if values is None else variables.extents(values, key, least)

    local_size, offset = (
        like_global(entry.local_size, "local_size", 1),
        like_global(entry.global_offset, "global_offset", 0),
    )
    if not entry.guarded and round_up(global_size, local_size) != global_size:
        raise InputError("local_size: must divide global_size, unless the kernel checks its bounds (guarded = true)")
    reader = ArgumentReader(folder, variables, entry.buffers)
    args = reader.read(entry.args)
    if local_size is None and any(isinstance(arg, Local) and arg.per_item for arg in args):
        raise InputError("local_size: local_per_item needs today's local size, as the driver's choice is unknown")
    memories = tuple(reader.memories)
    return Workload(
        config_id=spell_config_id(
            variables.fill_in(entry.config_id or name_launch(entry.kernel, memories, global_size))
        ),
        source=source.text,
        kernel=entry.kernel,
        options=options,
        global_size=global_size,
        memories=memories,
        args=args,
        guarded=entry.guarded,
        default_size=local_size,
        global_offset=offset if offset and any(offset) else None,
        tolerance=entry.tolerance,
        override=entry.override,
        program=entry.program,
        share=entry.share,
        source_name=portable_name(folder / entry.source),
        inputs=tuple(map(str, (folder / entry.source, *source.headers))),
    )
