// The mean of 3 by 3 bytes, with the edges repeated.
extern "C" __global__ void box_blur(int width, int height, const unsigned char *in,
                                    unsigned char *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int sum = 0;
    for (int dy = -1; dy <= 1; dy++) {
        for (int dx = -1; dx <= 1; dx++) {
            int column = min(max((int)x + dx, 0), width - 1);
            int row = min(max((int)y + dy, 0), height - 1);
            sum += in[row * width + column];
        }
    }
    out[y * width + x] = sum / 9;
}
