extern "C" __global__ void softplus(int n, const float *in, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = logf(1.0f + expf(in[i]));
}
