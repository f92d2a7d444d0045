"""What the analysis is told about a device, and what it finds out about a kernel, as plain data."""

from dataclasses import dataclass
from typing import Literal

from lwstune.workload.dtypes import DTYPES

Kind = Literal["buffer", "local", "image", "sampler", "scalar"]
# How a kernel that is not group-blind uses its groups, if that is all that speaks against it. It is "replayable" if it
# only reads their ids and sizes, and works "together" if it has barriers, local memory or a required size.
Grouping = Literal["", "replayable", "together"]


@dataclass(frozen=True)
class Macro:
    """What a device's compiler makes of a name before it has read any source."""

    name: str
    defined: bool
    value: int | None = None  # None: not known


@dataclass(frozen=True)
class Target:
    address_bits: int = 64
    macros: tuple[Macro, ...] = ()
    has_double: bool = True


@dataclass(frozen=True)
class Field:
    """A run of `count` numbers of one type."""

    offset: int
    dtype: str
    count: int = 1


@dataclass(frozen=True)
class Layout:
    """The bytes of a value. Those in no field are padding; the fields of a union overlap."""

    size: int
    fields: tuple[Field, ...]
    is_struct: bool = False

    @property
    def dtype(self) -> str | None:
        """The type of all its numbers, if they have just one."""
        dtypes = {field.dtype for field in self.fields}
        return dtypes.pop() if len(dtypes) == 1 else None


@dataclass(frozen=True)
class Use:
    """What a kernel may do with an argument. False is proven; True may only be a doubt."""

    read: bool = True
    written: bool = True
    steers_address: bool = True  # its values may reach an address, a loop's condition or an integer divisor
    steers_branch: bool = True


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    type_name: str  # as declared
    layout: Layout | None  # of a scalar, or of what a pointer points to; None if void, opaque or in doubt
    use: Use = Use()

    @property
    def dtype(self) -> str | None:
        return self.layout.dtype if self.layout else None

    @property
    def holds_only_integers(self) -> bool:
        layout = self.layout
        if self.kind != "scalar" or layout is None or layout.dtype is None:
            return False
        dtype = DTYPES[layout.dtype]
        return not dtype.is_float and sum(field.count for field in layout.fields) * dtype.size == layout.size

    @property
    def has_integers(self) -> bool:
        """Whether it is a scalar, and not known to hold only floats."""
        return self.kind == "scalar" and not (self.dtype or "").startswith("f")


@dataclass(frozen=True)
class Bound:
    """A limit on the ids along one axis: the global offset plus the global size may be at most this."""

    axis: int
    position: int | None  # of the integer argument that holds the limit, read as signed
    constant: int = 0  # the limit, if there is no such argument
    other_axis: int | None = None  # whose global size is the limit, in place of both


@dataclass(frozen=True)
class Races:
    """When no work-item can write what another reads or writes.

    `access` has a character for each parameter: `-` if it is no memory or is never touched, `.` if it is only read,
    and `*` if it is written. A letter stands for either where each work-item touches only elements of its own, in
    upper case if it writes them. Parameters with the same letter are touched at the same bytes, so they may be one
    buffer. Any other sharing of memory with a written parameter may race.
    """

    # Where it may race at any shape, with no memory shared, or where the size may decide how it rounds; or empty.
    reason: str = "it was not searched for races"
    bounds: tuple[Bound, ...] = ()  # past any of these it may race
    access: str = ""  # empty if the parameters are in doubt


@dataclass(frozen=True)
class Rounding:
    """What a compiler may be told of a launch. With more, it could work out floats in advance, and round otherwise."""

    has_arithmetic: bool = True  # on floats
    safe_integers: tuple[int, ...] = ()  # the positions of those arguments
    safe_global_size: bool = False


@dataclass(frozen=True)
class Analysis:
    group_blind: bool
    judged: bool
    reason: str = ""  # why it is not blind, or not judged
    parameters: tuple[Parameter, ...] | None = None  # None if even the signature is in doubt
    built_ins: frozenset[str] = frozenset()  # all that a blind kernel calls
    races: Races = Races()
    # The positions of the scalars, float or integer, whose values may decide whether a size is right. None: any may.
    deciding: tuple[int, ...] | None = None
    divides_fast: bool = False  # it has fast math, and may divide floats
    premises: tuple[Macro, ...] = ()  # the compiler's answers that all this rests on
    private_bytes: int = 0  # at most, for each work-item, in the arrays and structs of all that it can call
    rounding: Rounding = Rounding()
    grouping: Grouping = ""
