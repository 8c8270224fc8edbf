#define TILE 64
#define DEPTH 16

// Each of 16 by 16 threads keeps 4 by 4 sums in registers. TILE divides n.
extern "C" __global__ void matmul_blocked(int n, const float *a, const float *b, float *c) {
    __shared__ float a_tile[TILE][DEPTH];
    __shared__ float b_tile[DEPTH][TILE];
    int tx = threadIdx.x;
    int ty = threadIdx.y;
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
    float sums[4][4] = {{0.0f}};
    for (int start = 0; start < n; start += DEPTH) {
        for (int p = 0; p < 4; p++) {
            a_tile[ty + 16 * p][tx] = a[(top + ty + 16 * p) * n + start + tx];
            b_tile[ty][tx + 16 * p] = b[(start + ty) * n + left + tx + 16 * p];
        }
        __syncthreads();
        for (int k = 0; k < DEPTH; k++)
            for (int p = 0; p < 4; p++)
                for (int q = 0; q < 4; q++)
                    sums[p][q] += a_tile[ty + 16 * p][k] * b_tile[k][tx + 16 * q];
        __syncthreads();
    }
    for (int p = 0; p < 4; p++)
        for (int q = 0; q < 4; q++) c[(top + ty + 16 * p) * n + left + tx + 16 * q] = sums[p][q];
}
