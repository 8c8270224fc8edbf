__kernel void gamma_curve(int pixels, float power, __global const uchar *in, __global uchar *out) {
    size_t i = get_global_id(0);
    if (i >= pixels) return;
    for (int colour = 0; colour < 3; colour++)
        out[3 * i + colour] = 255.0f * pow(in[3 * i + colour] / 255.0f, power) + 0.5f;
}
