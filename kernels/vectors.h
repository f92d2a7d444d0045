// Vectors whose width is a build option, and loads and stores of them.
// f16 is stored as ushort and computed as float, so no device needs cl_khr_fp16.

// Options are mostly tested with `if`, not #if, so that every branch is compiled in every build.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wconstant-logical-operand"
#endif

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)
#define UNROLL _Pragma("unroll")

#define WIDTH_1
#define WIDTH_2 2
#define WIDTH_3 3
#define WIDTH_4 4
#define WIDTH_8 8
#define WIDTH_16 16
// VEC(float, 4) is float4 and VEC(float, 1) is float. It names built-in functions too.
#define VEC(name, n) PASTE(name, PASTE(WIDTH_, n))
#define CONVERT(type, n) PASTE(convert_, VEC(type, n))
#define CONVERT_SAT(type, n) PASTE(CONVERT(type, n), _sat)

// One lane of a vector variable, by an index that is constant once loops are unrolled.
#define LANE(vector, type, i) ((private type *)&(vector))[i]

#undef vload
#undef vstore
#define vload(i, p) ((p)[i])
#define vstore(value, i, p) ((p)[i] = (value))

// The host defines UNALIGNED for a view that does not start on a 16-byte boundary.
#ifdef UNALIGNED
#define ALIGNED 0
#else
#define ALIGNED 1
#endif

#ifndef HALF
#define HALF 0
#endif

// CPUs and GPUs want different access patterns for the same result. Tests build with both.
#ifndef CPU
#if defined(__x86_64__) || defined(__aarch64__) || !defined(__ENDIAN_LITTLE__)
#define CPU 1
#else
#define CPU 0
#endif
#endif

// OpenCL's prefetch() does nothing on PoCL. f16 asks for each line twice, and is faster if that stops at the second cache.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define PREFETCH(p, bytes_ahead, to_write) __builtin_prefetch((global const char *)(p) + (bytes_ahead), to_write, 3 - HALF)
#else
#define PREFETCH(p, bytes_ahead, to_write)
#endif

// Defines load_<name> and store_<name>. On a GPU the address must be a multiple of the vector's size.
// GPU compilers split vloadn into lanes, and vectors of narrow lanes into fours, even after a
// cast. So narrow lanes travel in whole words there, and are shifted in and out.
#define DEFINE_ACCESS(name, type, n)                                                     \
    typedef VEC(type, n) loose_##name __attribute__((aligned(sizeof(type))));            \
                                                                                         \
    static inline VEC(type, n) load_##name(global const type *p)                         \
    {                                                                                    \
        const uint size = sizeof(type), bytes = size * n;                                \
        if (CPU && n != 3) return *(global const loose_##name *)p;                       \
        if (!ALIGNED || n == 3) return VEC(vload, n)(0, p);                              \
        if (size >= 4 || n < 8) return *(global const VEC(type, n) *)p;                  \
        uint words[4];                                                                   \
        type lanes[n];                                                                   \
        if (bytes == 16) vstore4(*(global const uint4 *)p, 0, words);                    \
        else vstore2(*(global const uint2 *)p, 0, words);                                \
        UNROLL for (uint i = 0; i < n; i++) lanes[i] = words[i * size / 4] >> i * size % 4 * 8; \
        return VEC(vload, n)(0, lanes);                                                  \
    }                                                                                    \
                                                                                         \
    static inline void store_##name(VEC(type, n) value, global type *p)                  \
    {                                                                                    \
        const uint size = sizeof(type), bytes = size * n;                                \
        if (CPU && n != 3) {                                                             \
            *(global loose_##name *)p = value;                                           \
        } else if (!ALIGNED || n == 3) {                                                 \
            VEC(vstore, n)(value, 0, p);                                                 \
        } else if (size >= 4 || n < 8) {                                                 \
            *(global VEC(type, n) *)p = value;                                           \
        } else {                                                                         \
            uint words[4] = {0, 0, 0, 0};                                                \
            type lanes[n];                                                               \
            VEC(vstore, n)(value, 0, lanes);                                             \
            UNROLL for (uint i = 0; i < n; i++)                                          \
                words[i * size / 4] |= ((uint)lanes[i] & (size == 1 ? 0xff : 0xffff)) << i * size % 4 * 8; \
            if (bytes == 16) *(global uint4 *)p = vload4(0, words);                      \
            else *(global uint2 *)p = vload2(0, words);                                  \
        }                                                                                \
    }

// Defines widen_<name> and narrow_<name>, between the stored form of a float vector and float.
#if HALF
#define DEFINE_WIDENING(name, n)                                                         \
    static inline VEC(float, n) widen_##name(VEC(ushort, n) bits)                        \
    {                                                                                    \
        return VEC(vload_half, n)(0, (private const half *)&bits);                       \
    }                                                                                    \
                                                                                         \
    static inline VEC(ushort, n) narrow_##name(VEC(float, n) value)                      \
    {                                                                                    \
        VEC(ushort, n) bits;                                                             \
        VEC(vstore_half, n)(value, 0, (private half *)&bits);                            \
        return bits;                                                                     \
    }
#else
#define DEFINE_WIDENING(name, n)                                                         \
    static inline VEC(float, n) widen_##name(VEC(float, n) value) { return value; }      \
    static inline VEC(float, n) narrow_##name(VEC(float, n) value) { return value; }
#endif
