// One explicit step of the heat equation; the border is left alone.
extern "C" __global__ void stencil(int width, int height, float rate, const float *in, float *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || x >= width - 1 || y < 1 || y >= height - 1) return;
    int i = y * width + x;
    float neighbours = in[i - 1] + in[i + 1] + in[i - width] + in[i + width];
    out[i] = in[i] + rate * (neighbours - 4.0f * in[i]);
}
