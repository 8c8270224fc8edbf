// The greatest of each 2 by 2. The sizes are the result's.
__kernel void max_pool(int width, int height, __global const float *in, __global float *out) {
    size_t i = get_global_id(0);
    if (i >= width * height) return;
    int x = (int)i % width, y = (int)i / width, at = 4 * y * width + 2 * x;
    out[i] = fmax(fmax(in[at], in[at + 1]), fmax(in[at + 2 * width], in[at + 2 * width + 1]));
}
