// The real part of a discrete Fourier transform, from its definition.
extern "C" __global__ void dft(int n, const float *real, const float *imaginary, float *out) {
    int k = blockIdx.x * blockDim.x + threadIdx.x;
    if (k >= n) return;
    float sum = 0.0f;
    for (int t = 0; t < n; t++) {
        float angle = 6.2831853f * (int)k * t / n;
        sum += real[t] * cosf(angle) + imaginary[t] * sinf(angle);
    }
    out[k] = sum;
}
