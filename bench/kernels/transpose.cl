#define TILE 32
#define BLOCK_ROWS 8

__kernel void transpose(int width, int height, __global const float *in, __global float *out) {
    __local float tile[TILE][TILE + 1];  // the extra column avoids bank conflicts
    size_t tx = get_local_id(0);
    size_t ty = get_local_id(1);
    size_t x = get_group_id(0) * TILE + tx;
    size_t y = get_group_id(1) * TILE + ty;
    for (int j = 0; j < TILE; j += BLOCK_ROWS)
        if (x < width && y + j < height) tile[ty + j][tx] = in[(y + j) * width + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    x = get_group_id(1) * TILE + tx;
    y = get_group_id(0) * TILE + ty;
    for (int j = 0; j < TILE; j += BLOCK_ROWS)
        if (x < height && y + j < width) out[(y + j) * height + x] = tile[tx][ty + j];
}
