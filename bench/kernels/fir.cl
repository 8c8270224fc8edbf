#define BLOCK 256
#define TAPS 32

// A filter, over a tile of the signal in shared memory. The signal has TAPS samples to spare.
__kernel void fir(__global const float *taps, __global const float *in, __global float *out) {
    __local float tile[BLOCK + TAPS];
    size_t thread = get_local_id(0);
    size_t i = get_global_id(0);
    tile[thread] = in[i];
    if (thread < TAPS) tile[BLOCK + thread] = in[i + BLOCK];
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0.0f;
    for (int k = 0; k < TAPS; k++) sum += taps[k] * tile[thread + k];
    out[i] = sum;
}
