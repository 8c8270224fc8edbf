// One level of a wavelet transform: the means of pairs, and then their differences.
extern "C" __global__ void haar(int pairs, const float *in, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= pairs) return;
    out[i] = 0.5f * (in[2 * i] + in[2 * i + 1]);
    out[pairs + i] = 0.5f * (in[2 * i] - in[2 * i + 1]);
}
