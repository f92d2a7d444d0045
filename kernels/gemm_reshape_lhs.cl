// Rearranges a GEMM's left matrix into M0 x K0 blocks, V0 of them to an output row.
// Global size: (blocks across, blocks down, batches).
//
// A piece is one aligned vector of the output, and comes from a patch of ROWS x COLUMNS = LANES
// elements of the source. A work-item writes as many pieces as a block has. On a CPU they are
// adjacent. On a GPU those of neighbouring work-items are, because stores that fill half a memory
// sector take twice the time.
//
// Options: TYPE (an unsigned type of the element's size), M0, K0, V0, TRANSPOSE, INTERLEAVE,
// RAGGED (the blocks overhang the width), ROWS, COLUMNS, LANES, and the piece again in wider
// units: WORD (a type), ROW_WORDS and WORDS.

#include "vectors.h"

#define GROUP (M0 * K0 * V0)            // elements in V0 blocks, which are contiguous in the output
#define RUN (INTERLEAVE ? M0 * V0 : M0) // rows that are adjacent in a transposed output
#define PIECES (M0 * K0 / LANES)
#define AS(type, n) PASTE(as_, VEC(type, n))

DEFINE_ACCESS(lanes, TYPE, LANES)
DEFINE_ACCESS(words, WORD, WORDS)

// Where a piece starts in its output row, and where its patch starts in the rows of its group.
typedef struct {
    uint start, element, column;
} Piece;

static inline Piece locate(uint bx, uint v, uint p, uint across)
{
    const uint start = (CPU ? (bx * V0 + v) * PIECES + p : (p * V0 + v) * across + bx) * LANES;
    const uint e = CPU ? (v * PIECES + p) * LANES : start % GROUP;
    const Piece piece = {start, e, (CPU ? bx : start / GROUP) * K0 + (TRANSPOSE ? e / RUN % K0 : e % K0)};
    return piece;
}

static inline uint source_row(Piece piece, uint r)
{
    if (TRANSPOSE) return piece.element / (RUN * K0) * RUN + piece.element % RUN + r;
    const uint t = piece.element / K0 + r;
    return INTERLEAVE ? t % V0 * M0 + t / V0 : t;
}

static inline uint lane_in_patch(uint lane) { return TRANSPOSE ? lane % ROWS * COLUMNS + lane / ROWS : lane; }

static inline VEC(WORD, ROW_WORDS) read_row(global const TYPE *src, uint index)
{
    if (!RAGGED) return *(global const VEC(WORD, ROW_WORDS) *)(src + index);
    if (CPU || ROW_WORDS == 1 || sizeof(TYPE) >= 4) return AS(WORD, ROW_WORDS)(VEC(vload, COLUMNS)(0, src + index));

    // Narrow elements off a word boundary: read the words around them, and shift. A shift by 32 would
    // do nothing, and some devices have no 64-bit integers.
    const uint per_word = sizeof(TYPE) == 1 ? 4 : 2, shift = index % per_word * sizeof(TYPE) * 8;
    global const uint *around = (global const uint *)src + index / per_word;
    WORD words[ROW_WORDS];
    UNROLL for (uint w = 0; w < ROW_WORDS; w++) words[w] = around[w] >> shift | around[w + 1] << 1 << (31 - shift);
    return VEC(vload, ROW_WORDS)(0, words);
}

static inline void write_piece(VEC(WORD, WORDS) words, global TYPE *dst)
{
    if (TRANSPOSE && ROWS > 1 && COLUMNS > 1) {
        const VEC(TYPE, LANES) patch = AS(TYPE, LANES)(words);
        VEC(TYPE, LANES) piece;
        UNROLL for (uint i = 0; i < LANES; i++) LANE(piece, TYPE, i) = LANE(patch, TYPE, lane_in_patch(i));
        store_lanes(piece, dst);
    } else {
        store_words(words, (global WORD *)dst);
    }
}

kernel void gemm_reshape_lhs(
    global const TYPE *restrict src, uint src_offset, global TYPE *restrict dst, uint dst_offset,
    uint width, uint height, uint batches)
{
    const uint bx = get_global_id(0), by = get_global_id(1), batch = get_global_id(2);
    const uint across = (width + K0 - 1) / K0, down = (height + M0 - 1) / M0;
    if (bx >= across || by >= down || batch >= batches) return;
    const uint top = by / V0 * (V0 * M0), corner = (batch * height + top) * width;
    src += src_offset;
    dst += dst_offset + (batch * ((down + V0 - 1) / V0) + by / V0) * across * GROUP;

    // read_row may look at a word past its row.
    const bool overhangs = RAGGED && locate(bx, by % V0, PIECES - 1, across).column + K0 + 4 > width;
    if (ALIGNED && top + V0 * M0 <= height && !overhangs) {
        VEC(WORD, WORDS) patches[PIECES];
        UNROLL for (uint p = 0; p < PIECES; p++) {
            const Piece piece = locate(bx, by % V0, p, across);
            UNROLL for (uint r = 0; r < ROWS; r++) {
                const VEC(WORD, ROW_WORDS) row = read_row(src, corner + source_row(piece, r) * width + piece.column);
                UNROLL for (uint w = 0; w < ROW_WORDS; w++) LANE(patches[p], WORD, r * ROW_WORDS + w) = LANE(row, WORD, w);
            }
        }
        UNROLL for (uint p = 0; p < PIECES; p++) write_piece(patches[p], dst + locate(bx, by % V0, p, across).start);
        return;
    }

    // At an edge. The last work-item of a column also clears the blocks that its output row lacks.
    const uint count = (by == down - 1 ? V0 - by % V0 : 1) * PIECES;
#if !CPU
#pragma unroll 4
#endif
    for (uint p = 0; p < count; p++) {
        const Piece piece = locate(bx, by % V0 + p / PIECES, p % PIECES, across);
        VEC(TYPE, LANES) lanes;
        UNROLL for (uint i = 0; i < LANES; i++) {
            const uint m = source_row(piece, lane_in_patch(i) / COLUMNS), k = piece.column + lane_in_patch(i) % COLUMNS;
            LANE(lanes, TYPE, i) = top + m < height && k < width ? src[corner + m * width + k] : 0;
        }
        store_lanes(lanes, dst + piece.start);
    }
}
