// Defines move_pieces for a CPU: a work-item writes one block's worth of adjacent pieces.

static inline __attribute__((always_inline)) void move_pieces(
    global const TYPE *src, global TYPE *dst, uint3 id, uint3 shape, uint across, uint down)
{
    const uint width = shape.x, top = id.y / V0 * (V0 * M0), rows = shape.y - top, first = id.y % V0 * PIECES;
    src += (id.z * shape.y + top) * width;
    dst += (id.y / V0 * across + id.x) * GROUP;

    if (ALIGNED && rows >= V0 * M0 && (!RAGGED || id.x < across - 1)) {
        VEC(WORD, WORDS) patches[PIECES];
        UNROLL for (uint p = 0; p < PIECES; p++) {
            const Piece piece = locate(id.x, (first + p) * LANES);
            UNROLL for (uint r = 0; r < ROWS; r++) {
                global const TYPE *from = src + (source_row(piece, r) * width + piece.column);
                const patch_row row = RAGGED ? AS(WORD, ROW_WORDS)(VEC(vload, COLUMNS)(0, from)) : *(global const patch_row *)from;
                UNROLL for (uint w = 0; w < ROW_WORDS; w++) LANE(patches[p], WORD, r * ROW_WORDS + w) = LANE(row, WORD, w);
            }
        }
        UNROLL for (uint p = 0; p < PIECES; p++) write_piece(patches[p], dst + (first + p) * LANES);
        return;
    }

    // At an edge. The last work-item of a column also clears the blocks that its output row lacks.
    const uint end = id.y == down - 1 ? V0 * PIECES : first + PIECES;
    for (uint p = first; p < end; p++) move_elements(src, dst + p * LANES, locate(id.x, p * LANES), width, rows);
}
