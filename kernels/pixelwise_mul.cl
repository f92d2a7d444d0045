// out = a * b * scale, with broadcasting. Global size: (ceil(width / V), height, depth).
//
// Options: A_TYPE, B_TYPE, OUT_TYPE (as stored; HALF if ushort holds f16), V (lanes),
// A_ACCESS and B_ACCESS, PLANE_DIMS, RAGGED (V does not divide the width), and one kind of
// arithmetic: REAL, COMPLEX, QUANTIZED, or ACC_TYPE with SHIFT or ROUND and perhaps SATURATE.
// LOWEST and HIGHEST bound an integer result.
//
// A work-item takes a vector that is aligned in the whole output, not in its row, so odd widths
// keep wide accesses. Such a vector may run on into the next row; V <= width, so no further.

#include "vectors.h"
#include "epilogue.h"

#ifdef ROUND
// Ties are judged on the rounded product, which a fused multiply-add would skip.
#pragma OPENCL FP_CONTRACT OFF
#endif

#define WHOLE 0 // has the output's shape
#define ROW 1   // has the output's width, and is broadcast in another dimension
#define SPLAT 2 // has width 1

// Any accumulator that holds the product will do. A GPU has no 16-bit registers to gain from.
#if CPU
#define ACCUMULATOR_ushort ushort
#else
#define ACCUMULATOR_ushort uint
#endif
#define ACCUMULATOR_int int
#define ACCUMULATOR_long long
#define ACCUMULATOR PASTE(ACCUMULATOR_, ACC_TYPE)

#ifdef COMPLEX
#define LANES 2
#else
#define LANES V
#endif
#define PER_ELEMENT (LANES / V)

typedef VEC(float, LANES) real;
DEFINE_WIDENING(real, LANES)

typedef struct {
    uint x, width;
    uint count; // elements to write: V, except at the very end of the tensor
} Place;

// Where an operand's row for this work-item starts, and where the one after it does.
typedef struct {
    uint here, next;
} Rows;

// A GPU would load narrow lanes off a vector's boundary one by one. Where rows are a multiple of 8 bytes, as a
// network's channels are, each half of a vector is aligned and lies in one row.
#define IN_HALVES(type, at)                                                     \
    (!CPU && ALIGNED && RAGGED && sizeof(type) < 4 && V * sizeof(type) == 16 && \
     at.width % (8 / sizeof(type)) == 0 && at.count == V)
#define HALF_AT(p, rows, at, lane) \
    *(global const uint2 *)(p + (at.x + lane < at.width ? rows.here + at.x + lane : rows.next + at.x + lane - at.width))

#define DEFINE_OPERAND(name, type, access)                                                   \
    DEFINE_ACCESS(name, type, LANES)                                                         \
    static inline VEC(type, LANES) fetch_##name(global const type *p, Rows rows, Place at)   \
    {                                                                                        \
        if (access == ROW && IN_HALVES(type, at)) {                                          \
            const uint2 low = HALF_AT(p, rows, at, 0), high = HALF_AT(p, rows, at, V / 2);   \
            const uint words[4] = {low.x, low.y, high.x, high.y}, size = sizeof(type);       \
            type lanes[LANES];                                                               \
            UNROLL for (uint i = 0; i < LANES; i++)                                          \
                lanes[i] = words[i * size / 4 % 4] >> i * size % 4 * 8;                      \
            return VEC(vload, LANES)(0, lanes);                                              \
        }                                                                                    \
        if (!RAGGED || (access == WHOLE ? at.count == V : at.x + V <= at.width)) {           \
            if (access == SPLAT && PER_ELEMENT == 1) return (VEC(type, LANES))(p[rows.here]); \
            p += (size_t)(rows.here + (access == SPLAT ? 0 : at.x)) * PER_ELEMENT;           \
            return RAGGED && access == ROW ? VEC(vload, LANES)(0, p) : load_##name(p);       \
        }                                                                                    \
        type lanes[LANES];                                                                   \
        UNROLL for (uint lane = 0; lane < LANES; lane++) {                                   \
            const uint x = at.x + min(lane, at.count - 1);                                   \
            const uint row = x < at.width ? rows.here : rows.next;                           \
            lanes[lane] = p[row + (access == SPLAT ? 0 : x < at.width ? x : x - at.width)];  \
        }                                                                                    \
        return VEC(vload, LANES)(0, lanes);                                                  \
    }

