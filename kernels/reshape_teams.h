// Defines move_pieces for a GPU.
//
// An output row is cut into STRIPES of `across` pieces, one for each work-item along x. A team of
// work-items that are adjacent along y deals out the stripes of its rows in turn. So neighbours
// write one run of memory, however narrow the matrix is.

#define STRIPES (V0 * PIECES)
#define TEAM (2 * V0)

// Of a work-item's piece in a stripe: its place in the team's output and in its row, and its group's first source row.
#define START(stripe) (((stripe) * across + id.x) * LANES)
#define LOCATE(stripe) locate(START((stripe) % STRIPES) / GROUP, START((stripe) % STRIPES) % GROUP)
#define TOP(stripe) ((stripe) / STRIPES * (V0 * M0))

// The first `count` elements at `index` followed by zeros, or only zeros if the row is absent.
// It may read up to 2 * COLUMNS elements from `index` on.
static inline patch_row read_row(global const TYPE *src, uint index, bool present, uint count)
{
    patch_row row = 0;
    if (!RAGGED) {
        if (present) row = *(global const patch_row *)(src + index);
        return row;
    }
    if (sizeof(TYPE) >= 4 || sizeof(WORD) < 4) {
        VEC(TYPE, COLUMNS) lanes;
        UNROLL for (uint i = 0; i < COLUMNS; i++) LANE(lanes, TYPE, i) = present && i < count ? src[index + i] : 0;
        return AS(WORD, ROW_WORDS)(lanes);
    }

    // For narrow elements, two aligned loads and some shifts cost less than a load for each.
    const uint skip = index % COLUMNS, skipped_bits = skip * sizeof(TYPE) * 8, bits = count * sizeof(TYPE) * 8;
    global const patch_row *around = (global const patch_row *)(src + (index - skip));
    patch_row low = 0, high = 0;
    if (present) low = around[0], high = around[1];
    WORD words[2 * ROW_WORDS];
    VEC(vstore, ROW_WORDS)(low, 0, words);
    VEC(vstore, ROW_WORDS)(high, 1, words);
    UNROLL for (uint step = ROW_WORDS / 2; step; step /= 2)
        UNROLL for (uint w = 0; w < ROW_WORDS + step; w++) words[w] = skipped_bits / 32 & step ? words[w + step] : words[w];
    UNROLL for (uint w = 0; w < ROW_WORDS; w++) {
        // A shift by 32 would do nothing, and some devices have no 64-bit integers.
        const uint shift = skipped_bits % 32, word = words[w] >> shift | words[w + 1] << 1 << (31 - shift);
        const uint mask = bits >= 32 * (w + 1) ? ~0u : bits > 32 * w ? ~(~0u << bits % 32) : 0;
        LANE(row, WORD, w) = word & mask;
    }
    return row;
}

static inline __attribute__((always_inline)) void move_pieces(
    global const TYPE *src, global TYPE *dst, uint3 id, uint3 shape, uint across, uint down)
{
    // The last team may be short of members. They then share the stripes that are only zeros, too.
    const uint first = id.y / TEAM * TEAM, members = min((uint)TEAM, down - first);
    const uint stripes = (members + V0 - 1) / V0 * STRIPES;
    const uint width = shape.x, rows = min(shape.y - first * M0, members * M0);
    const uint corner = (id.z * shape.y + first * M0) * width;
    dst += first / V0 * across * GROUP;

    // Near the end of the source, read_row would look past it.
    if (!ALIGNED || (RAGGED && corner + rows * width + 3 * K0 > width * shape.y * shape.z)) {
#pragma unroll 4
        for (uint s = id.y - first; s < stripes; s += members)
            move_elements(src + corner + TOP(s) * width, dst + START(s), LOCATE(s), width, rows - TOP(s));
        return;
    }

#pragma unroll 1
    for (uint next = id.y - first; next < stripes; next += PIECES * members) {
        VEC(WORD, WORDS) patches[PIECES];
        UNROLL for (uint p = 0; p < PIECES; p++) {
            const uint s = next + p * members;
            const Piece piece = LOCATE(s);
            const uint columns = RAGGED ? min(sub_sat(width, piece.column), (uint)COLUMNS) : COLUMNS;
            UNROLL for (uint r = 0; r < ROWS; r++) {
                const uint m = TOP(s) + source_row(piece, r);
                const patch_row row = read_row(src, corner + m * width + piece.column, m < rows, columns);
                UNROLL for (uint w = 0; w < ROW_WORDS; w++) LANE(patches[p], WORD, r * ROW_WORDS + w) = LANE(row, WORD, w);
            }
        }
        UNROLL for (uint p = 0; p < PIECES; p++)
            if (next + p * members < stripes) write_piece(patches[p], dst + START(next + p * members));
    }
}
