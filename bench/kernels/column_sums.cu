extern "C" __global__ void column_sums(int width, int height, const float *in, float *sums) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    if (x >= width) return;
    float sum = 0.0f;
    for (int y = 0; y < height; y++) sum += in[y * width + x];
    sums[x] = sum;
}
