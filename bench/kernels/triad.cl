__kernel void triad(int n, double scale, __global const double *b, __global const double *c,
                    __global double *a) {
    int stride = get_global_size(0);
    for (int i = get_global_id(0); i < n; i += stride)
        a[i] = b[i] + scale * c[i];
}
