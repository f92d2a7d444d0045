"""Element types, by ACL's names, and their NumPy and OpenCL C counterparts."""

from typing import NamedTuple

from lwstune.errors import InputError


class DType(NamedTuple):
    name: str
    numpy: str
    storage: str  # the OpenCL C type that holds one; f16 is held as its bits
    size: int

    @property
    def is_float(self) -> bool:
        return self.numpy.startswith("float")

    @property
    def is_quantized(self) -> bool:
        return self.name.startswith("q")

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and greatest value of an integer type."""
        span = 1 << 8 * self.size
        return (0, span - 1) if self.numpy.startswith("u") else (-span // 2, span // 2 - 1)


_PLAIN = (
    DType("u8", "uint8", "uchar", 1),
    DType("s8", "int8", "char", 1),
    DType("u16", "uint16", "ushort", 2),
    DType("s16", "int16", "short", 2),
    DType("u32", "uint32", "uint", 4),
    DType("s32", "int32", "int", 4),
    DType("u64", "uint64", "ulong", 8),
    DType("s64", "int64", "long", 8),
    DType("f16", "float16", "ushort", 2),
    DType("f32", "float32", "float", 4),
    DType("f64", "float64", "double", 8),
)
_QUANTIZED = (
    DType("qasymm8", "uint8", "uchar", 1),
    DType("qasymm8_signed", "int8", "char", 1),
    DType("qsymm8", "int8", "char", 1),
    DType("qsymm8_per_channel", "int8", "char", 1),
    DType("qsymm16", "int16", "short", 2),
    DType("qasymm16", "uint16", "ushort", 2),
)
DTYPES = {dtype.name: dtype for dtype in _PLAIN + _QUANTIZED}
BY_NUMPY_NAME = {dtype.numpy: dtype for dtype in _PLAIN}
BY_C_NAME = {"half" if dtype.name == "f16" else dtype.storage: dtype for dtype in _PLAIN}


def parse_dtype(value: object, field: str = "dtype") -> DType:
    """Read ACL's or NumPy's name in any letter case, a NumPy dtype, or a NumPy scalar type."""
    name = str(getattr(value, "__name__", value)).strip().lower()
    dtype = DTYPES.get(name) or BY_NUMPY_NAME.get(name)
    if dtype is None:
        raise InputError(f"{field}: unknown type {name!r}; use one of {', '.join(DTYPES)}, or NumPy's name")
    return dtype
