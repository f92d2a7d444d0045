// Transposes a work-group's NCHW output in local memory, for a GPU.
//
// Neighbouring work-items read neighbouring channels, whose pixels lie a plane apart. Written from
// there, a row that is no multiple of a memory sector reaches half of the bandwidth or less. So the
// group puts its pixels on a stage, in the order that they have in a plane, and its work-items then
// write neighbouring pixels. A group that does not fit, or spans batches, writes directly: any local
// size is right, and the tuner chooses between the two ways by the size.
//
// The stage has a slot for each pixel of the group's tiles. A slot is a cell for each work-item
// along x, and one more that says which pixel it is. That one also keeps slots in different banks.

#define AREA (TILE_W * TILE_H)
#define NO_PIXEL UINT_MAX // the tile overhangs the plane here

// More than two channels of a 4x4 tile take too many registers, so the group then works in passes of two.
#if AREA == 16 && V > 2
#if V == 8
#define PASSES 4
#else
#define PASSES 2
#endif
#undef V
#define V 2
#else
#define PASSES 1
#endif

// How the group is arranged in one pass, and this work-item's place in it. Along x it counts V channels at a time.
typedef struct {
    uint wide, tall, x, y;
    uint first_x, first_tile;
} Pass;

// A group that is narrow takes all of its channels in each pass, so that its reads stay wide, and a part of its tiles.
static inline Pass arrange(uint number)
{
    const uint wide = get_local_size(0), tall = get_local_size(1), x = get_local_id(0), y = get_local_id(1);
    const uint first_x = ((uint)get_global_id(0) - x) * PASSES, first_tile = (uint)get_global_id(1) - y;
    const Pass by_channels = {wide, tall, x, y, first_x + number * wide, first_tile};
    const Pass by_tiles = {
        wide * PASSES, tall / PASSES, y % PASSES * wide + x, y / PASSES, first_x, first_tile + number * (tall / PASSES)};
    if (PASSES > 1 && wide < 16 && tall % PASSES == 0) return by_tiles;
    return by_channels;
}

typedef union {
    VEC(TYPE, V) lanes;
    uint pixel;
} Cell;

// The host says how much of the device's local memory may be used.
#ifndef LOCAL_BYTES
#define LOCAL_BYTES 16384
#endif

// 288 cells for each pixel of a tile hold a group of 256. Large f32 tiles ran 7% faster on odd planes with more.
#define CELLS_WANTED (AREA * (AREA * sizeof(TYPE) == 64 ? 512 : 288))
#define CELLS (CELLS_WANTED * sizeof(Cell) < LOCAL_BYTES ? CELLS_WANTED : LOCAL_BYTES / sizeof(Cell))

// Where a work-item's pixels go.
typedef struct {
    local Cell *corner;
    uint across, down; // cells from a pixel to its neighbours; 0 if the group writes directly
} Stage;

// For the tile in `column` of `columns`, whose first row is `top`.
static inline Stage open_stage(local Cell *cells, Pass pass, uint column, uint columns, uint top, uint width, uint height)
{
    const uint wide = pass.wide, tall = pass.tall, x = pass.x, y = pass.y, slot = wide + 1;
    Stage stage = {0, 0, 0};
    if (get_local_size(2) == 1 && tall * AREA * slot <= CELLS) {
        // The group's tiles that lie side by side with this one are a run, whose pixels are staged row by row.
        const uint before = min(column, y), run = before + min(columns - column, tall - y);
        cells += ((y - before) * AREA + before * TILE_W) * slot;
        stage.corner = cells + x, stage.across = slot, stage.down = run * TILE_W * slot;
#pragma unroll 1
        for (uint k = x; k < AREA; k += wide) {
            const uint i = k / TILE_W, j = k % TILE_W, row = top + i, left = column * TILE_W + j;
            cells[i * stage.down + j * slot + wide].pixel = row < height && left < width ? row * width + left : NO_PIXEL;
        }
    }
    return stage;
}

static inline void write_cell(VEC(TYPE, V) lanes, global TYPE *dst, uint index, uint area)
{
    UNROLL for (uint v = 0; v < V; v++) dst[index + v * area] = LANE(lanes, TYPE, v);
}

// A work-item takes AREA cells of one slot at a time. `dst` is the group's first plane, and no more than `most` cells
// of a slot have planes.
static inline void write_stage(local const Cell *cells, Pass pass, global TYPE *dst, uint area, uint most)
{
    const uint wide = pass.wide, tall = pass.tall, slots = tall * AREA, count = min(wide, most);
#pragma unroll 1
    for (uint n = pass.y * wide + pass.x; n < slots * ((count + AREA - 1) / AREA); n += wide * tall) {
        local const Cell *slot = cells + n % slots * (wide + 1);
        const uint first = n / slots * AREA, pixel = slot[wide].pixel;
        if (pixel == NO_PIXEL) continue;
        if (first + AREA <= count)
            UNROLL for (uint k = 0; k < AREA; k++) write_cell(slot[first + k].lanes, dst, (first + k) * V * area + pixel, area);
        else
            for (uint k = first; k < count; k++) write_cell(slot[k].lanes, dst, k * V * area + pixel, area);
    }
}