DEFINE_OPERAND(a, A_TYPE, A_ACCESS)
DEFINE_OPERAND(b, B_TYPE, B_ACCESS)
DEFINE_ACCESS(out, OUT_TYPE, LANES)

#ifdef CHANNEL_ACCESS
#define CHANNEL_TYPE OUT_TYPE
#define LOAD_CHANNEL(p) widen_real(fetch_channel(p, channel_rows, at))
DEFINE_OPERAND(channel, CHANNEL_TYPE, CHANNEL_ACCESS)
#endif

// z counts up to four dimensions, innermost first; a broadcast one has stride 0.
static inline uint row_start(uint y, uint z, uint row_stride, uint4 strides, uint4 extents)
{
    uint start = y * row_stride;
    if (PLANE_DIMS == 1) return start + z * strides.s0;
    start += z % extents.s0 * strides.s0, z /= extents.s0;
    if (PLANE_DIMS == 2) return start + z * strides.s1;
    start += z % extents.s1 * strides.s1, z /= extents.s1;
    if (PLANE_DIMS == 3) return start + z * strides.s2;
    return start + z % extents.s2 * strides.s2 + z / extents.s2 * strides.s3;
}

#define ROWS(access, row_stride, strides)                                        \
    {                                                                            \
        access == WHOLE ? row * width : row_start(y, z, row_stride, strides, extents), \
        access == WHOLE ? (row + 1) * width                                      \
            : y + 1 < height ? row_start(y + 1, z, row_stride, strides, extents) \
                             : row_start(0, z + 1, row_stride, strides, extents) \
    }

#define round_to_zero(x) trunc(x)
#define round_nearest_even(x) rint(x)
// floor(x + 0.5f) would round the sum first.
#define round_nearest_up(x) ((x) - floor(x) >= 0.5f ? floor(x) + 1.0f : floor(x))

#if defined(QUANTIZED)
#define ARITHMETIC_PARAMETERS , float scale, int a_zero, int b_zero, int out_zero
#define ARITHMETIC_ARGUMENTS , scale, a_zero, b_zero, out_zero
#elif defined(SHIFT)
#define ARITHMETIC_PARAMETERS , int shift
#define ARITHMETIC_ARGUMENTS , shift
#else
#define ARITHMETIC_PARAMETERS , float scale
#define ARITHMETIC_ARGUMENTS , scale
#endif

