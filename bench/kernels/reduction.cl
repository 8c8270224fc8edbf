#define BLOCK 256

__kernel void reduction(int n, __global const float *in, __global float *block_sums) {
    __local float partial[BLOCK];
    size_t thread = get_local_id(0);
    size_t i = get_global_id(0);
    partial[thread] = i < n ? in[i] : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = get_local_size(0) / 2; stride > 0; stride >>= 1) {
        if (thread < stride) partial[thread] += partial[thread + stride];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (thread == 0) block_sums[get_group_id(0)] = partial[0];
}
