// Transposes a work-group's NCHW output in local memory, for a GPU.
//
// Neighbouring work-items read neighbouring channels, whose pixels lie a plane apart. Written from there, a row that
// is no multiple of a memory sector reaches half of the bandwidth or less. So the group puts a scene of tiles on a
// stage, in the order that their pixels have in a plane, and its work-items then write neighbouring pixels.
//
// The stage has a slot for each pixel. A slot is a label, and then a cell for each vector of channels.

#define AREA (TILE_W * TILE_H)
#define NO_PIXEL UINT_MAX // the tile overhangs the plane here

typedef union {
    VEC(TYPE, V) lanes;
    uint label; // twice the pixel's place in its plane, plus 1 if the first lane is another tile's
} Cell;

// The host says how much of the device's local memory may be used.
#ifndef LOCAL_BYTES
#define LOCAL_BYTES 16384
#endif
#define CELLS_WANTED (AREA * 320 * AT_ONCE) // for a group of 256
#define CELLS ((uint)(CELLS_WANTED * sizeof(Cell) < LOCAL_BYTES ? CELLS_WANTED : LOCAL_BYTES / sizeof(Cell)))
// An odd number of cells keeps neighbouring slots in different banks.
#define SLOT(vectors) ((vectors) + LOOSE + 1 | 1)

// a / b for an `a` under 2^18, where floats are exact enough and take a quarter of the instructions.
static inline uint small_quotient(uint a, uint b) { return (a + 0.5f) / b; }

// The vectors of channels and the tiles in a scene: about AT_ONCE turns for each of the group's `items`. A memory
// sector that two groups both write to is dear, so a scene of several turns is whole rows of tiles if that comes near.
static inline uint2 scene_size(uint channels, uint across, uint items)
{
    const uint vectors = min(min((uint)get_local_size(0), CEIL_DIV(channels, V)), CELLS / AREA - 3);
    const uint most = small_quotient(CELLS / AREA, SLOT(vectors));
    const uint tall = clamp(small_quotient(items * AT_ONCE, vectors + LOOSE), 1u, most);
    const uint rows = AT_ONCE > 1 ? small_quotient(min(tall + across / 2, most), across) : 0;
    return (uint2)(vectors, rows ? rows * across : tall);
}

// Where a work-item's pixels go.
typedef struct {
    local Cell *corner;
    uint across, down; // cells from there to the neighbouring pixels
} Stage;

// For vector `x` of tile `y` of the scene's `count`. The tile's work-items also label its slots.
static inline Stage enter(
    local Cell *cells, uint vectors, uint count, uint x, uint y, uint left, uint top, uint width, uint height, uint shift)
{
    // The scene's tiles that lie side by side with this one are a run, whose pixels are staged row by row.
    const uint before = min(left / TILE_W, y), run = before + min(CEIL_DIV(width - left, TILE_W), count - y), slot = SLOT(vectors);
    cells += ((y - before) * AREA + before * TILE_W) * slot;
    const Stage stage = {cells + 1 + x, slot, run * TILE_W * slot};
    ROLLED for (uint k = x; k < AREA; k += vectors + LOOSE) {
        const uint i = k / TILE_W, j = k % TILE_W, pixel = (top + i) * width + left + j;
        cells[i * stage.down + j * slot].label = top + i < height && left + j < width ? 2 * pixel + shift : NO_PIXEL;
    }
    return stage;
}

// A work-item takes AREA cells of one slot at a time. The first of the scene's planes is at `start`.
static inline void write_scene(
    local const Cell *cells, uint vectors, uint slots, global TYPE *dst, uint start, uint area, uint planes, uint item, uint items)
{
    ROLLED for (uint n = item; n < slots * CEIL_DIV(planes, AREA * V); n += items) {
        const uint turn = small_quotient(n, slots);
        local const Cell *slot = cells + (n - turn * slots) * SLOT(vectors);
        const uint first = turn * AREA, label = slot->label, left = planes - first * V;
        if (label == NO_PIXEL) continue;
        local const TYPE *lanes = (local const TYPE *)(slot + 1 + first) + (LOOSE ? label % 2 : 0);
        global TYPE *to = dst + (start + first * V * area + label / 2);
#define STAGED_LANE(k) lanes[k / V * (sizeof(Cell) / sizeof(TYPE)) + k % V]
        if (left < AREA * V) {
            _Pragma("unroll 4") for (uint k = 0; k < left; k++, to += area) *to = STAGED_LANE(k);
        } else if (LOOSE) {
            UNROLL for (uint k = 0; k < AREA * V; k++, to += area) *to = STAGED_LANE(k);
        } else {
            UNROLL for (uint k = 0; k < AREA; k++) {
                const VEC(TYPE, V) cell = slot[1 + first + k].lanes;
                UNROLL for (uint v = 0; v < V; v++, to += area) *to = LANE(cell, TYPE, v);
            }
        }
    }
}
