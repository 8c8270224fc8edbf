__kernel void sobel(int width, int height, __global const uchar *in, __global uchar *out) {
    size_t x = get_global_id(0), y = get_global_id(1);
    if (x < 1 || x >= width - 1 || y < 1 || y >= height - 1) return;
    size_t i = y * width + x;
    int across = in[i - width + 1] + 2 * in[i + 1] + in[i + width + 1] -
                 in[i - width - 1] - 2 * in[i - 1] - in[i + width - 1];
    int down = in[i + width - 1] + 2 * in[i + width] + in[i + width + 1] -
               in[i - width - 1] - 2 * in[i - width] - in[i - width + 1];
    out[i] = min(255, (int)sqrt((float)(across * across + down * down)));
}
