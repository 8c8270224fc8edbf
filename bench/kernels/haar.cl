// One level of a wavelet transform: the means of pairs, and then their differences.
__kernel void haar(int pairs, __global const float *in, __global float *out) {
    size_t i = get_global_id(0);
    if (i >= pairs) return;
    out[i] = 0.5f * (in[2 * i] + in[2 * i + 1]);
    out[pairs + i] = 0.5f * (in[2 * i] - in[2 * i + 1]);
}
