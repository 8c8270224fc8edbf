#define BLOCK 256

// Hillis and Steele's running sums, within each block.
__kernel void scan(int n, __global const int *in, __global int *out) {
    __local int sums[BLOCK];
    size_t thread = get_local_id(0);
    size_t i = get_global_id(0);
    sums[thread] = i < n ? in[i] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int distance = 1; distance < BLOCK; distance *= 2) {
        int earlier = thread >= distance ? sums[thread - distance] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[thread] += earlier;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (i < n) out[i] = sums[thread];
}
