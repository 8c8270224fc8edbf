extern "C" __global__ void triad(int n, double scale, const double *b, const double *c, double *a) {
    int stride = gridDim.x * blockDim.x;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride)
        a[i] = b[i] + scale * c[i];
}
