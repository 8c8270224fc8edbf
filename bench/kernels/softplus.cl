__kernel void softplus(int n, __global const float *in, __global float *out) {
    size_t i = get_global_id(0);
    if (i < n) out[i] = log(1.0f + exp(in[i]));
}
