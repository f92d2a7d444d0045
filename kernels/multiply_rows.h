// Defines multiply_share for a CPU: a work-item goes along rows that follow each other.

#define PRODUCT(x)                                                                                             \
    multiply(fetch_a(a, a_rows, (Place){x, width, V}), fetch_b(b, b_rows, (Place){x, width, V}), channel_rows, \
             (Place){x, width, V} NUMBERS)

static inline __attribute__((always_inline)) void multiply_rows(SHARE_PARAMETERS, bool one_each)
{
    const uint width = shape.width;
    const Share planes = share_of(shape.depth, 2, one_each), rows = share_of(shape.height, 1, one_each);
    const Share vectors = share_of(width / V, 0, one_each);
    if (!vectors.count) return;
    FOR_SHARE(z, planes) FOR_SHARE(y, rows) {
        const uint row = z * shape.height + y;
        const Rows a_rows = {row_start(A_ACCESS, shape, of_a, y, z), 0}, b_rows = {row_start(B_ACCESS, shape, of_b, y, z), 0};
        const Rows channel_rows = channel_rows_of(shape, row);
        global OUT_TYPE *line = out + (size_t)(row * width) * PER_ELEMENT;
        // A row's last vector overlaps the one before it. It is computed first, as the output may be a source.
        const bool overlaps = RAGGED && vectors.first + vectors.count == width / V;
        VEC(OUT_TYPE, LANES) last = 0;
        if (overlaps) last = PRODUCT(width - V);
        FOR_SHARE(vector, vectors) {
            if (!one_each) PREFETCH(line + (size_t)vector * LANES, 2048, 1);
            if (!one_each && A_ACCESS == WHOLE) PREFETCH(a + a_rows.here + vector * V, 2048, 0);
            if (!one_each && B_ACCESS == WHOLE) PREFETCH(b + b_rows.here + vector * V, 2048, 0);
            store_out(PRODUCT(vector * V), line + (size_t)vector * LANES);
        }
        if (overlaps) store_out(last, line + (width - V));
    }
}

static inline __attribute__((always_inline)) void multiply_share(SHARE_PARAMETERS)
{
#define TAKE(one_each) multiply_rows(SHARE_ARGUMENTS, one_each)
    TAKE_SHARE(TAKE, shape.width / V, shape.height, shape.depth);
}
