__kernel void column_sums(int width, int height, __global const float *in, __global float *sums) {
    size_t x = get_global_id(0);
    if (x >= width) return;
    float sum = 0.0f;
    for (int y = 0; y < height; y++) sum += in[y * width + x];
    sums[x] = sum;
}
