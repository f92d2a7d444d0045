// The Winograd output transform Y = At X A, for every tile and kernel size. It turns each patch into one tile.
// Work-items along x share the channels, V at a time, those along y the tiles, and those along z the batches.
//
// On a CPU the first work-item along x takes all of a tile's channels, in blocks of 16. That fills
// the vector units and reads each plane in order. On a GPU, NCHW pixels pass through local memory,
// unless the parameter DIRECT is set.
//
// Options: TYPE (HALF if ushort holds f16), V (divides the channels, unless they are ODD: then it may be 2 if the tiles
// are even), TILE_W, TILE_H, KERNEL_W, KERNEL_H, and NCHW with RAGGED (rows end in a partial tile).

#include "vectors.h"
#include "shares.h"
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

// A row of At times x[0] column, x[1] column and so on. Between its first and last factor they come in pairs that differ
// at most in sign, so all rows share the pairs' sums and differences.
#define DOT(sum, row, length, x, column)                                                                       \
    do {                                                                                                       \
        sum = -0.0f;                                                                                           \
        ACCUMULATE(sum, row[0], x[0] column);                                                                  \
        if (length > 1) ACCUMULATE(sum, row[length - 1], x[length - 1] column);                                \
        UNROLL for (uint q = 1; q + 1 < length; q += 2)                                                        \
            ACCUMULATE(sum, row[q], x[q] column + (row[q] == row[q + 1] ? x[q + 1] column : -x[q + 1] column)); \
    } while (0)

#define LOOSE (ODD && V > 1)
#define CHANNEL_TYPE TYPE

#if defined(NCHW) && !CPU && !defined(DIRECT)
#define STAGED
#include "winograd_stage.h"
#endif

typedef struct {
    uint channels, width, height;
    uint plane;     // elements between one value of a patch and the next
    uint left, top; // of the tile
    uint source;    // where channel 0 of its patch starts
    uint batch;
    uint shift; // 1 if the channels are odd and its first one is the second of an aligned pair
#ifdef STAGED
    Stage stage;
#endif
} Tile;

#if defined(NCHW) && !defined(STAGED)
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
#define LOAD_CHANNEL(p) widen_lanes(read_channels(p, c, tile.channels))
#define WRITE(value, p) write_channels(narrow_lanes(value), p, c, tile.channels)
#define WRITE_PLANES(pixels, dst, index, tile, i) write_lanes_to_planes(pixels, dst, index, tile, i, c)

// Where the channels are odd, pairs stay aligned in the source. The pair at one end of a tile then has a lane that is
// another tile's, and `c` may be -1.
static inline VEC(TYPE, V) read_channels(global const TYPE *vector, uint c, uint channels)
{
    if (!LOOSE) return load_lanes(vector + c);
    VEC(TYPE, V) lanes;
    UNROLL for (uint v = 0; v < V; v++) LANE(lanes, TYPE, v) = c + v < channels ? vector[c + v] : 0;
    return lanes;
}

static inline void write_channels(VEC(TYPE, V) lanes, global TYPE *p, uint c, uint channels)
{
    if (!LOOSE) store_lanes(lanes, p);
    else UNROLL for (uint v = 0; v < V; v++) if (c + v < channels) p[v] = LANE(lanes, TYPE, v);
}

#ifdef NCHW
static inline void write_lanes_to_planes(private VEC(float, V) *pixels, global TYPE *dst, uint index, Tile tile, uint i, uint c)
{
#ifdef STAGED
    UNROLL for (uint j = 0; j < TILE_W; j++)
        tile.stage.corner[i * tile.stage.down + j * tile.stage.across].lanes = narrow_lanes(pixels[j]);
#else
    UNROLL for (uint v = 0; v < V; v++) {
        float row[TILE_W];
        UNROLL for (uint j = 0; j < TILE_W; j++) row[j] = LANE(pixels[j], float, v);
        if (!LOOSE || c + v < tile.channels) write_row(row, dst, index + v * tile.height * tile.width, tile.width - tile.left);
    }
#endif
}
#endif

#include "winograd_tile.h"

#if CPU
#include "winograd_blocks.h"
#endif

