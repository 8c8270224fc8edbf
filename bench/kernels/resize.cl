// Bilinear, from an image that reaches beyond every sample.
__kernel void resize(int width, int height, int pitch, float scale, __global const float *in,
                     __global float *out) {
    size_t x = get_global_id(0);
    size_t y = get_global_id(1);
    if (x >= width || y >= height) return;
    float u = (int)x * scale, v = (int)y * scale;
    int column = (int)u, row = (int)v, at = row * pitch + column;
    float across = u - column, down = v - row;
    float upper = in[at] + across * (in[at + 1] - in[at]);
    float lower = in[at + pitch] + across * (in[at + pitch + 1] - in[at + pitch]);
    out[y * width + x] = upper + down * (lower - upper);
}
