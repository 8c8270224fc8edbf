// Interleaved red, green and blue bytes to one of brightness.
extern "C" __global__ void greyscale(int width, int height, const unsigned char *rgb,
                                     unsigned char *grey) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int i = y * width + x;
    grey[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}
