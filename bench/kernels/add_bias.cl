// A rectifier over images by channels, with a bias for each channel.
__kernel void add_bias(int n, int channels, int area, __global const float *bias,
                       __global const float *in, __global float *out) {
    size_t i = get_global_id(0);
    if (i < n) out[i] = fmax(in[i] + bias[(int)i / area % channels], 0.0f);
}
