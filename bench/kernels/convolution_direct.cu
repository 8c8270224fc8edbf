// Any radius, with zeros beyond the edges, and no tile.
extern "C" __global__ void convolution_direct(int width, int height, int radius,
                                              const float *weights, const float *in, float *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float sum = 0.0f;
    for (int dy = -radius; dy <= radius; dy++) {
        for (int dx = -radius; dx <= radius; dx++) {
            int column = x + dx, row = y + dy;
            if (column >= 0 && column < width && row >= 0 && row < height)
                sum += weights[(dy + radius) * (2 * radius + 1) + dx + radius] *
                       in[row * width + column];
        }
    }
    out[y * width + x] = sum;
}
