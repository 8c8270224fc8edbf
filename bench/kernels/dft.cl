// The real part of a discrete Fourier transform, from its definition.
__kernel void dft(int n, __global const float *real, __global const float *imaginary,
                  __global float *out) {
    size_t k = get_global_id(0);
    if (k >= n) return;
    float sum = 0.0f;
    for (int t = 0; t < n; t++) {
        float angle = 6.2831853f * (int)k * t / n;
        sum += real[t] * cos(angle) + imaginary[t] * sin(angle);
    }
    out[k] = sum;
}
