#define BLOCK 256

__kernel void dot_product(int n, __global const double *x, __global const double *y,
                          __global double *sums) {
    __local double partial[BLOCK];
    size_t thread = get_local_id(0);
    size_t i = get_global_id(0);
    double sum = 0.0;
    for (; i < n; i += get_global_size(0)) sum += x[i] * y[i];
    partial[thread] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = BLOCK / 2; step > 0; step /= 2) {
        if (thread < step) partial[thread] += partial[thread + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (thread == 0) sums[get_group_id(0)] = partial[0];
}
