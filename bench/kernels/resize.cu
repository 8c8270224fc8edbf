// Bilinear, from an image that reaches beyond every sample.
extern "C" __global__ void resize(int width, int height, int pitch, float scale, const float *in,
                                  float *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float u = (int)x * scale, v = (int)y * scale;
    int column = (int)u, row = (int)v, at = row * pitch + column;
    float across = u - column, down = v - row;
    float upper = in[at] + across * (in[at + 1] - in[at]);
    float lower = in[at + pitch] + across * (in[at + pitch + 1] - in[at + pitch]);
    out[y * width + x] = upper + down * (lower - upper);
}
