"""The image formats and sampler modes that a workload can have, by OpenCL's names in lower case."""

CHANNELS = {"r": 1, "a": 1, "intensity": 1, "luminance": 1, "rg": 2, "ra": 2, "rgba": 4, "bgra": 4}
# The first type for each dtype is its default.
CHANNEL_TYPES = {
    "float": "f32",
    "half_float": "f16",
    "unsigned_int8": "u8",
    "unsigned_int16": "u16",
    "unsigned_int32": "u32",
    "signed_int8": "s8",
    "signed_int16": "s16",
    "signed_int32": "s32",
    "unorm_int8": "u8",
    "unorm_int16": "u16",
    "snorm_int8": "s8",
    "snorm_int16": "s16",
}
ADDRESSING_MODES = ("none", "clamp_to_edge", "clamp", "repeat", "mirrored_repeat")
FILTER_MODES = ("nearest", "linear")