static inline Tile locate(uint src_offset, uint index, uint batch, uint channels, uint width, uint height)
{
    const uint across = CEIL_DIV(width, TILE_W), plane = across * CEIL_DIV(height, TILE_H) * channels;
    const uint source = src_offset + batch * (PATCH_W * PATCH_H) * plane + index * channels;
    const uint left = index % across * TILE_W, top = index / across * TILE_H;
    const Tile tile = {channels, width, height, plane, left, top, source, batch, LOOSE ? index % 2 : 0};
    return tile;
}

kernel void winograd_output_transform(
    global const TYPE *restrict src, uint src_offset, global TYPE *restrict dst, uint dst_offset,
    uint channels, uint width, uint height, uint batches EPILOGUE_PARAMETERS)
{
#ifndef STAGED // its stores, like all loads, take fewer instructions with the offset in their 32-bit index
    dst += dst_offset;
#endif
    const uint tiles = CEIL_DIV(width, TILE_W) * CEIL_DIV(height, TILE_H);
#if CPU
    if (get_global_id(0)) return;
    const Share batch_share = share_of(batches, 2, false), tile_share = share_of(tiles, 1, false);
    FOR_SHARE(batch, batch_share) FOR_SHARE(index, tile_share) {
        const Tile tile = locate(src_offset, index, batch, channels, width, height);
        if (channels < 16) {
            for (int c = -tile.shift; c < (int)channels; c += V) transform_lanes(src, dst, tile, c EPILOGUE_ARGUMENTS);
        } else if (BLOCK_W == TILE_W || tile.left % BLOCK_W == 0) {
            // The last block overlaps the one before it, so that none is partial.
            for (uint c = 0; c < channels; c += 16) transform_block(src, dst, tile, min(c, channels - 16) EPILOGUE_ARGUMENTS);
        }
    }
#elif defined(STAGED)
    local Cell cells[CELLS];
    const uint3 size = EACH_AXIS(get_local_size), place = EACH_AXIS(get_local_id);
    const uint item = (place.z * size.y + place.y) * size.x + place.x, items = size.x * size.y * size.z, area = width * height;
    const uint2 scene = scene_size(channels, CEIL_DIV(width, TILE_W), items);
    const uint scenes = CEIL_DIV(tiles, scene.y), wide = scene.x + LOOSE;

    // Groups along x share the channels, and those along y and z together share the scenes of all batches.
    const uint3 group = EACH_AXIS(get_group_id), groups = EACH_AXIS(get_num_groups), counts = {channels, scenes * batches, 1};
    const uint3 start = {group.x * scene.x * V, group.z * groups.y + group.y, 0}, step = {groups.x * scene.x * V, groups.z * groups.y, 1};
    if (start.x >= counts.x || start.y >= counts.y) return;
    // One loop over both the group's scenes and its rounds in each, for the same reason as in next_turn.
    uint3 turn = start;
    ROLLED for (uint done = 0; !turn.z;) {
        const uint batch = turn.y / scenes, first = turn.y % scenes * scene.y, count = min(scene.y, tiles - first);
        const uint planes = min(scene.x * V, channels - turn.x), y = small_quotient(done + item, wide), x = done + item - y * wide;
        if (y < count) {
            Tile tile = locate(src_offset, first + y, batch, channels, width, height);
            tile.stage = enter(cells, scene.x, count, x, y, tile.left, tile.top, width, height, tile.shift);
            const uint c = turn.x + x * V - tile.shift;
            if ((int)(c - turn.x) < (int)planes) transform_lanes(src, dst, tile, c EPILOGUE_ARGUMENTS);
        }
        done += items;
        if (done < count * wide) continue;
        barrier(CLK_LOCAL_MEM_FENCE);
        write_scene(cells, scene.x, count * AREA, dst, dst_offset + (batch * channels + turn.x) * area, area, planes, item, items);
        done = 0, turn = next_turn(turn, counts, start, step);
        if (!turn.z) barrier(CLK_LOCAL_MEM_FENCE);
    }
#else
    const uint3 counts = {CEIL_DIV(channels, V), tiles, batches};
    FOR_TURNS(id, counts) {
        const Tile tile = locate(src_offset, id.y, id.z, channels, width, height);
        transform_lanes(src, dst, tile, id.x * V - tile.shift EPILOGUE_ARGUMENTS);
    }
#endif
}
