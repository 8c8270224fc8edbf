#define TILE 64
#define DEPTH 16

// Each of 16 by 16 threads keeps 4 by 4 sums in registers. TILE divides n.
__kernel void matmul_blocked(int n, __global const float *a, __global const float *b,
                             __global float *c) {
    __local float a_tile[TILE][DEPTH];
    __local float b_tile[DEPTH][TILE];
    size_t tx = get_local_id(0);
    size_t ty = get_local_id(1);
    int top = get_group_id(1) * TILE, left = get_group_id(0) * TILE;
    float sums[4][4] = {{0.0f}};
    for (int start = 0; start < n; start += DEPTH) {
        for (int p = 0; p < 4; p++) {
            a_tile[ty + 16 * p][tx] = a[(top + ty + 16 * p) * n + start + tx];
            b_tile[ty][tx + 16 * p] = b[(start + ty) * n + left + tx + 16 * p];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < DEPTH; k++)
            for (int p = 0; p < 4; p++)
                for (int q = 0; q < 4; q++)
                    sums[p][q] += a_tile[ty + 16 * p][k] * b_tile[k][tx + 16 * q];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int p = 0; p < 4; p++)
        for (int q = 0; q < 4; q++) c[(top + ty + 16 * p) * n + left + tx + 16 * q] = sums[p][q];
}
