// out = a * b * scale, with broadcasting.
//
// The tensor is `depth` planes of `height` rows. Work-items along x share the vectors of a row, those along y the rows,
// and those along z the planes. ACL's global size gives each one vector.
//
// Options: A_TYPE, B_TYPE, OUT_TYPE (as stored; HALF if ushort holds f16), V (lanes, at most the width), GRAIN (a
// number that divides the width), A_ACCESS and B_ACCESS, A_STILL and B_STILL (a run's rows are all the same), PLANE_DIMS,
// and one kind of arithmetic: REAL, COMPLEX, QUANTIZED, or ACC_TYPE with SHIFT or ROUND and perhaps SATURATE.
// LOWEST and HIGHEST bound an integer result.

#include "vectors.h"
#include "shares.h"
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
#define RAGGED (GRAIN % V != 0)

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

#define DEFINE_OPERAND(name, type, access)                                                   \
    DEFINE_ACCESS(name, type, LANES)                                                         \
    static inline VEC(type, LANES) fetch_##name(global const type *p, Rows rows, Place at)   \
    {                                                                                        \
        if (CPU || !RAGGED || (access == WHOLE ? at.count == V : at.x + V <= at.width)) {    \
            if (access == SPLAT && PER_ELEMENT == 1) return (VEC(type, LANES))(p[rows.here]); \
            p += (size_t)(rows.here + (access == SPLAT ? 0 : at.x)) * PER_ELEMENT;           \
            return !CPU && RAGGED && access == ROW ? VEC(vload, LANES)(0, p) : load_##name(p); \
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

typedef struct {
    uint width, height, depth;
    uint4 extents; // z counts up to four dimensions, innermost first
    uint channels, rows_per_channel;
    uint run, runs; // through a run of rows, each operand is still or contiguous
} Shape;

// A broadcast dimension has stride 0.
typedef struct {
    uint row;
    uint4 planes;
} Strides;

static inline uint row_start(uint access, Shape shape, Strides strides, uint y, uint z)
{
    if (access == WHOLE) return (z * shape.height + y) * shape.width;
    uint start = y * strides.row;
    if (PLANE_DIMS == 1) return start + z * strides.planes.s0;
    start += z % shape.extents.s0 * strides.planes.s0, z /= shape.extents.s0;
    if (PLANE_DIMS == 2) return start + z * strides.planes.s1;
    start += z % shape.extents.s1 * strides.planes.s1, z /= shape.extents.s1;
    if (PLANE_DIMS == 3) return start + z * strides.planes.s2;
    return start + z % shape.extents.s2 * strides.planes.s2 + z / shape.extents.s2 * strides.planes.s3;
}

// Of the per-channel vectors, for a row that is counted through all planes.
static inline Rows channel_rows_of(Shape shape, uint row)
{
    Rows rows = {0, 0};
#if defined(CHANNEL_ACCESS) && CHANNEL_ACCESS == SPLAT
    rows.here = row / shape.rows_per_channel % shape.channels;
    rows.next = (row + 1) / shape.rows_per_channel % shape.channels;
#endif
    return rows;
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

#define NUMBERS ARITHMETIC_ARGUMENTS EPILOGUE_ARGUMENTS

static inline __attribute__((always_inline)) VEC(OUT_TYPE, LANES) multiply(
    VEC(A_TYPE, LANES) left, VEC(B_TYPE, LANES) right, Rows channel_rows, Place at ARITHMETIC_PARAMETERS EPILOGUE_PARAMETERS)
{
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
    const real raised = value > (float)LOWEST ? value : (float)LOWEST;
    const real rounded = (raised < (float)HIGHEST ? raised : (float)HIGHEST) + 12582912.0f;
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
    return result;
}

#define SHARE_PARAMETERS                                                                             \
    global const A_TYPE *a, Strides of_a, global const B_TYPE *b, Strides of_b, global OUT_TYPE *out, \
    Shape shape ARITHMETIC_PARAMETERS EPILOGUE_PARAMETERS
#define SHARE_ARGUMENTS a, of_a, b, of_b, out, shape NUMBERS

#if CPU
#include "multiply_rows.h"
#else
#include "multiply_columns.h"
#endif

kernel void pixelwise_mul(
    global const A_TYPE *a, uint a_offset, global const B_TYPE *b, uint b_offset,
    global OUT_TYPE *out, uint out_offset, uint width, uint height, uint depth,
    uint4 extents, uint4 a_strides, uint4 b_strides, uint a_row_stride, uint b_row_stride,
    uint channels, uint rows_per_channel ARITHMETIC_PARAMETERS EPILOGUE_PARAMETERS, uint run, uint runs)
{
    const Shape shape = {width, height, depth, extents, channels, rows_per_channel, run, runs};
    const Strides of_a = {a_row_stride, a_strides}, of_b = {b_row_stride, b_strides};
    a += a_offset, b += b_offset, out += out_offset;
    multiply_share(SHARE_ARGUMENTS);
}
