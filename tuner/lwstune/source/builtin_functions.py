"""OpenCL C's built-in functions, by what they can observe. A name that is not here is never taken as harmless."""

import re

_WIDTH = "(2|3|4|8|16)?"
_ROUNDING = "(_rt[eznp])?"
_ARITHMETIC = """
get_global_id get_global_size get_global_offset get_global_linear_id get_work_dim
ceil copysign fabs fdim floor fma fmax fmin fmod ilogb ldexp logb mad maxmag minmag nan nextafter remainder rint round
sqrt trunc
abs abs_diff add_sat hadd rhadd clamp clz ctz mad_hi mad_sat max min mul_hi rotate sub_sat upsample popcount mad24 mul24
degrees mix radians step smoothstep sign cross dot
isequal isnotequal isgreater isgreaterequal isless islessequal islessgreater isfinite isinf isnan isnormal isordered
isunordered signbit any all bitselect select shuffle shuffle2 prefetch
bitfield_insert bitfield_extract_signed bitfield_extract_unsigned bit_reverse dot_acc_sat
get_image_(width|height|depth|channel_data_type|channel_order|dim|array_size|num_samples|num_mip_levels)
__builtin_(inff?|nanf?|huge_valf?|expect|prefetch|clzl?|ctzl?|popcountl?|bswap(16|32|64)|rotate(left|right)(8|16|32|64))
"""
_APPROXIMATE = """
a?(cos|sin|tan)(h|pi)? atan2(pi)? cbrt erfc? (exp|log)(2|10)? expm1 log1p hypot [lt]gamma pow[nr]? rootn rsqrt
(fast_)?(distance|length|normalize) (half|native)_(cos|divide|(exp|log)(2|10)?|powr|recip|r?sqrt|sin|tan)
"""
_CONVERSION = f"convert_(u?(char|short|int|long)|half|float|double){_WIDTH}(_sat)?{_ROUNDING}"

# These compute a value from their arguments, and touch no memory.
PURE = re.compile("|".join([*_ARITHMETIC.split(), *_APPROXIMATE.split(), _CONVERSION]))
# A CPU driver may compute these in one way for a vector of work-items, and in another for those that are left over.
APPROXIMATE = re.compile("|".join([*_APPROXIMATE.split(), "lgamma_r", "sincos"]))
# No range of one argument's values hides the others.
SMOOTH = re.compile(rf"mad|fma|dot|(half_|native_)?(r?sqrt|sin|cos|divide|recip)|convert_(float|double){_WIDTH}")
# These also write a second result through their last argument.
TWO_RESULTS = re.compile("fract|frexp|lgamma_r|modf|remquo|sincos")
# Of those two kinds, all that do more than pick among their arguments. Any with a float as its result may round.
COMPUTING = re.compile(f"(?!(select|bitselect|shuffle2?|f?m(ax|in)|clamp|fabs)$)({PURE.pattern}|{TWO_RESULTS.pattern})")
LOAD = re.compile(f"vload(a?_half)?{_WIDTH}")
STORE = re.compile(f"vstore(a?_half)?{_WIDTH}{_ROUNDING}")
IMAGE_READ = re.compile("read_image(f|i|ui|h)")
IMAGE_WRITE = re.compile("write_image(f|i|ui|h)")
# Any order of these leaves the same value behind, but not the same values returned.
COMMUTING_ATOMIC = re.compile("atom(ic)?_(fetch_)?(add|sub|inc|dec|min|max|and|or|xor)(_explicit)?")

HARMLESS = re.compile("|".join(each.pattern for each in (PURE, TWO_RESULTS, LOAD, STORE, IMAGE_READ, IMAGE_WRITE)))

GROUP_SIZES = frozenset({"get_local_size", "get_enqueued_local_size", "get_num_groups"})
GROUP_IDS = frozenset({"get_local_id", "get_group_id", "get_local_linear_id"})
BARRIERS = frozenset({"barrier", "work_group_barrier"})

# The verdict on these is certain, where that on an unknown function is only a doubt.
GROUP = re.compile(
    r"get_(local_(id|size|linear_id)|enqueued_local_size|group_id|num_groups)|\w*(work|sub)_group\w*|barrier"
    r"|wait_group_events|(read_|write_)?mem_fence|atomic_work_item_fence|to_local|get_fence"
    r"|enqueue_\w+|get_default_queue|ndrange_[123]D|(amd|arm|intel|qcom)_\w+"
)
ORDERED = re.compile(r"printf|atom(ic)?_\w+")
