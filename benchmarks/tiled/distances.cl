// The squared distance from each of n points to each of n others, in `dims` dimensions.
// A group of WIDTH x HEIGHT work-items makes a tile of (WIDTH * COLUMNS) x (HEIGHT * ROWS), DEPTH dimensions at a time.
#define ACROSS (WIDTH * COLUMNS)
#define DOWN (HEIGHT * ROWS)

kernel void distances(global const float *points, global const float *others, global float *out, int n, int dims)
{
    local float near[DEPTH][DOWN + PAD], far[DEPTH][ACROSS + PAD];
    const int x = get_local_id(0), y = get_local_id(1), item = y * WIDTH + x;
    const int left = get_group_id(0) * ACROSS, top = get_group_id(1) * DOWN;
    float sums[ROWS][COLUMNS] = {{0}};
    for (int start = 0; start < dims; start += DEPTH) {
        for (int i = item; i < DOWN * DEPTH; i += WIDTH * HEIGHT)
            near[i % DEPTH][i / DEPTH] = points[(top + i / DEPTH) * dims + start + i % DEPTH];
        for (int i = item; i < ACROSS * DEPTH; i += WIDTH * HEIGHT)
            far[i % DEPTH][i / DEPTH] = others[(left + i / DEPTH) * dims + start + i % DEPTH];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int d = 0; d < DEPTH; d++) {
#pragma unroll
            for (int row = 0; row < ROWS; row++) {
#pragma unroll
                for (int column = 0; column < COLUMNS; column++) {
                    const float gap = near[d][y + row * HEIGHT] - far[d][x + column * WIDTH];
                    sums[row][column] += gap * gap;
                }
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
#pragma unroll
        for (int column = 0; column < COLUMNS; column++)
            out[(top + y + row * HEIGHT) * n + left + x + column * WIDTH] = sums[row][column];
    }
}
