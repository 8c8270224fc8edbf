#define BLOCK 256

extern "C" __global__ void reduction(int n, const float *in, float *block_sums) {
    __shared__ float partial[BLOCK];
    int thread = threadIdx.x;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    partial[thread] = i < n ? in[i] : 0.0f;
    __syncthreads();
    for (int stride = blockDim.x / 2; stride > 0; stride >>= 1) {
        if (thread < stride) partial[thread] += partial[thread + stride];
        __syncthreads();
    }
    if (thread == 0) block_sums[blockIdx.x] = partial[0];
}
