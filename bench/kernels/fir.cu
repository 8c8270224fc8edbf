#define BLOCK 256
#define TAPS 32

// A filter, over a tile of the signal in shared memory. The signal has TAPS samples to spare.
extern "C" __global__ void fir(const float *taps, const float *in, float *out) {
    __shared__ float tile[BLOCK + TAPS];
    int thread = threadIdx.x;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    tile[thread] = in[i];
    if (thread < TAPS) tile[BLOCK + thread] = in[i + BLOCK];
    __syncthreads();
    float sum = 0.0f;
    for (int k = 0; k < TAPS; k++) sum += taps[k] * tile[thread + k];
    out[i] = sum;
}
