// Conway's game, on a torus.
__kernel void life(int width, int height, __global const uchar *in, __global uchar *out) {
    size_t x = get_global_id(0);
    size_t y = get_global_id(1);
    if (x >= width || y >= height) return;
    int around = -in[y * width + x];
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            around += in[((int)y + dy + height) % height * width + ((int)x + dx + width) % width];
    out[y * width + x] = around == 3 || (around == 2 && in[y * width + x]);
}
