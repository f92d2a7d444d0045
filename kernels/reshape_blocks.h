// Defines move_share for a CPU: a work-item writes one block's worth of adjacent pieces after another.

typedef patch_row loose_row __attribute__((aligned(sizeof(TYPE))));

// A mask of the first `count` elements of a row.
static inline patch_row first_columns(uint count)
{
    typedef VEC(TYPE, COLUMNS) columns;
    columns number;
    UNROLL for (uint i = 0; i < COLUMNS; i++) LANE(number, TYPE, i) = i;
    return AS(WORD, ROW_WORDS)((columns)(number < (TYPE)min(count, (uint)COLUMNS) ? (columns)~(TYPE)0 : (columns)0));
}

// `src` is the top of the pieces' group, with `rows` rows from there on. At an `edge` the group overhangs the matrix,
// and up to K0 elements past the end of a row are read.
static inline __attribute__((always_inline)) void move_block(
    global const TYPE *src, global TYPE *dst, uint group, uint part, uint width, uint rows, bool edge)
{
    VEC(WORD, WORDS) patches[PIECES];
    UNROLL for (uint p = 0; p < PIECES; p++) {
        const Piece piece = locate(group, (part * PIECES + p) * LANES);
        const patch_row inside = first_columns(RAGGED && edge ? sub_sat(width, piece.column) : COLUMNS);
        UNROLL for (uint r = 0; r < ROWS; r++) {
            const uint m = source_row(piece, r);
            patch_row row = 0;
            if (!edge || m < rows) row = *(global const loose_row *)(src + (m * width + piece.column)) & inside;
            UNROLL for (uint w = 0; w < ROW_WORDS; w++) LANE(patches[p], WORD, r * ROW_WORDS + w) = LANE(row, WORD, w);
        }
    }
    UNROLL for (uint p = 0; p < PIECES; p++) write_piece(patches[p], dst + p * LANES);
}

static inline __attribute__((always_inline)) void move_blocks(global const TYPE *src, global TYPE *dst, Matrix matrix, bool one_each)
{
    const uint width = matrix.width, height = matrix.height;
    const Share batches = share_of(matrix.batches, 2, one_each), strips = share_of(matrix.strips, 1, one_each);
    const Share blocks = share_of(matrix.across, 0, one_each);
    FOR_SHARE(batch, batches) FOR_SHARE(strip, strips) {
        const uint top = strip / V0 * (V0 * M0), rows = height - top, corner = (batch * height + top) * width;
        const bool at_end = RAGGED && corner + min(rows, (uint)(V0 * M0)) * width + K0 > matrix.batches * height * width;
        const uint whole_groups = rows < V0 * M0 ? 0 : width / K0;
        FOR_SHARE(block, blocks) {
            const uint number = strip % V0 * matrix.across + block, group = number / V0, part = number % V0;
            global TYPE *to = dst + ((batch * matrix.strips + strip) * matrix.across + block) * (M0 * K0);
            // The next rows of blocks lie straight after these, and are asked for in the order that they have there.
            PREFETCH(src + corner + number * (M0 * K0), max(V0 * M0 * width * (uint)sizeof(TYPE), 2048u), 0);
            PREFETCH(to, 2048, 1);
            if (group < whole_groups) {
                move_block(src + corner, to, group, part, width, rows, false);
            } else if (!at_end) {
                move_block(src + corner, to, group, part, width, rows, true);
            } else {
                ROLLED for (uint p = 0; p < PIECES; p++)
                    move_elements(src + corner, to + p * LANES, locate(group, (part * PIECES + p) * LANES), width, rows);
            }
        }
    }
}

static inline __attribute__((always_inline)) void move_share(global const TYPE *src, global TYPE *dst, Matrix matrix)
{
#define TAKE(one_each) move_blocks(src, dst, matrix, one_each)
    TAKE_SHARE(TAKE, matrix.across, matrix.strips, matrix.batches);
}
