#define BLOCK 256

// Hillis and Steele's running sums, within each block.
extern "C" __global__ void scan(int n, const int *in, int *out) {
    __shared__ int sums[BLOCK];
    int thread = threadIdx.x;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    sums[thread] = i < n ? in[i] : 0;
    __syncthreads();
    for (int distance = 1; distance < BLOCK; distance *= 2) {
        int earlier = thread >= distance ? sums[thread - distance] : 0;
        __syncthreads();
        sums[thread] += earlier;
        __syncthreads();
    }
    if (i < n) out[i] = sums[thread];
}
