// C = A B for n x n matrices. A work-group works on a TILE x TILE block of C, and each work-item on WPT of its rows.
#define ROWS (TILE / WPT)

kernel void matmul(global const float *a, global const float *b, global float *c, int n)
{
    local float a_tile[TILE][TILE], b_tile[TILE][TILE];
    const int x = get_local_id(0), y = get_local_id(1);
    const int column = get_group_id(0) * TILE + x, top = get_group_id(1) * TILE;
    float sums[WPT] = {0};
    for (int start = 0; start < n; start += TILE) {
        for (int row = y; row < TILE; row += ROWS) {
            a_tile[row][x] = top + row < n && start + x < n ? a[(top + row) * n + start + x] : 0;
            b_tile[row][x] = start + row < n && column < n ? b[(start + row) * n + column] : 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++)
            for (int w = 0; w < WPT; w++) sums[w] += a_tile[y + w * ROWS][k] * b_tile[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int w = 0; w < WPT; w++)
        if (top + y + w * ROWS < n && column < n) c[(top + y + w * ROWS) * n + column] = sums[w];
}
