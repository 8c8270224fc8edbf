// Seven points, in doubles. Each thread walks along z.
extern "C" __global__ void stencil_3d(int nx, int ny, int nz, const double *in, double *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || x >= nx - 1 || y < 1 || y >= ny - 1) return;
    for (int z = 1; z < nz - 1; z++) {
        int i = (z * ny + y) * nx + x;
        out[i] = 0.4 * in[i] + 0.1 * (in[i - 1] + in[i + 1] + in[i - nx] + in[i + nx] +
                                      in[i - nx * ny] + in[i + nx * ny]);
    }
}
