// Kernels with other access patterns than the built-in ones, for which lwstune's rule was written.

kernel void transpose(global const float *in, global float *out, int w, int h)
{
    const int x = get_global_id(0), y = get_global_id(1);
    if (x < w && y < h) out[x * h + y] = in[y * w + x];
}

kernel void box_blur(global const float *in, global float *out, int w, int h)
{
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= w || y >= h) return;
    float sum = 0;
    for (int dy = -2; dy <= 2; dy++)
        for (int dx = -2; dx <= 2; dx++) sum += in[clamp(y + dy, 0, h - 1) * w + clamp(x + dx, 0, w - 1)];
    out[y * w + x] = sum / 25;
}

kernel void rotate_30(global const float *in, global float *out, int w, int h)
{
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= w || y >= h) return;
    const int u = (7 * x + 4 * y) / 8 % w, v = (7 * y - 4 * x + 4 * w) / 8 % h;
    out[y * w + x] = in[v * w + u];
}

kernel void column_products(global const float *in, global float *out, int w, int h)
{
    const int x = get_global_id(0), y = get_global_id(1);
    if (x >= w || y >= h) return;
    float sum = 0;
    for (int k = 0; k < 16; k++) sum += in[k * w + x] * in[y * w + k];
    out[y * w + x] = sum;
}

// The search on CPUs was developed on the four above. It has not been changed for those below.

kernel void quarter_turn(global const float *in, global float *out, int w, int h)
{
    const int x = get_global_id(0), y = get_global_id(1);
    if (x < w && y < h) out[y * w + x] = in[(w - 1 - x) * h + y] + in[y * w + x];
}

kernel void edges(global const float *in, global float *out, int w, int h)
{
    const int x = get_global_id(0), y = get_global_id(1);
    if (x < 1 || y < 1 || x >= w - 1 || y >= h - 1) return;
    const int i = y * w + x;
    out[i] = fabs(in[i + 1] - in[i - 1]) + fabs(in[i + w] - in[i - w]);
}

kernel void into_tiles(global const float *in, global float *out, int w, int h)
{
    const int x = get_global_id(0), y = get_global_id(1);
    if (x < w && y < h) out[(x / 8 * (h / 8) + y / 8) * 64 + y % 8 * 8 + x % 8] = in[y * w + x];
}

kernel void shear(global const float *in, global float *out, int w, int h)
{
    const int x = get_global_id(0), y = get_global_id(1);
    if (x < w && y < h) out[y * w + x] = 0.5f * in[min(y + x / 4, h - 1) * w + x];
}
