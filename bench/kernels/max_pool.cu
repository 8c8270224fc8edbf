// The greatest of each 2 by 2. The sizes are the result's.
extern "C" __global__ void max_pool(int width, int height, const float *in, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= width * height) return;
    int x = (int)i % width, y = (int)i / width, at = 4 * y * width + 2 * x;
    out[i] = fmaxf(fmaxf(in[at], in[at + 1]), fmaxf(in[at + 2 * width], in[at + 2 * width + 1]));
}
