#define BLOCK 256

// Each block sorts its keys in shared memory.
__kernel void bitonic(__global const int *in, __global int *out) {
    __local int keys[BLOCK];
    size_t thread = get_local_id(0);
    size_t i = get_global_id(0);
    keys[thread] = in[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int size = 2; size <= get_local_size(0); size *= 2) {
        for (int distance = size / 2; distance > 0; distance /= 2) {
            int other = thread ^ distance;
            if (other > thread) {
                int low = keys[thread], high = keys[other];
                if ((low > high) == ((thread & size) == 0)) {
                    keys[thread] = high;
                    keys[other] = low;
                }
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }
    out[i] = keys[thread];
}
