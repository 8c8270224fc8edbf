// Conway's game, on a torus.
extern "C" __global__ void life(int width, int height, const unsigned char *in,
                                unsigned char *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int around = -in[y * width + x];
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            around += in[((int)y + dy + height) % height * width + ((int)x + dx + width) % width];
    out[y * width + x] = around == 3 || (around == 2 && in[y * width + x]);
}
