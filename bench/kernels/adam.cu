// A step of the optimiser, from moments that are given.
extern "C" __global__ void adam(int n, float rate, const float *gradients, const float *first,
                                const float *second, float *weights) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (; i < n; i += gridDim.x * blockDim.x) {
        float g = gradients[i];
        float mean = 0.9f * first[i] + 0.1f * g, spread = 0.999f * second[i] + 0.001f * g * g;
        weights[i] -= rate * mean / (sqrtf(spread) + 1e-8f);
    }
}
