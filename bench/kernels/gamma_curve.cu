extern "C" __global__ void gamma_curve(int pixels, float power, const unsigned char *in,
                                       unsigned char *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= pixels) return;
    for (int colour = 0; colour < 3; colour++)
        out[3 * i + colour] = 255.0f * powf(in[3 * i + colour] / 255.0f, power) + 0.5f;
}
