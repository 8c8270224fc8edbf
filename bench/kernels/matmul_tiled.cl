#define TILE 16

__kernel void matmul_tiled(int n, __global const float *a, __global const float *b,
                           __global float *c) {
    __local float a_tile[TILE][TILE];
    __local float b_tile[TILE][TILE];
    size_t tx = get_local_id(0);
    size_t ty = get_local_id(1);
    size_t column = get_group_id(0) * TILE + tx;
    size_t row = get_group_id(1) * TILE + ty;
    float sum = 0.0f;
    for (int start = 0; start < n; start += TILE) {
        a_tile[ty][tx] = row < n && start + tx < n ? a[row * n + start + tx] : 0.0f;
        b_tile[ty][tx] = start + ty < n && column < n ? b[(start + ty) * n + column] : 0.0f;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++) sum += a_tile[ty][k] * b_tile[k][tx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < n && column < n) c[row * n + column] = sum;
}
