// Any radius, with zeros beyond the edges, and no tile.
__kernel void convolution_direct(int width, int height, int radius, __global const float *weights,
                                 __global const float *in, __global float *out) {
    size_t x = get_global_id(0);
    size_t y = get_global_id(1);
    if (x >= width || y >= height) return;
    float sum = 0.0f;
    for (int dy = -radius; dy <= radius; dy++) {
        for (int dx = -radius; dx <= radius; dx++) {
            long column = x + dx, row = y + dy;
            if (column >= 0 && column < width && row >= 0 && row < height)
                sum += weights[(dy + radius) * (2 * radius + 1) + dx + radius] *
                       in[row * width + column];
        }
    }
    out[y * width + x] = sum;
}
