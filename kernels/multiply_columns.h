// Defines multiply_share for a GPU.
//
// A work-item's vector is aligned in the whole output, not in its row, so odd widths keep wide accesses. Such a vector
// may run on into the next row; V <= width, so no further.

#define SKIP(row) (RAGGED ? -((row) * shape.width) % V : 0)
#define OUT_AT(row, x) (out + (size_t)((row) * shape.width + (x)) * PER_ELEMENT)

static inline Rows rows_at(uint access, Shape shape, Strides strides, uint y, uint z)
{
    const bool last = y + 1 == shape.height;
    const uint here = row_start(access, shape, strides, y, z);
    const Rows rows = {here, access == WHOLE ? here + shape.width : row_start(access, shape, strides, last ? 0 : y + 1, z + last)};
    return rows;
}

static inline __attribute__((always_inline)) void multiply_vector(SHARE_PARAMETERS, uint y, uint z, Place at)
{
    const uint row = z * shape.height + y;
    const VEC(A_TYPE, LANES) left = fetch_a(a, rows_at(A_ACCESS, shape, of_a, y, z), at);
    const VEC(B_TYPE, LANES) right = fetch_b(b, rows_at(B_ACCESS, shape, of_b, y, z), at);
    const VEC(OUT_TYPE, LANES) result = multiply(left, right, channel_rows_of(shape, row), at NUMBERS);
    if (at.count == V) store_out(result, OUT_AT(row, at.x));
    else UNROLL for (uint lane = 0; lane < LANES - 1; lane++) if (lane < at.count) OUT_AT(row, at.x)[lane] = LANE(result, OUT_TYPE, lane);
}

// The tensor's last vector may be short. One work-item takes it beforehand, so that it does not slow the others' code.
static inline __attribute__((always_inline)) void multiply_rest(SHARE_PARAMETERS)
{
    const uint rest = shape.width * shape.height * shape.depth % V;
    if (RAGGED && rest && !(get_global_id(0) | get_global_id(1) | get_global_id(2)))
        multiply_vector(SHARE_ARGUMENTS, shape.height - 1, shape.depth - 1, (Place){shape.width - rest, shape.width, rest});
}

#if AT_ONCE == 1
static inline __attribute__((always_inline)) void multiply_share(SHARE_PARAMETERS)
{
    multiply_rest(SHARE_ARGUMENTS);
    const uint3 counts = {CEIL_DIV(shape.width, V), shape.height, shape.depth};
    FOR_TURNS(id, counts) {
        const uint row = id.z * shape.height + id.y, x = id.x * V + SKIP(row);
        if (!RAGGED || (x < shape.width && row * shape.width + x + V <= shape.width * shape.height * shape.depth))
            multiply_vector(SHARE_ARGUMENTS, id.y, id.z, (Place){x, shape.width, V});
    }
}

#else
// A work-item loads AT_ONCE vectors of a column before it computes, and fetches and widens a still operand only once.
// They are a BAND of rows apart, and so start at the same x. Work-items along y share a run's rows, and z counts runs.
#define BAND 16
#define ROW_STEP(access, still) (still ? 0 : access == SPLAT ? 1 : width)

static inline __attribute__((always_inline)) void multiply_share(SHARE_PARAMETERS)
{
    multiply_rest(SHARE_ARGUMENTS);
    const uint width = shape.width, height = shape.height;
    const uint3 counts = {CEIL_DIV(width, V), CEIL_DIV(shape.run, BAND * AT_ONCE) * BAND, shape.runs};
    FOR_TURNS(id, counts) {
        const uint y = id.y / BAND * (BAND * AT_ONCE) + id.y % BAND, first = id.z * shape.run + y;
        const Place at = {id.x * V + SKIP(first), width, V};
        if (at.x >= width || y >= shape.run) continue;
        const bool runs_on = RAGGED && at.x + V > width;
        const uint rows = shape.run - y - runs_on;
        const uint a_start = row_start(A_ACCESS, shape, of_a, first % height, first / height), a_step = ROW_STEP(A_ACCESS, A_STILL);
        const uint b_start = row_start(B_ACCESS, shape, of_b, first % height, first / height), b_step = ROW_STEP(B_ACCESS, B_STILL);

        VEC(A_TYPE, LANES) left[AT_ONCE];
        VEC(B_TYPE, LANES) right[AT_ONCE];
        if (rows) {
            // A missing row repeats the first one, which needs no branch.
#define DOWN(r) (r * BAND < rows ? r * BAND : 0)
            UNROLL for (uint r = 0; r < AT_ONCE; r++) {
                const Rows a_rows = {a_start + DOWN(r) * a_step, a_start + (DOWN(r) + 1) * a_step};
                const Rows b_rows = {b_start + DOWN(r) * b_step, b_start + (DOWN(r) + 1) * b_step};
                left[r] = r && A_STILL ? left[0] : fetch_a(a, a_rows, at);
                right[r] = r && B_STILL ? right[0] : fetch_b(b, b_rows, at);
            }
            UNROLL for (uint r = 0; r < AT_ONCE; r++) {
                const uint row = first + DOWN(r);
                store_out(multiply(left[r], right[r], channel_rows_of(shape, row), at NUMBERS), OUT_AT(row, at.x));
            }
        }
        if (runs_on && rows % BAND == 0 && rows < BAND * AT_ONCE && id.z + 1 < shape.runs) // into the next run
            multiply_vector(SHARE_ARGUMENTS, (first + rows) % height, (first + rows) / height, at);
    }
}
#endif
