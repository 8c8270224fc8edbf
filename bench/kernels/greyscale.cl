__kernel void greyscale(int width, int height, __global const uchar *rgb, __global uchar *grey) {
    size_t x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    size_t i = y * width + x;
    grey[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2]) >> 8;
}
