// Rearranges a GEMM's left matrix into M0 x K0 blocks, V0 of them to an output row.
//
// A piece is one aligned vector of the output, and comes from a patch of ROWS x COLUMNS = LANES
// elements of the source. A strip is as long as a row of blocks, so V0 of them make an output row.
// Work-items along x share the pieces of a strip, those along y the strips, and those along z the batches.
// ACL's global size gives each as many pieces as a block has.
//
// Options: TYPE (an unsigned type of the element's size), M0, K0, V0, TRANSPOSE, INTERLEAVE,
// RAGGED (the blocks overhang the width), ROWS, COLUMNS, LANES, GRAIN (divides COLUMNS and the width), and
// these again in wider units: WORD (a type), ROW_WORDS, WORDS and GRAIN_WORDS.

#include "vectors.h"
#include "shares.h"

#define GROUP (M0 * K0 * V0)            // elements in V0 blocks, which are contiguous in the output
#define RUN (INTERLEAVE ? M0 * V0 : M0) // rows that are adjacent in a transposed output
#define PIECES (M0 * K0 / LANES)
#define AS(type, n) PASTE(as_, VEC(type, n))

DEFINE_ACCESS(lanes, TYPE, LANES)
DEFINE_ACCESS(words, WORD, WORDS)
typedef VEC(WORD, ROW_WORDS) patch_row;

typedef struct {
    uint width, height, batches;
    uint across, strips; // blocks in a strip, and strips
} Matrix;

// Where a piece starts in its group of blocks, and the first column of its patch.
typedef struct {
    uint element, column;
} Piece;

static inline Piece locate(uint group, uint element)
{
    const Piece piece = {element, group * K0 + (TRANSPOSE ? element / RUN % K0 : element % K0)};
    return piece;
}

// Counted from the top of the piece's group.
static inline uint source_row(Piece piece, uint r)
{
    if (TRANSPOSE) return piece.element / (RUN * K0) * RUN + piece.element % RUN + r;
    const uint t = piece.element / K0 + r;
    return INTERLEAVE ? t % V0 * M0 + t / V0 : t;
}

static inline uint lane_in_patch(uint lane) { return TRANSPOSE ? lane % ROWS * COLUMNS + lane / ROWS : lane; }

static inline void write_piece(VEC(WORD, WORDS) words, global TYPE *dst)
{
#if !CPU && TRANSPOSE && ROWS == 4 && COLUMNS == 4
    // Four rows of four bytes. Swapping pairs and then bytes takes fewer steps than moving each lane.
    const uint2 upper = 0xffff0000, odd = 0xff00ff00;
    const uint4 pairs = (uint4)(bitselect(words.lo, words.hi << 16, upper), bitselect(words.lo >> 16, words.hi, upper));
    words.even = bitselect(pairs.even, pairs.odd << 8, odd);
    words.odd = bitselect(pairs.even >> 8, pairs.odd, odd);
    store_words(words, (global WORD *)dst);
#else
    if (TRANSPOSE && ROWS > 1 && COLUMNS > 1) {
        const VEC(TYPE, LANES) patch = AS(TYPE, LANES)(words);
        VEC(TYPE, LANES) piece;
        UNROLL for (uint i = 0; i < LANES; i++) LANE(piece, TYPE, i) = LANE(patch, TYPE, lane_in_patch(i));
        store_lanes(piece, dst);
    } else {
        store_words(words, (global WORD *)dst);
    }
#endif
}

// The slow way, which is right anywhere. `src` is the top of the piece's group, with `rows` rows from there on.
static inline void move_elements(global const TYPE *src, global TYPE *dst, Piece piece, uint width, uint rows)
{
    VEC(TYPE, LANES) lanes;
    UNROLL for (uint i = 0; i < LANES; i++) {
        const uint m = source_row(piece, lane_in_patch(i) / COLUMNS), k = piece.column + lane_in_patch(i) % COLUMNS;
        LANE(lanes, TYPE, i) = m < rows && k < width ? src[m * width + k] : 0;
    }
    store_lanes(lanes, dst);
}

#if CPU
#include "reshape_blocks.h"
#else
#include "reshape_pieces.h"
#endif

kernel void gemm_reshape_lhs(
    global const TYPE *restrict src, uint src_offset, global TYPE *restrict dst, uint dst_offset,
    uint width, uint height, uint batches)
{
    const Matrix matrix = {width, height, batches, CEIL_DIV(width, K0), CEIL_DIV(height, V0 * M0) * V0};
    move_share(src + src_offset, dst + dst_offset, matrix);
}
