"""What the analysis is told about a device, and what it finds out about a kernel, as plain data."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["buffer", "local", "image", "sampler", "scalar"]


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


@dataclass(frozen=True)
class Analysis:
    group_blind: bool
    judged: bool
    reason: str = ""  # why it is not blind, or not judged
    parameters: tuple[Parameter, ...] | None = None  # None if even the signature is in doubt
    built_ins: frozenset[str] = frozenset()  # all that a blind kernel calls
