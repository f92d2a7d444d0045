"""The types and constants of OpenCL C that clang expects from a header. It declares the functions itself.

The values matter only where the analysis reads them: a sampler's bits. A condition on any of these macros is put to
the device's compiler.
"""

from functools import cache

SAMPLER_ADDRESS_BITS = 0b1110

_SCALARS = ("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float", "double")
_WIDTHS = (2, 3, 4, 8, 16)
_TYPES = """
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef __typeof__(sizeof(int)) size_t, uintptr_t;
typedef __typeof__((char *)0 - (char *)0) ptrdiff_t, intptr_t;
typedef uint cl_mem_fence_flags;
typedef int kernel_enqueue_flags_t, clk_profiling_info;
typedef struct { uint dimensions; size_t extents[9]; } ndrange_t;
typedef enum memory_scope {
    memory_scope_work_item, memory_scope_work_group, memory_scope_device, memory_scope_all_svm_devices,
    memory_scope_all_devices = memory_scope_all_svm_devices, memory_scope_sub_group
} memory_scope;
typedef enum memory_order {
    memory_order_relaxed, memory_order_acquire = 2, memory_order_release, memory_order_acq_rel, memory_order_seq_cst
} memory_order;
#if __OPENCL_C_VERSION__ >= 120
int printf(__constant const char *format, ...);
#endif
#define ATOMIC_VAR_INIT(value) (value)
#define __kernel_exec(size, type) __kernel __attribute__((work_group_size_hint(size, 1, 1), vec_type_hint(type)))
#define kernel_exec(size, type) __kernel_exec(size, type)
"""
# Clang declares a built-in function only if its feature's macro is defined.
_FEATURES = """
#if __OPENCL_C_VERSION__ == 200
#define __opencl_c_generic_address_space 1
#define __opencl_c_device_enqueue 1
#define __opencl_c_pipes 1
#define __opencl_c_read_write_images 1
#endif
#define __opencl_c_named_address_space_builtins 1
#define __opencl_c_work_group_collective_functions 1
#define __opencl_subgroup_builtins 1
#define __opencl_c_atomic_order_seq_cst 1
#define __opencl_c_atomic_scope_device 1
#define cl_khr_subgroup_ballot 1
#define cl_khr_subgroup_shuffle 1
#define cl_khr_subgroup_shuffle_relative 1
#define cl_khr_extended_bit_ops 1
"""
_CONSTANTS = """
NULL=((void*)0) CHAR_BIT=8 SCHAR_MAX=127 SCHAR_MIN=(-128) CHAR_MAX=127 CHAR_MIN=(-128) UCHAR_MAX=255
SHRT_MAX=32767 SHRT_MIN=(-32768) USHRT_MAX=65535 INT_MAX=0x7fffffff INT_MIN=(-INT_MAX-1) UINT_MAX=0xffffffffU
LONG_MAX=0x7fffffffffffffffL LONG_MIN=(-LONG_MAX-1) ULONG_MAX=0xffffffffffffffffUL
MAXFLOAT=FLT_MAX HUGE_VALF=__builtin_inff() HUGE_VAL=__builtin_inf() INFINITY=HUGE_VALF NAN=__builtin_nanf("")
FP_ILOGB0=INT_MIN FP_ILOGBNAN=INT_MAX
CLK_ADDRESS_NONE=0 CLK_ADDRESS_CLAMP_TO_EDGE=2 CLK_ADDRESS_CLAMP=4 CLK_ADDRESS_REPEAT=6 CLK_ADDRESS_MIRRORED_REPEAT=8
CLK_NORMALIZED_COORDS_FALSE=0 CLK_NORMALIZED_COORDS_TRUE=1 CLK_FILTER_NEAREST=16 CLK_FILTER_LINEAR=32
CLK_LOCAL_MEM_FENCE=1 CLK_GLOBAL_MEM_FENCE=2 CLK_IMAGE_MEM_FENCE=4 CLK_SUCCESS=0
CLK_ENQUEUE_FLAGS_NO_WAIT=0 CLK_ENQUEUE_FLAGS_WAIT_KERNEL=1 CLK_ENQUEUE_FLAGS_WAIT_WORK_GROUP=2
"""
_IMAGE_FORMATS = """
R A RG RA RGB RGBA BGRA ARGB INTENSITY LUMINANCE Rx RGx RGBx DEPTH DEPTH_STENCIL sRGB sRGBx sRGBA sBGRA ABGR
SNORM_INT8 SNORM_INT16 UNORM_INT8 UNORM_INT16 UNORM_SHORT_565 UNORM_SHORT_555 UNORM_INT_101010 SIGNED_INT8 SIGNED_INT16
SIGNED_INT32 UNSIGNED_INT8 UNSIGNED_INT16 UNSIGNED_INT32 HALF_FLOAT FLOAT UNORM_INT24
"""
_MATH = "E LOG2E LOG10E LN2 LN10 PI PI_2 PI_4 1_PI 2_PI 2_SQRTPI SQRT2 SQRT1_2"
_FLOATS = {"HALF": ("h", 3, 11, 16, 4), "FLT": ("f", 6, 24, 128, 38), "DBL": ("", 15, 53, 1024, 308)}


@cache
def prelude() -> str:
    macros = dict(constant.split("=") for constant in _CONSTANTS.split())
    macros |= {f"CLK_{name}": str(0x10B0 + index) for index, name in enumerate(_IMAGE_FORMATS.split())}
    for prefix, (suffix, digits, mantissa, exponent, decimal_exponent) in _FLOATS.items():
        limits = {
            "DIG": digits,
            "MANT_DIG": mantissa,
            "RADIX": 2,
            "MAX_EXP": exponent,
            "MIN_EXP": 3 - exponent,
            "MAX_10_EXP": decimal_exponent,
            "MIN_10_EXP": 1 - decimal_exponent,
            "MAX": f"0x1p{exponent - 1}{suffix}",
            "MIN": f"0x1p{2 - exponent}{suffix}",
            "EPSILON": f"0x1p{1 - mantissa}{suffix}",
        }
        macros |= {f"{prefix}_{name}": f"({value})" for name, value in limits.items()}
        macros |= {f"M_{name}_{suffix.upper()}".rstrip("_"): f"1.5{suffix}" for name in _MATH.split()}
    vectors = {f"{scalar}{width}": (scalar, width) for scalar in _SCALARS for width in _WIDTHS}
    for name in (*_SCALARS, *vectors, "size_t", "ptrdiff_t", "intptr_t", "uintptr_t"):
        macros[f"as_{name}(...)"] = f"__builtin_astype((__VA_ARGS__), {name})"
    return "\n".join(
        [
            _FEATURES,
            _TYPES,
            *(f"typedef {of} {name} __attribute__((ext_vector_type({n})));" for name, (of, n) in vectors.items()),
            *(f"#define {name} {body}" for name, body in macros.items()),
            "",
        ]
    )
