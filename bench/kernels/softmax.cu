#define BLOCK 256

// A block to a row.
extern "C" __global__ void softmax(int width, const float *in, float *out) {
    __shared__ float partial[BLOCK];
    int thread = threadIdx.x;
    size_t start = (size_t)blockIdx.x * width;
    float most = -INFINITY;
    for (int j = thread; j < width; j += BLOCK) most = fmaxf(most, in[start + j]);
    partial[thread] = most;
    __syncthreads();
    for (int step = BLOCK / 2; step > 0; step /= 2) {
        if (thread < step) partial[thread] = fmaxf(partial[thread], partial[thread + step]);
        __syncthreads();
    }
    most = partial[0];
    __syncthreads();
    float sum = 0.0f;
    for (int j = thread; j < width; j += BLOCK) sum += out[start + j] = expf(in[start + j] - most);
    partial[thread] = sum;
    __syncthreads();
    for (int step = BLOCK / 2; step > 0; step /= 2) {
        if (thread < step) partial[thread] += partial[thread + step];
        __syncthreads();
    }
    for (int j = thread; j < width; j += BLOCK) out[start + j] /= partial[0];
}
