__kernel void gather(int n, __global const int *indices, __global const float *table,
                     __global float *out) {
    size_t i = get_global_id(0);
    if (i < n) out[i] = table[indices[i]];
}
