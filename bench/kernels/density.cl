// A Gaussian kernel's estimate of a density, in doubles.
__kernel void density(int n, double width, __global const double *samples, __global double *out) {
    size_t i = get_global_id(0);
    if (i >= n) return;
    double sum = 0.0;
    for (int j = 0; j < n; j++) {
        double distance = (samples[i] - samples[j]) / width;
        sum += exp(-0.5 * distance * distance);
    }
    out[i] = sum / n;
}
