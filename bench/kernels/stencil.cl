// One explicit step of the heat equation; the border is left alone.
__kernel void stencil(int width, int height, float rate, __global const float *in,
                      __global float *out) {
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x < 1 || x >= width - 1 || y < 1 || y >= height - 1) return;
    int i = y * width + x;
    float neighbours = in[i - 1] + in[i + 1] + in[i - width] + in[i + width];
    out[i] = in[i] + rate * (neighbours - 4.0f * in[i]);
}
