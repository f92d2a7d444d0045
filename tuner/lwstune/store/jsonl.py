"""JSON Lines: lossless, stably ordered and versioned, fit to keep in git."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import msgspec

from lwstune.errors import InputError
from lwstune.store.lines import InputFile, input_file
from lwstune.workload.acl import spell_config_id
from lwstune.workload.problem import stands_alone
from lwstune.workload.results import Entry, Tuning
from lwstune.workload.sizes import global_to_launch, why_unfit
from lwstune.workload.space import Excluded

FORMAT_VERSION = 3
MAX_LINE = 64 << 20


class _Header(msgspec.Struct):
    format: str
    version: int


def write(entries: Iterable[Entry], file: TextIO) -> None:
    print(msgspec.json.encode(_Header("lwstune", FORMAT_VERSION)).decode(), file=file)
    for entry in entries:
        print(msgspec.json.encode(entry).decode(), file=file)


def read(path: Path) -> Iterator[Entry]:
    with input_file(path) as file:
        yield from parse(file)


def parse(file: InputFile) -> Iterator[Entry]:
    decoder: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)
    header = None
    for number, line in file.numbered_lines(MAX_LINE):
        line = line.strip()
        try:
            # A later header is where two files were joined.
            if header is None or line.startswith('{"format"'):
                header = msgspec.json.decode(line, type=_Header)
                if header.format != "lwstune" or header.version > FORMAT_VERSION:
                    raise InputError(
                        f"{file}: line {number}: is format {header.format!r} version {header.version}, and this "
                        f"release reads 'lwstune' up to version {FORMAT_VERSION}; upgrade lwstune"
                    )
            elif isinstance(entry := decoder.decode(line), Tuning):
                if not entry.withdrawn:
                    refuse_unfit(entry, f"{file}: line {number}", "delete the line")
                yield _up_to_date(entry, header.version)
            else:
                yield entry
        except (msgspec.DecodeError, RecursionError) as error:
            expected = "a record" if header else "the header"
            raise InputError(
                f"{file}: line {number}: not {expected} of an lwstune export ({error}); mend it or export again"
            ) from None
    if header is None:
        raise InputError(f"{file}: is empty; make it with `lwstune export`")


def refuse_unfit(tuning: Tuning, where: str, cure: str) -> None:
    if problem := _why_unfit(tuning):
        raise InputError(f"{where}: {problem}, so a launch with it would go wrong; {cure}")


def _why_unfit(tuning: Tuning) -> str | None:
    need_not_divide = tuning.guarded or bool(tuning.non_uniform_ways)
    try:
        space = tuning.read_space()
        if space:
            extents = space.geometry(tuning.config, tuning.guarded).global_size
        elif tuning.parameters and tuning.built_in:  # it is right at any global size
            return why_unfit(tuning.local_size, tuning.launch_size or (), False)
        elif tuning.parameters:
            return "space: is missing, though the tuning has parameters"
        elif problem := why_unfit(tuning.local_size, tuning.global_size, need_not_divide):
            return f"local_size: {problem}"
        else:
            extents = global_to_launch(tuning.global_size, tuning.local_size, tuning.guarded)
    except (InputError, Excluded) as error:
        return str(error)
    if tuning.launch_size != (None if stands_alone(tuning.comparison, space) else extents):
        return "launch_size: is not the global size that follows from the rest"
    return None


def _up_to_date(tuning: Tuning, version: int) -> Tuning:
    """What the database's migration does to a row."""
    tuning = msgspec.structs.replace(tuning, config_id=spell_config_id(tuning.config_id))
    if version < 2:
        built_in = bool(tuning.details)
        tuning = msgspec.structs.replace(
            tuning, built_in=built_in, size_sensitive=bool(tuning.rejected) and not built_in
        )
    if version < 3 and (tuning.built_in or (tuning.group_blind and tuning.stands_alone)):
        return msgspec.structs.replace(tuning, warrant="proven")
    if version < 3 and tuning.group_blind is not None and (tuning.override or not tuning.program):
        return msgspec.structs.replace(tuning, warrant="declared")
    return tuning
