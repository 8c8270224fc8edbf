// A rectifier over images by channels, with a bias for each channel.
extern "C" __global__ void add_bias(int n, int channels, int area, const float *bias,
                                    const float *in, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = fmaxf(in[i] + bias[(int)i / area % channels], 0.0f);
}