static inline __attribute__((always_inline)) void multiply(
    global const A_TYPE *a, Rows a_rows, global const B_TYPE *b, Rows b_rows, global OUT_TYPE *out,
    Rows channel_rows, Place at ARITHMETIC_PARAMETERS EPILOGUE_PARAMETERS)
{
    const VEC(A_TYPE, LANES) left = fetch_a(a, a_rows, at);
    const VEC(B_TYPE, LANES) right = fetch_b(b, b_rows, at);

#if defined(REAL) || defined(COMPLEX)
    EPILOGUE_LOAD
    const real p = widen_real(left), q = widen_real(right);
#ifdef COMPLEX
    real value = (real)(p.x * q.x - p.y * q.y, p.x * q.y + p.y * q.x) * scale;
#else
    real value = p * q * scale;
#endif
    EPILOGUE_APPLY
    const VEC(OUT_TYPE, LANES) result = narrow_real(value);

#elif defined(QUANTIZED)
    // The integer product is exact, so `scale` can hold all four scales.
    const VEC(int, V) product = (CONVERT(int, V)(left) - a_zero) * (CONVERT(int, V)(right) - b_zero);
    const real value = CONVERT(float, V)(product) * scale + (float)out_zero;
#if !CPU && HIGHEST < 256
    const VEC(OUT_TYPE, V) result = PASTE(CONVERT_SAT(OUT_TYPE, V), _rte)(value); // one instruction on a GPU
#else
    // Adding 1.5 * 2^23 rounds half to even and leaves the integer in the low bits, without a slow conversion.
    const real rounded = fmin(fmax(value, (float)LOWEST), (float)HIGHEST) + 12582912.0f;
    const VEC(OUT_TYPE, V) result = CONVERT(OUT_TYPE, V)(PASTE(as_, VEC(int, V))(rounded));
#endif

#else
    const VEC(ACCUMULATOR, V) product = CONVERT(ACCUMULATOR, V)(left) * CONVERT(ACCUMULATOR, V)(right);
#ifdef SHIFT
    VEC(ACCUMULATOR, V) shifted = product >> (ACCUMULATOR)(shift & 15);
#ifdef SATURATE
    shifted = clamp(shifted, (VEC(ACCUMULATOR, V))LOWEST, (VEC(ACCUMULATOR, V))HIGHEST);
#endif
    const VEC(OUT_TYPE, V) result = CONVERT(OUT_TYPE, V)(shifted);
#else
    const real value = CONVERT(float, V)(product) * scale;
#ifdef SATURATE
    const VEC(OUT_TYPE, V) result = CONVERT_SAT(OUT_TYPE, V)(PASTE(round_, ROUND)(value));
#else
    const VEC(OUT_TYPE, V) result = CONVERT(OUT_TYPE, V)(CONVERT_SAT(long, V)(PASTE(round_, ROUND)(value)));
#endif
#endif
#endif

    if (at.count == V) {
        store_out(result, out);
    } else {
        OUT_TYPE lanes[LANES];
        VEC(vstore, LANES)(result, 0, lanes);
        UNROLL for (uint lane = 0; lane < LANES - 1; lane++)
            if (lane < at.count) out[lane] = lanes[lane];
    }
}

kernel void pixelwise_mul(
    global const A_TYPE *a, uint a_offset, global const B_TYPE *b, uint b_offset,
    global OUT_TYPE *out, uint out_offset, uint width, uint height, uint depth,
    uint4 extents, uint4 a_strides, uint4 b_strides, uint a_row_stride, uint b_row_stride,
    uint channels, uint rows_per_channel ARITHMETIC_PARAMETERS EPILOGUE_PARAMETERS)
{
    const uint y = get_global_id(1), z = get_global_id(2), row = z * height + y;
    const uint x = get_global_id(0) * V + (RAGGED ? -(row * width) % V : 0);
    const Rows a_rows = ROWS(A_ACCESS, a_row_stride, a_strides);
    const Rows b_rows = ROWS(B_ACCESS, b_row_stride, b_strides);
#if defined(CHANNEL_ACCESS) && CHANNEL_ACCESS == SPLAT
    const Rows channel_rows = {row / rows_per_channel % channels, (row + 1) / rows_per_channel % channels};
#else
    const Rows channel_rows = {0, 0};
#endif
    if (x >= width || y >= height || z >= depth) return;

    const uint index = row * width + x, remaining = width * height * depth - index;
    a += a_offset, b += b_offset, out += out_offset + (size_t)index * PER_ELEMENT;
    // Two calls, so that the tensor's last, short vector does not slow the code for the others.
    const Place full = {x, width, V}, last = {x, width, remaining};
    if (!RAGGED || remaining >= V)
        multiply(a, a_rows, b, b_rows, out, channel_rows, full ARITHMETIC_ARGUMENTS EPILOGUE_ARGUMENTS);
    else
        multiply(a, a_rows, b, b_rows, out, channel_rows, last ARITHMETIC_ARGUMENTS EPILOGUE_ARGUMENTS);
}
