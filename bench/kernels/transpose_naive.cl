__kernel void transpose_naive(int width, int height, __global const float *in,
                              __global float *out) {
    size_t x = get_global_id(0);
    size_t y = get_global_id(1);
    if (x < width && y < height) out[x * height + y] = in[y * width + x];
}
