// The strength of the edge at each pixel; the border is left alone.
extern "C" __global__ void sobel(int width, int height, const unsigned char *in,
                                 unsigned char *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || x >= width - 1 || y < 1 || y >= height - 1) return;
    int i = y * width + x;
    int across = in[i - width + 1] + 2 * in[i + 1] + in[i + width + 1] -
                 in[i - width - 1] - 2 * in[i - 1] - in[i + width - 1];
    int down = in[i + width - 1] + 2 * in[i + width] + in[i + width + 1] -
               in[i - width - 1] - 2 * in[i - width] - in[i - width + 1];
    out[i] = min(255, (int)sqrtf(across * across + down * down));
}
