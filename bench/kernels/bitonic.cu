#define BLOCK 256

// Each block sorts its keys in shared memory.
extern "C" __global__ void bitonic(const int *in, int *out) {
    __shared__ int keys[BLOCK];
    int thread = threadIdx.x;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    keys[thread] = in[i];
    __syncthreads();
    for (int size = 2; size <= blockDim.x; size *= 2) {
        for (int distance = size / 2; distance > 0; distance /= 2) {
            int other = thread ^ distance;
            if (other > thread) {
                int low = keys[thread], high = keys[other];
                if ((low > high) == ((thread & size) == 0)) {
                    keys[thread] = high;
                    keys[other] = low;
                }
            }
            __syncthreads();
        }
    }
    out[i] = keys[thread];
}
