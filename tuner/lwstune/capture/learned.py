"""Turning what the library has learned, which it keeps in a folder, into rows. The layout is in learn/notes.h."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from pathlib import Path
from statistics import median
from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import asdict, replace

from lwstune.capture.sources import read_source
from lwstune.errors import InputError
from lwstune.opencl.verdicts import Subject
from lwstune.source.facts import Analysis, Parameter
from lwstune.store import warrants
from lwstune.store.database import Store
from lwstune.workload.config import Specialization
from lwstune.workload.device import DeviceId
from lwstune.workload.dtypes import DTYPES
from lwstune.workload.images import CHANNEL_TYPES
from lwstune.workload.key import Launch, Sharing, Size
from lwstune.workload.results import (
    TIMESTAMP_FORMAT,
    Candidate,
    Count,
    Extents,
    Macros,
    Positive,
    Source,
    Specialized,
    StoredVariant,
    Tuning,
    now_after,
)
from lwstune.workload.sizes import why_unfit

EFFORT = 1  # below that of any search, so that a row which `tune` measured stays
_MOST_NOTE_BYTES = 1 << 20
_SAME_ROW = ("device", "scalars", "guarded", "sharing", "checked", "local_size", "warrant", "reordered")
_KEPT_BECAUSE = {
    "settled": "",
    "differs": "its output changed with its local size",
    "taken back": "the program was slower by the wall clock with the sizes that won on the device",
}


class _Entrant(msgspec.Struct, frozen=True):
    size: tuple[Count, Count, Count]
    times: tuple[Positive, ...]
    variant: Count = 0  # its number in the offer, from 1


class Making(msgspec.Struct, frozen=True):
    """The fields of a StoredVariant that are known before it has run."""

    specialization: Specialization
    fingerprint: str
    build_ns: Count
    address_bits: Positive
    has_double: bool
    macros: Macros


class Site(msgspec.Struct, frozen=True):
    """A launch that recurs, as the library describes it."""

    kernel: str
    code: Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
    options: tuple[str, ...]
    device: tuple[str, str, Positive, str]
    identity: tuple[str, tuple[str, ...], Extents, tuple[str, ...], Extents | None, tuple[Count, ...] | None]
    sharing: Sharing
    may_race: bool
    pinned: dict[int, str]

    @property
    def subject(self) -> Subject:
        return Subject(self.kernel, self.code, self.options, DeviceId(*self.device))

    def launch(self, parameters: Sequence[Parameter]) -> Launch:
        _, _, global_size, arguments, own_size, offset = self.identity
        integers = sorted((at, value) for at, value in self.pinned.items() if parameters[at].holds_only_integers)
        scalars = tuple((at, _integers(bytes.fromhex(value), parameters[at])) for at, value in integers)
        name = "_".join([self.kernel, *_first_type(arguments, parameters), *map(str, global_size)])
        return Launch(
            name, self.kernel, self.code, self.options, global_size, arguments, scalars, False, own_size, offset
        )


class Result(Site, frozen=True):
    """What a note says of a site that is finished.

    The first entrant is the program's own size or, where variants were raced, the best size without one.
    """

    format: Literal[1]
    result: Literal["settled", "differs", "taken back"]
    at: Count
    winner: Count
    entrants: Annotated[tuple[_Entrant, ...], Meta(min_length=1)]
    own_ns: Positive
    winner_ns: Positive
    plain_ns: Positive | None = None  # of the first entrant, where variants were raced
    variant: Making | None = None  # that won

    def __post_init__(self) -> None:
        arguments = self.identity[3]
        if self.winner >= len(self.entrants):
            raise ValueError("`winner` is none of the entrants")
        for position, value in self.pinned.items():
            if position < 0 or arguments[position:][:1] != (f"scalar {len(bytes.fromhex(value))}",):
                raise ValueError(f"`pinned`: argument {position} is no scalar of that size")
        for size in (self.identity[4], *map(self.size_of, self.entrants)):
            if problem := why_unfit(size, self.identity[2], guarded=True):
                raise ValueError(problem)
        found = self.specialized and self.specialized.winner
        if found and (problem := found.why_unfit(self.identity[2], guarded=False)):
            raise ValueError(problem)

    @property
    def plain(self) -> _Entrant:
        return self.entrants[0 if self.plain_ns else self.winner]

    @property
    def specialized(self) -> Specialized | None:
        if not self.plain_ns:
            return None
        if not self.variant:
            any_ran = any(each.variant and each.times for each in self.entrants)
            reason = "none was faster" if any_ran else "each one that was tried was rejected"
            return Specialized(reason=_KEPT_BECAUSE[self.result] or reason)
        size, ns = self.size_of(self.entrants[self.winner]), self.winner_ns
        return Specialized(
            StoredVariant(local_size=size, time_ns=ns, plain_time_ns=self.plain_ns, **asdict(self.variant))
        )

    def size_of(self, entrant: _Entrant) -> Size | None:
        return entrant.size[: len(self.identity[2])] if entrant.size[0] else None


def read_result(path: Path) -> Result:
    try:
        if path.stat().st_size > _MOST_NOTE_BYTES:
            raise ValueError("it is longer than 1 MiB")
        return msgspec.json.decode(path.read_bytes(), type=Result)
    except (OSError, ValueError) as error:
        cure = "copy the folder again or delete this file; if a newer lwstune wrote it, upgrade"
        raise InputError(f"{path}: it is no note that this release can read ({error}); {cure}") from None


def source_in(folder: Path, code: str, options: Sequence[str]) -> Source:
    """Its hashed text must have its code, as a damaged one would be stamped with it."""
    path = folder / "sources" / f"{code}.cl"
    try:
        if sha256(path.read_bytes()).hexdigest()[: len(code)] != code:
            raise InputError("it was changed")
        return Source(code, read_source(folder, code, options))
    except (OSError, LookupError, TypeError, InputError) as error:
        raise InputError(f"{path}: this source cannot be used ({error}); copy the whole folder again") from None


def _integers(data: bytes, parameter: Parameter) -> int | tuple[int, ...]:
    dtype = DTYPES[parameter.dtype or "u8"]
    dtype = DTYPES["u8"] if len(data) == 3 * dtype.size or len(data) % dtype.size else dtype
    lanes = [data[at : at + dtype.size] for at in range(0, len(data), dtype.size)]
    values = tuple(int.from_bytes(lane, "little", signed=dtype.numpy.startswith("i")) for lane in lanes)
    return values if len(values) > 1 else values[0]


def _first_type(arguments: Sequence[str], parameters: Sequence[Parameter]) -> Iterable[str]:
    """As a recording of the same launch would name it."""
    for words, parameter in zip(map(str.split, arguments), parameters, strict=True):
        if words[:1] in (["buffer"], ["image"]):
            return [CHANNEL_TYPES.get(words[-1]) or parameter.dtype or "u8"]
    return []


def _tuning(result: Result, verdict: Analysis, parameters: Sequence[Parameter], program: str) -> Tuning:
    plain = (each for each in result.entrants if each.times and not each.variant)
    timed = sorted(plain, key=lambda each: median(each.times))
    others = tuple(sorted((at, v) for at, v in result.pinned.items() if not parameters[at].holds_only_integers))
    return Tuning(
        **result.launch(parameters)._asdict(),
        **result.subject.device._asdict(),  # type: ignore[union-attr]
        sharing=result.sharing,
        checked=(others,) if others else (),
        local_size=result.size_of(result.plain),
        time_ns=result.plain_ns or result.winner_ns,
        default_time_ns=result.own_ns,
        mode="live",
        effort=EFFORT,
        tuned_at=datetime.fromtimestamp(result.at / 1e9, UTC).strftime(TIMESTAMP_FORMAT),
        group_blind=verdict.group_blind,
        group_reason=verdict.reason,
        warrant="proven" if verdict.group_blind else "variant",
        specialized=result.specialized,
        macros=warrants.premises_of(verdict),
        reordered=result.may_race and result.result != "differs",
        size_sensitive=result.result == "differs",
        kept_because=_KEPT_BECAUSE[result.result],
        program=program,
        candidates=tuple(Candidate(result.size_of(each), each.times) for each in timed),
    )


def _on_its_row(store: Store, tuning: Tuning) -> Tuning:
    """What came of variants joins the row whose size they were raced against, which a new row might not outrank."""
    query = "standing > 0 AND launch_key = ? AND code = ?"
    for row in store.reader.rows(query, [tuning.launch.key, tuning.code]) if tuning.specialized else ():
        old = store.tuning(row.id, full=True)
        if all(getattr(old, name) == getattr(tuning, name) for name in _SAME_ROW) and old.stands_alone:
            return replace(old, specialized=tuning.specialized, tuned_at=now_after(old.tuned_at))
    return tuning


def store_results(store: Store, folder: Path, results: Sequence[Result], program: str = "") -> tuple[int, set[str]]:
    """Returns how many rows were new, and the kernels that their source does not show to be group-blind."""
    sources = {result.code: result.options for result in results}
    store.merge([source_in(folder, code, options) for code, options in sources.items()])
    verdict_of = cache(lambda subject: warrants.verdict_of(store, subject, warrants.noted_macros(store, subject)))
    tunings, unproven = [], set()
    for result in results:
        verdict = verdict_of(result.subject)
        keeps_groups = result.plain_ns and result.size_of(result.plain) == result.identity[4]
        is_warranted = verdict and (verdict.group_blind or (verdict.grouping and keeps_groups))
        if verdict and is_warranted and len(verdict.parameters or ()) == len(result.identity[3]):
            tunings.append(_tuning(result, verdict, verdict.parameters or (), program))
        else:
            unproven.add(result.kernel)
    added = store.merge([each for each in tunings if not each.specialized])
    return added + store.merge([_on_its_row(store, each) for each in tunings if each.specialized]), unproven


def read_folder(folder: Path) -> list[Result]:
    """For `import`. All that could be wrong with it shows here, before anything is stored."""
    if not (folder / "sites").is_dir():
        raise InputError(f"{folder}: nothing was learned into this folder; name the one that LWSTUNE_LEARN named")
    results = [read_result(path) for path in sorted(folder.glob("sites/*/*.json"))]
    for code, options in {result.code: result.options for result in results}.items():
        source_in(folder, code, options)
    return results
