"""Suite entries that bring their own kernel.

The source shows the types behind typedefs and structs. A `u8` buffer given for floats is compared as floats, unless it
has a range or a fill other than 0, and the floats and padding of a struct are no part of the key. Neither holds for a
declaration under an #ifdef of a name that the options do not set, as it may differ between devices.
"""

from dataclasses import replace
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
from lwstune.workload.config import Config
from lwstune.workload.expressions import evaluate, names_in
from lwstune.workload.key import Size
from lwstune.workload.non_uniform import HOW_TO_ASK, asked_by
from lwstune.workload.problem import Workload, name_launch
from lwstune.workload.sizes import divides
from lwstune.workload.space import LOCAL_NAMES, Space, values_of
from lwstune.workload.space_reader import SpaceReader, largest_value, refuse_division_by_zero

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
    launches: Annotated[int, Meta(ge=0, le=2**62)] = 0
    config_id: Annotated[str, Meta(min_length=1)] | None = None
    buffers: dict[str, dict[str, Any]] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    default: dict[str, Any] = field(default_factory=dict)
    restrictions: list[str] = field(default_factory=list)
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
    for shape in entry.shapes:
        variables = Variables(shape, SpaceReader(entry.parameters, shape))
        filled = tuple(map(variables.fill_in, options))
        variables.reader.refuse_clashes(filled)
        workloads.append(with_types(_workload(entry, source_for(filled), filled, folder, variables)))
    return workloads


def _space(entry: _Entry, options: tuple[str, ...], variables: Variables) -> tuple[Space, Config]:
    global_size = [variables.term(extent, "global_size") for extent in entry.global_size]
    local_size = entry.local_size and [variables.term(extent, "local_size", False) for extent in entry.local_size]
    if local_size and len(local_size) != len(global_size):
        raise InputError(f"local_size: needs {len(global_size)} values, as global_size has")
    if all(isinstance(term, int) for term in (*global_size, *(local_size or ()))):
        extents, own_size = (
            variables.extents(global_size, "global_size"),
            variables.extents(local_size or (), "local_size"),
        )
        if not (entry.guarded or divides(own_size, extents) or asked_by(options)):
            raise InputError(
                "local_size: must divide global_size, unless the kernel checks its bounds (guarded = true) "
                f"or its options allow non-uniform work-groups ({HOW_TO_ASK})"
            )
        if not (entry.parameters or entry.default or entry.restrictions):
            return Space((), (), (), extents, None), Config(own_size or None)
    return variables.reader.read(entry.default, entry.restrictions, (global_size, local_size), entry.guarded)


def _argument_reader(
    entry: _Entry, folder: Path, variables: Variables, space: Space, default: Config
) -> ArgumentReader:
    def settle(term: str, largest: bool) -> int:
        if default.local_size is None and names_in(term) & {*LOCAL_NAMES}:
            raise InputError(f"`{term}` needs today's local size, as the driver's choice is unknown; give `local_size`")
        try:
            at_default = evaluate(term, values_of(default))
        except ZeroDivisionError:
            raise InputError(f"`{term}` divides by zero at the default; change one of them") from None
        return largest_value(space, term, default) if largest and at_default > 0 else at_default

    return ArgumentReader(folder, variables, entry.buffers, settle)


def _workload(
    entry: _Entry, source: Resolved, options: tuple[str, ...], folder: Path, variables: Variables
) -> Workload:
    space, default = _space(entry, options, variables)
    global_size = space.extents(default)
    offset: Size | None = None
    if entry.global_offset is not None:
        if len(entry.global_offset) != len(global_size):
            raise InputError(f"global_offset: needs {len(global_size)} values, as global_size has")
        offset = variables.extents(entry.global_offset, "global_offset", 0)
    reader = _argument_reader(entry, folder, variables, space, default)
    args = reader.read(entry.args)
    if default.local_size is None and any(isinstance(arg, Local) and arg.per_item for arg in args):
        raise InputError("local_size: local_per_item needs today's local size, as the driver's choice is unknown")
    space = replace(space, arguments=tuple(reader.expressions))
    if not space.is_empty:
        refuse_division_by_zero(space, default, entry.guarded)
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
        default_size=default.local_size,
        global_offset=offset if offset and any(offset) else None,
        tolerance=entry.tolerance,
        space=None if space.is_empty else space,
        override=entry.override,
        program=entry.program,
        share=entry.share,
        launches=entry.launches,
        source_name=portable_name(folder / entry.source),
        inputs=tuple(map(str, (folder / entry.source, *source.headers))),
    )
