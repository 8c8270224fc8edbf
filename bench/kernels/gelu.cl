__kernel void gelu(int n, __global const float *in, __global float *out) {
    size_t i = get_global_id(0);
    if (i >= n) return;
    float x = in[i];
    out[i] = 0.5f * x * (1.0f + tanh(0.7978846f * (x + 0.044715f * x * x * x)));
}
