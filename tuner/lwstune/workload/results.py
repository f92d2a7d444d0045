"""What tuning produces. These records are also the lines of the export format."""

import sys
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec
from msgspec import Meta, Struct

from lwstune.workload.acl import old_spelling
from lwstune.workload.config import Config, Parameters, Specialization
from lwstune.workload.device import DeviceId
from lwstune.workload.gains import Part, Run
from lwstune.workload.key import Launch, Scalars, Sharing, Size, Values, code_of, digest
from lwstune.workload.non_uniform import Way, asked_by
from lwstune.workload.problem import Workload
from lwstune.workload.recipe import Recipe
from lwstune.workload.sizes import global_to_launch, why_unfit
from lwstune.workload.space import Space
from lwstune.workload.space_reader import stored_space

_T = TypeVar("_T")
Count = Annotated[int, Meta(ge=0, le=2**62)]
Positive = Annotated[int, Meta(ge=1, le=2**62)]
Extents = Annotated[tuple[Positive, ...], Meta(min_length=1, max_length=3)]
Timestamp = Annotated[str, Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$")]
Status = Literal["ok", "wrong_output", "build_failed", "refused", "timeout", "crashed"]

TIMESTAMP_FORMAT = "%Y-%m-%dT%H:%M:%S.%fZ"

Macros = tuple[tuple[Annotated[str, Meta(pattern=r"^\w+\Z")], bool, int | None], ...]  # name, defined, value
# In rising order. "claimed": a file calls it group-blind, and no source here has shown that.
Warrant = Literal["", "claimed", "declared", "proven", "variant"]
# What is learnt about a tuning after it was measured. It is no part of its uid, and may be brought up to date.
Note = Annotated[_T, Meta(title="note")]


class Record(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Failure(Record, frozen=True):
    """Why a size is out."""

    status: Status
    reason: str


class Built(Record, frozen=True):
    """How one build ended."""

    build: Config
    seconds: float | None  # None if nothing had to be built
    failure: Failure | None = None


class Candidate(Record, frozen=True):
    local_size: Extents | None
    samples: tuple[Count, ...] = ()  # before the final round, in ns
    final_samples: tuple[Count, ...] = ()
    status: Status = "ok"
    reason: str = ""
    parameters: Parameters = ()
    specialization: Specialization = ()

    @property
    def config(self) -> Config:
        return Config(self.local_size, self.parameters, self.specialization)


class StoredVariant(Record, frozen=True, kw_only=True):
    """A variant that beat its tuning's plain size. It holds a recipe, and no text."""

    specialization: Specialization
    local_size: Extents | None
    time_ns: Positive
    plain_time_ns: Positive  # of the tuning's own size, taken beside it
    build_ns: Count
    gains: tuple[tuple[str, Annotated[float, Meta(gt=0)]], ...] = ()  # the time without a lever over the time with it
    fingerprint: str  # of the text that passed the output check
    # How the device's compiler reads the source:
    address_bits: Positive
    has_double: bool
    macros: Macros = ()

    def __post_init__(self) -> None:
        if not Recipe.read(self.specialization).levers or self.time_ns >= self.plain_time_ns:
            raise ValueError("a variant must have a lever, and be faster than the plain size")

    @property
    def recipe(self) -> Recipe:
        return Recipe.read(self.specialization)

    @property
    def config(self) -> Config:
        return Config(self.local_size, specialization=self.specialization)

    @property
    def gain(self) -> float:
        return self.plain_time_ns / self.time_ns

    def why_unfit(self, global_size: Size, guarded: bool) -> str | None:
        if (recipe := self.recipe).item_axis >= len(global_size):
            return "its variant has items along an axis that the launch lacks"
        return why_unfit(self.local_size, recipe.work_items(global_size), guarded or recipe.padding)


class Specialized(Record, frozen=True):
    """What came of a search for variants. It is part of a plain tuning, so a reader of sizes alone never meets it."""

    winner: StoredVariant | None = None
    reason: str = ""  # why there is none
    refused: tuple[tuple[str, str], ...] = ()  # the levers that were not tried, and why
    rejected: tuple[Candidate, ...] = ()
    cut_short: bool = False
    tolerance: float | None = None  # of the output check; None: bit for bit
    kernel_only: bool = False  # no plan can hold the winner


class Tuning(Record, frozen=True, kw_only=True, tag="tuning"):
    """One search on one device. A new field needs only a column of its name, from a migration."""

    config_id: str
    platform: str
    model: str
    compute_units: Positive
    driver: str
    global_size: Extents
    local_size: Extents | None
    time_ns: Positive
    default_time_ns: Positive
    mode: Literal["rapid", "normal", "exhaustive", "live"]
    effort: Count
    tuned_at: Timestamp
    kernel: str
    code: str
    options: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    scalars: Scalars = ()
    guarded: bool = False
    default_size: Extents | None = None
    global_offset: Size | None = None
    space: str = ""
    launch_size: Extents | None = None  # the winner's global size, if its local size is not right by itself
    comparison: str = ""
    details: str = msgspec.field(default="", name="variant")  # of a built-in
    acl_geometry: bool = False
    bytes_moved: Count = 0
    yardstick_ns: Positive | None = None
    cut_short: bool = False
    budget_s: float | None = None
    timer: Literal["events", "wall"] = "events"
    cache: Literal["warm", "cold"] = "warm"
    built_in: bool = False
    parameters: Parameters = ()
    specialization: Specialization = ()
    group_blind: Note[bool | None] = None  # None: it was never judged
    group_reason: Note[str] = ""  # why it is not blind
    size_sensitive: Note[bool] = False  # a size failed: fit none to other shapes of this code
    kept_because: str = ""  # why no other Config could be tried, if none was
    override: Note[bool] = False
    program: Note[str] = ""
    source_name: Note[str] = ""
    confirmed_at: Note[Timestamp | None] = None  # when `tune` last made it the one that its config_id finds
    withdrawn: Note[bool] = False  # its Config gave a wrong output later, so it is never served
    share: Note[Annotated[float, Meta(ge=0, le=1)] | None] = None
    warrant: Note[Warrant] = ""  # without one it is history
    macros: Note[Macros | None] = None  # the driver's answers that `group_blind` rests on; None if they are unknown
    # What its outputs were checked with:
    sharing: Sharing = ()
    checked: tuple[Values, ...] = ()  # unless a proof covers all: the scalars outside its key that may steer it
    reordered: Note[bool] = False  # for a kernel that may race: sizes that order the work-items very differently
    specialized: Specialized | None = None  # None: no variant was searched for
    candidates: tuple[Candidate, ...] = ()

    def __post_init__(self) -> None:
        if self.stored_variant and (problem := self.stored_variant.why_unfit(self.global_size, self.guarded)):
            raise ValueError(f"specialized: {problem}")
        if self.local_size is not None and len(self.local_size) != len(self.global_size):
            raise ValueError("local_size and global_size differ in length")
        for position, value in (pair for values in self.checked for pair in values):
            if self.arguments[position:][:1] != (f"scalar {len(bytes.fromhex(value))}",) or position < 0:
                raise ValueError(f"checked: argument {position} is no scalar of that size")

    @property
    def uid(self) -> str:
        """A hash of what was measured: the same for the slim form, and in every format."""
        name = old_spelling(self.config_id)
        # msgspec leaves a default out only if it is the same object, which a string from another process is not.
        words = {"timer": sys.intern(self.timer), "cache": sys.intern(self.cache)}
        measured = msgspec.structs.replace(self, config_id=name, built_in=False, candidates=(), **words, **NOTES)
        return digest(msgspec.json.encode(measured).decode())

    @property
    def device(self) -> DeviceId:
        return DeviceId(self.platform, self.model, self.compute_units, self.driver)

    @property
    def launch(self) -> Launch:
        return Launch(*(getattr(self, field) for field in Launch._fields))

    @property
    def config(self) -> Config:
        return Config(self.local_size, self.parameters, self.specialization)

    @property
    def global_to_launch(self) -> Size:
        return self.launch_size or global_to_launch(self.global_size, self.local_size, self.guarded)

    @property
    def non_uniform_ways(self) -> Way:
        """Those in which its sizes were tried without dividing the global size, if the device offered one."""
        return Way(0) if self.guarded or self.space else asked_by(self.options)

    @property
    def stands_alone(self) -> bool:
        return self.launch_size is None

    def read_space(self) -> Space | None:
        return stored_space(self.space) if self.space else None

    @property
    def default_config(self) -> Config:
        space = self.read_space()
        return Config(self.default_size, space.default if space else ())

    @property
    def stored_variant(self) -> StoredVariant | None:
        return self.specialized.winner if self.specialized else None

    @property
    def speedup(self) -> float:
        return self.default_time_ns / self.time_ns

    @property
    def kept_default(self) -> bool:
        return self.config == Config(self.default_size) or self.time_ns == self.default_time_ns

    @property
    def rejected(self) -> tuple[Candidate, ...]:
        return tuple(candidate for candidate in self.candidates if candidate.status != "ok")

    def slim(self) -> "Tuning":
        return msgspec.structs.replace(self, candidates=())


NOTES: dict[str, Any] = {
    field.name: field.default for field in msgspec.structs.fields(Tuning) if get_args(Note)[1] in get_args(field.type)
}


def workload_fields(workload: Workload) -> dict[str, Any]:
    """The fields of a Tuning that its workload decides."""
    built_in = workload.built_in
    return workload.launch._asdict() | {
        "built_in": built_in is not None,
        "details": built_in.details if built_in else "",
        "acl_geometry": bool(built_in and built_in.acl_geometry),
        "bytes_moved": workload.bytes_moved,
        "comparison": workload.comparison,
        "sharing": workload.sharing,
        "override": workload.override,
        "program": workload.program,
        "share": workload.share,
        "source_name": workload.source_name,
    }


class Source(Record, frozen=True, tag="source"):
    code: str
    text: str

    def __post_init__(self) -> None:
        if code_of(self.text) != self.code:
            raise ValueError("`text` does not have the hash in `code`")


Int32 = Annotated[int, Meta(ge=-(2**31), lt=2**31)]


class AclRow(Record, frozen=True, tag="acl"):
    """A row of acl_tuner.csv: a size that we have not measured."""

    key: Annotated[str, Meta(pattern=r"^[^;\r\n]+\Z")]
    local_size: tuple[Int32, Int32, Int32]
    saved_at: Timestamp  # when its file was last changed
    wbsm: Int32 | None = None
    headed: bool = False  # its file began with a header


class Program(Record, frozen=True, kw_only=True, tag="program"):
    """What was last seen of a program: in a recording, in a run that made trials, or in a run that made none."""

    name: str
    devices: tuple[DeviceId, ...]
    kind: Literal["recorded", "learning", "run"]
    seen_at: Timestamp
    parts: tuple[Part, ...]
    run: Run | None = None

    def __post_init__(self) -> None:
        if (self.kind == "recorded") != (self.run is None):
            raise ValueError("`run` goes with every kind but `recorded`")


Entry = Tuning | Source | AclRow | Program


def now_after(*timestamps: str) -> str:
    """The present or, if a clock was ahead, the moment after the latest of these."""
    return max([datetime.now(UTC).strftime(TIMESTAMP_FORMAT), *map(_just_after, timestamps)])


def _just_after(timestamp: str) -> str:
    try:
        return (datetime.strptime(timestamp, TIMESTAMP_FORMAT) + timedelta(microseconds=1)).strftime(TIMESTAMP_FORMAT)
    except (ValueError, OverflowError):  # an imported row whose date is none
        return timestamp
