// Defines transform_block, the Winograd transform of 16 channels for a CPU. They may start at any element.

// A tile one pixel wide would take a store for each element of a plane, so four of them go together.
#if defined(NCHW) && PATCH_W == 1
#define BLOCK_W 4
#else
#define BLOCK_W TILE_W
#endif

typedef VEC(TYPE, 16) block;
typedef block loose_block __attribute__((aligned(sizeof(TYPE))));
DEFINE_WIDENING(block, 16)

// A patch comes from up to 64 places, more than a CPU's own prefetcher follows. They are often a multiple of 4 KiB apart,
// so lines that were fetched ahead into the first cache would evict each other there. They wait in the second.
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#undef PREFETCH
#define PREFETCH(p, bytes_ahead, to_write) __builtin_prefetch((global const char *)(p) + (bytes_ahead), to_write, 2)
#endif

static inline float16 read_block(global const TYPE *p)
{
    PREFETCH(p, 384, 0);
    return widen_block(*(global const loose_block *)p);
}

static inline void write_block(float16 value, global TYPE *p)
{
    PREFETCH(p, 64, 1);
    *(global loose_block *)p = narrow_block(value);
}

#ifdef NCHW
static inline void zip(block a, block b, private block *both)
{
    both[0].even = a.lo, both[0].odd = b.lo;
    both[1].even = a.hi, both[1].odd = b.hi;
}

static inline __attribute__((always_inline)) void write_block_to_planes(
    private float16 *pixels, global TYPE *dst, uint index, Tile tile, uint i)
{
    block rows[BLOCK_W]; // transposed: the first channel's row, then the second's
#if BLOCK_W == 2
    zip(narrow_block(pixels[0]), narrow_block(pixels[1]), rows);
#else
    block even[2], odd[2];
    zip(narrow_block(pixels[0]), narrow_block(pixels[2]), even);
    zip(narrow_block(pixels[1]), narrow_block(pixels[3]), odd);
    zip(even[0], odd[0], rows);
    zip(even[1], odd[1], rows + 2);
#endif
    typedef VEC(TYPE, BLOCK_W) loose_run __attribute__((aligned(sizeof(TYPE))));
    const uint area = tile.height * tile.width, inside = tile.width - tile.left;
    dst += index;
    if ((!RAGGED && BLOCK_W == TILE_W) || inside >= BLOCK_W) {
        UNROLL for (uint v = 0; v < 16; v++, dst += area) {
            PREFETCH(dst, 64, 1);
            *(global loose_run *)dst = ((private const loose_run *)rows)[v];
        }
    } else {
        typedef VEC(TYPE, 2) loose_two __attribute__((aligned(sizeof(TYPE))));
#define EACH_PLANE UNROLL for (uint v = 0; v < 16; v++)
        if (inside == 1) EACH_PLANE dst[v * area] = LANE(rows, TYPE, v * BLOCK_W);
        else EACH_PLANE *(global loose_two *)(dst + v * area) = LANE(rows, loose_two, v * BLOCK_W / 2);
        if (BLOCK_W == 4 && inside == 3) EACH_PLANE dst[v * area + 2] = LANE(rows, TYPE, v * BLOCK_W + BLOCK_W / 2);
    }
}
#endif

#define LANES 16
#define COLUMNS BLOCK_W
#define TRANSFORM transform_block
#define READ read_block
#define LOAD_CHANNEL(p) READ(p + c)
#define WRITE write_block
#define WRITE_PLANES write_block_to_planes
#include "winograd_tile.h"
