#define BLOCK 256

extern "C" __global__ void dot_product(int n, const double *x, const double *y, double *sums) {
    __shared__ double partial[BLOCK];
    int thread = threadIdx.x;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    double sum = 0.0;
    for (; i < n; i += gridDim.x * blockDim.x) sum += x[i] * y[i];
    partial[thread] = sum;
    __syncthreads();
    for (int step = BLOCK / 2; step > 0; step /= 2) {
        if (thread < step) partial[thread] += partial[thread + step];
        __syncthreads();
    }
    if (thread == 0) sums[blockIdx.x] = partial[0];
}
