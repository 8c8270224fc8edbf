__device__ float warp_sum(float x) {
    for (int distance = 16; distance > 0; distance >>= 1) x += __shfl_xor_sync(~0u, x, distance);
    return x;
}

// A warp to a row.
extern "C" __global__ void layer_norm(int width, const float *in, const float *gain, float *out) {
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    const float *x = in + (size_t)row * width;
    float sum = 0.0f, squares = 0.0f;
    for (int j = threadIdx.x; j < width; j += 32) {
        sum += x[j];
        squares += x[j] * x[j];
    }
    float mean = warp_sum(sum) / width;
    float scale = rsqrtf(warp_sum(squares) / width - mean * mean + 1e-5f);
    for (int j = threadIdx.x; j < width; j += 32)
        out[(size_t)row * width + j] = (x[j] - mean) * scale * gain[j];
}
