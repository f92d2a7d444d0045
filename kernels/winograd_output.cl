// The Winograd output transform Y = At X A, for every tile and kernel size.
// Global size: (channels / V, tiles, batches); a work-item turns one patch into one tile.
//
// On a CPU the first work-item along x takes all of a tile's channels, in blocks of 16. That fills
// the vector units and reads each plane in order, while the global size stays ACL's. On a GPU, NCHW
// pixels pass through local memory.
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

#define CHANNEL_TYPE TYPE

#if defined(NCHW) && !CPU
#define STAGED
#include "winograd_stage.h"
#endif

typedef struct {
    uint channels, width, height;
    uint plane;     // elements between one value of a patch and the next
    uint left, top; // of the tile
    uint source;    // where channel 0 of its patch starts
    uint batch;
#ifdef STAGED
    Stage stage;
#endif
} Tile;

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

// V channels at a time.
#define LANES V
#define COLUMNS TILE_W
#define TRANSFORM transform_lanes
DEFINE_ACCESS(lanes, TYPE, V)
DEFINE_WIDENING(lanes, V)
#define READ(p) widen_lanes(load_lanes(p))
#define WRITE(value, p) store_lanes(narrow_lanes(value), p)
#define WRITE_PLANES write_lanes_to_planes

#ifdef NCHW
static inline void write_lanes_to_planes(private VEC(float, V) *pixels, global TYPE *dst, uint index, Tile tile, uint i)
{
#ifdef STAGED
    if (tile.stage.across) {
        UNROLL for (uint j = 0; j < TILE_W; j++)
            tile.stage.corner[i * tile.stage.down + j * tile.stage.across].lanes = narrow_lanes(pixels[j]);
        return;
    }
#endif
    UNROLL for (uint v = 0; v < V; v++) {
        float row[TILE_W];
        UNROLL for (uint j = 0; j < TILE_W; j++) row[j] = LANE(pixels[j], float, v);
        write_row(row, dst, index + v * tile.height * tile.width, tile.width - tile.left);
    }
}
#endif

#include "winograd_tile.h"

#if CPU
#include "winograd_blocks.h"
#endif

static inline Tile locate(uint index, uint batch, uint channels, uint width, uint height)
{
    const uint across = (width + TILE_W - 1) / TILE_W, plane = across * ((height + TILE_H - 1) / TILE_H) * channels;
    const uint source = batch * (PATCH_W * PATCH_H) * plane + index * channels;
    const Tile tile = {channels, width, height, plane, index % across * TILE_W, index / across * TILE_H, source, batch};
    return tile;
}

#ifdef STAGED
__attribute__((always_inline))
static void transform_pass(
    global const TYPE *src, global TYPE *dst, local Cell *cells, uint number,
    uint channels, uint width, uint height, uint batches EPILOGUE_PARAMETERS)
{
    const Pass pass = arrange(number);
    const uint first = pass.first_x * V, c = first + pass.x * V, batch = get_global_id(2), area = width * height;
    Tile tile = locate(pass.first_tile + pass.y, batch, channels, width, height);
    tile.stage = open_stage(cells, pass, tile.left / TILE_W, (width + TILE_W - 1) / TILE_W, tile.top, width, height);
    if (c < channels && tile.top < height && batch < batches) transform_lanes(src, dst, tile, c EPILOGUE_ARGUMENTS);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (tile.stage.across && first < channels && batch < batches)
        write_stage(cells, pass, dst + (batch * channels + first) * area, area, (channels - first) / V);
}
#endif

kernel void winograd_output_transform(
    global const TYPE *restrict src, uint src_offset, global TYPE *restrict dst, uint dst_offset,
    uint channels, uint width, uint height, uint batches EPILOGUE_PARAMETERS)
{
    src += src_offset;
    dst += dst_offset;
#ifdef STAGED
    local Cell cells[CELLS];
    UNROLL for (uint number = 0; number < PASSES; number++) {
        transform_pass(src, dst, cells, number, channels, width, height, batches EPILOGUE_ARGUMENTS);
        if (PASSES > 1) barrier(CLK_LOCAL_MEM_FENCE);
    }
#else
    const uint c = get_global_id(0) * V, index = get_global_id(1), batch = get_global_id(2);
    const bool in_blocks = CPU && channels >= 16;
    if (c >= (in_blocks ? 1 : channels)) return;
    if (index >= (width + TILE_W - 1) / TILE_W * ((height + TILE_H - 1) / TILE_H) || batch >= batches) return;

    const Tile tile = locate(index, batch, channels, width, height);
#if CPU
    if (in_blocks && BLOCK_W > TILE_W && tile.left % BLOCK_W) return;
    // The last block overlaps the one before it, so that none is partial.
    if (in_blocks)
        for (uint first = 0; first < channels; first += 16)
            transform_block(src, dst, tile, min(first, channels - 16) EPILOGUE_ARGUMENTS);
    else
#endif
        transform_lanes(src, dst, tile, c EPILOGUE_ARGUMENTS);
#endif
}
