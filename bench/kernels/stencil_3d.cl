// Seven points, in doubles. Each thread walks along z.
__kernel void stencil_3d(int nx, int ny, int nz, __global const double *in, __global double *out) {
    size_t x = get_global_id(0);
    size_t y = get_global_id(1);
    if (x < 1 || x >= nx - 1 || y < 1 || y >= ny - 1) return;
    for (int z = 1; z < nz - 1; z++) {
        size_t i = (z * ny + y) * nx + x;
        out[i] = 0.4 * in[i] + 0.1 * (in[i - 1] + in[i + 1] + in[i - nx] + in[i + nx] +
                                      in[i - nx * ny] + in[i + nx * ny]);
    }
}
