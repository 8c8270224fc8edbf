#define BLOCK 256

// A block to a row.
__kernel void softmax(int width, __global const float *in, __global float *out) {
    __local float partial[BLOCK];
    size_t thread = get_local_id(0);
    size_t start = (size_t)get_group_id(0) * width;
    float most = -INFINITY;
    for (int j = thread; j < width; j += BLOCK) most = fmax(most, in[start + j]);
    partial[thread] = most;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = BLOCK / 2; step > 0; step /= 2) {
        if (thread < step) partial[thread] = fmax(partial[thread], partial[thread + step]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    most = partial[0];
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0.0f;
    for (int j = thread; j < width; j += BLOCK) sum += out[start + j] = exp(in[start + j] - most);
    partial[thread] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = BLOCK / 2; step > 0; step /= 2) {
        if (thread < step) partial[thread] += partial[thread + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int j = thread; j < width; j += BLOCK) out[start + j] /= partial[0];
}
