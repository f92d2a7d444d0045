// Defines move_share for a GPU. Neighbouring work-items write neighbouring pieces, because stores that fill half a
// memory sector take twice the time.

// A row is read in aligned parts of GRAIN elements, unless those are less than a word.
#define READS_AROUND (GRAIN * sizeof(TYPE) < sizeof(WORD) && sizeof(WORD) == 4)
#if GRAIN_WORDS
typedef VEC(WORD, GRAIN_WORDS) grain;
#else
typedef VEC(TYPE, GRAIN) grain;
#endif

// The first `count` elements at `index` followed by zeros, or only zeros if the row is absent.
// If it READS_AROUND, it may read up to 2 * COLUMNS elements from `index` on.
static inline patch_row read_row(global const TYPE *src, uint index, bool present, uint count)
{
    patch_row row = 0;
    if (!READS_AROUND) {
        UNROLL for (uint i = 0; i < COLUMNS; i += GRAIN)
            if (present && i < count) LANE(row, grain, i / GRAIN) = *(global const grain *)(src + index + i);
        return row;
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

static inline Piece piece_in(Matrix matrix, uint strip, uint x)
{
    const uint element = (strip % V0 * matrix.across * PIECES + x) * LANES;
    return locate(element / GROUP, element % GROUP);
}

static inline __attribute__((always_inline)) void move_share(global const TYPE *src, global TYPE *dst, Matrix matrix)
{
    const uint width = matrix.width, height = matrix.height, pieces = matrix.across * PIECES;
    const uint3 counts = {pieces, CEIL_DIV(matrix.strips, AT_ONCE), matrix.batches};
    FOR_TURNS(id, counts) {
        const uint first = id.y * AT_ONCE, start = id.z * height * width;
        global TYPE *to = dst + ((id.z * matrix.strips + first) * pieces + id.x) * LANES;

        // Near the end of the source, read_row might look past it.
        const uint reach = start + min(CEIL_DIV(first + AT_ONCE, V0) * (V0 * M0), height) * width + 3 * K0;
        if (!ALIGNED || (READS_AROUND && reach > matrix.batches * height * width)) {
            ROLLED for (uint p = 0; p < AT_ONCE && first + p < matrix.strips; p++) {
                const uint top = (first + p) / V0 * (V0 * M0);
                move_elements(src + start + top * width, to + p * pieces * LANES, piece_in(matrix, first + p, id.x), width, height - top);
            }
            continue;
        }

        VEC(WORD, WORDS) patches[AT_ONCE];
        UNROLL for (uint p = 0; p < AT_ONCE; p++) {
            const Piece piece = piece_in(matrix, first + p, id.x);
            const uint columns = RAGGED ? min(sub_sat(width, piece.column), (uint)COLUMNS) : COLUMNS;
            UNROLL for (uint r = 0; r < ROWS; r++) {
                const uint m = (first + p) / V0 * (V0 * M0) + source_row(piece, r);
                const patch_row row = read_row(src, start + m * width + piece.column, m < height, columns);
                UNROLL for (uint w = 0; w < ROW_WORDS; w++) LANE(patches[p], WORD, r * ROW_WORDS + w) = LANE(row, WORD, w);
            }
        }
        UNROLL for (uint p = 0; p < AT_ONCE; p++)
            if (p == 0 || first + p < matrix.strips) write_piece(patches[p], to + p * pieces * LANES);
    }
}
