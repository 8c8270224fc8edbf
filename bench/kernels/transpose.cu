#define TILE 32
#define BLOCK_ROWS 8

extern "C" __global__ void transpose(int width, int height, const float *in, float *out) {
    __shared__ float tile[TILE][TILE + 1];  // the extra column avoids bank conflicts
    int tx = threadIdx.x;
    int ty = threadIdx.y;
    int x = blockIdx.x * TILE + tx;
    int y = blockIdx.y * TILE + ty;
    for (int j = 0; j < TILE; j += BLOCK_ROWS)
        if (x < width && y + j < height) tile[ty + j][tx] = in[(y + j) * width + x];
    __syncthreads();
    x = blockIdx.y * TILE + tx;
    y = blockIdx.x * TILE + ty;
    for (int j = 0; j < TILE; j += BLOCK_ROWS)
        if (x < height && y + j < width) out[(y + j) * height + x] = tile[tx][ty + j];
}
