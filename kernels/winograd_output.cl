// The Winograd output transform Y = At X A, for every tile and kernel size.
// Global size: (channels / V, tiles, batches); a work-item turns one patch into one tile.
//
// Options: TYPE (HALF if ushort holds f16), V (channels to a work-item), TILE_W, TILE_H,
// KERNEL_W, KERNEL_H, and NCHW with RAGGED (rows end in a partial tile).

#include "vectors.h"
#include "epilogue.h"

// At of F(tile, kernel). F(1, 1) makes a 1-D transform a case of the 2-D one.
constant float AT_1_1[1][1] = {{1}};
constant float AT_2_3[2][4] = {
    {1, 1,  1,  0},
    {0, 1, -1, -1}};
constant float AT_4_3[4][6] = {
    {1, 1,  1, 1,  1, 0},
    {0, 1, -1, 2, -2, 0},
    {0, 1,  1, 4,  4, 0},
    {0, 1, -1, 8, -8, 1}};
constant float AT_4_5[4][8] = {
    {1, 1,  1, 1,  1, 8,  8, 0},
    {0, 1, -1, 2, -2, 4, -4, 0},
    {0, 1,  1, 4,  4, 2,  2, 0},
    {0, 1, -1, 8, -8, 1, -1, 1}};
constant float AT_2_7[2][8] = {
    {1,  1, 1,  1, 1,  1, 1, 0},
    {0, -1, 1, -2, 2, -3, 3, 1}};

#define AT(tile, size) PASTE(PASTE(AT_, tile), PASTE(_, size))
#define PATCH_W (TILE_W + KERNEL_W - 1)
#define PATCH_H (TILE_H + KERNEL_H - 1)

// Once the loops are unrolled the factor is a constant, and terms of zero drop out.
#define ACCUMULATE(sum, factor, term) if ((factor) != 0.0f) sum += (factor) * (term)

typedef VEC(float, V) real;
DEFINE_ACCESS(channels, TYPE, V)
DEFINE_WIDENING(real, V)

#ifdef NCHW
DEFINE_ACCESS(row, TYPE, TILE_W)
DEFINE_ACCESS(pair, TYPE, 2)
DEFINE_WIDENING(row, TILE_W)

// Writes the first `inside` pixels of a tile's row, in as few stores as their alignment allows.
static inline void write_row(private const float *pixels, global TYPE *dst, uint index, uint inside)
{
    const VEC(TYPE, TILE_W) row = narrow_row(VEC(vload, TILE_W)(0, pixels));
    TYPE lanes[4];
    VEC(vstore, TILE_W)(row, 0, lanes);
    dst += index;
    if (!RAGGED || (inside >= TILE_W && index % TILE_W == 0)) {
        store_row(row, dst);
    } else if (TILE_W == 4 && inside >= 4) {
        const bool odd = index % 2;
        store_pair(odd ? vload2(0, lanes + 1) : vload2(0, lanes), dst + odd);
        if (odd) dst[0] = lanes[0], dst[3] = lanes[3];
        else store_pair(vload2(0, lanes + 2), dst + 2);
    } else {
        UNROLL for (uint j = 0; j < TILE_W; j++)
            if (j < inside) dst[j] = lanes[j];
    }
}
#endif

#define CHANNEL_TYPE TYPE
#define LOAD_CHANNEL(p) widen_real(load_channels(p + c))

kernel void winograd_output_transform(
    global const TYPE *restrict src, uint src_offset, global TYPE *restrict dst, uint dst_offset,
    uint channels, uint width, uint height, uint batches EPILOGUE_PARAMETERS)
{
    const uint c = get_global_id(0) * V, tile = get_global_id(1), batch = get_global_id(2);
    const uint across = (width + TILE_W - 1) / TILE_W, tiles = across * ((height + TILE_H - 1) / TILE_H);
    const uint left = tile % across * TILE_W, top = tile / across * TILE_H;
    if (c >= channels || tile >= tiles || batch >= batches) return;

    const uint plane = tiles * channels;
    src += src_offset + batch * (PATCH_W * PATCH_H) * plane + tile * channels + c;
    dst += dst_offset;
    EPILOGUE_LOAD

    real rows[PATCH_H][TILE_W];
    UNROLL for (uint r = 0; r < PATCH_H; r++) {
        UNROLL for (uint j = 0; j < TILE_W; j++) rows[r][j] = -0.0f;
        UNROLL for (uint q = 0; q < PATCH_W; q++) {
            const real x = widen_real(load_channels(src + (r * PATCH_W + q) * plane));
            UNROLL for (uint j = 0; j < TILE_W; j++) ACCUMULATE(rows[r][j], AT(TILE_W, KERNEL_W)[j][q], x);
        }
    }

    UNROLL for (uint i = 0; i < TILE_H; i++) {
        real pixels[TILE_W];
        UNROLL for (uint j = 0; j < TILE_W; j++) {
            real value = -0.0f;
            UNROLL for (uint r = 0; r < PATCH_H; r++) ACCUMULATE(value, AT(TILE_H, KERNEL_H)[i][r], rows[r][j]);
            EPILOGUE_APPLY
            pixels[j] = value;
        }
        const uint y = top + i;
#ifdef NCHW
        UNROLL for (uint v = 0; v < V; v++) {
            float row[TILE_W];
            UNROLL for (uint j = 0; j < TILE_W; j++) row[j] = LANE(pixels[j], float, v);
            const uint index = ((batch * channels + c + v) * height + y) * width + left;
            if (y < height) write_row(row, dst, index, width - left);
        }
#else
        global TYPE *out = dst + ((batch * height + y) * width + left) * channels + c;
        UNROLL for (uint j = 0; j < TILE_W; j++)
            if (y < height && left + j < width) store_channels(narrow_real(pixels[j]), out + j * channels);
#endif
    }
}
