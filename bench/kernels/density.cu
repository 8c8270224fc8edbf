// A Gaussian kernel's estimate of a density, in doubles.
extern "C" __global__ void density(int n, double width, const double *samples, double *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double sum = 0.0;
    for (int j = 0; j < n; j++) {
        double distance = (samples[i] - samples[j]) / width;
        sum += exp(-0.5 * distance * distance);
    }
    out[i] = sum / n;
}
