// A sub-group to a row.
__attribute__((intel_reqd_sub_group_size(32)))
__kernel void layer_norm(int width, __global const float *in, __global const float *gain,
                         __global float *out) {
    size_t row = get_global_id(1);
    __global const float *x = in + row * width;
    float sum = 0.0f, squares = 0.0f;
    for (size_t j = get_local_id(0); j < width; j += 32) {
        sum += x[j];
        squares += x[j] * x[j];
    }
    float mean = sub_group_reduce_add(sum) / width;
    float scale = rsqrt(sub_group_reduce_add(squares) / width - mean * mean + 1e-5f);
    for (size_t j = get_local_id(0); j < width; j += 32)
        out[row * width + j] = (x[j] - mean) * scale * gain[j];
}
