// One step of Floyd and Warshall's algorithm: the paths that go by way of k.
extern "C" __global__ void shortest_paths(int n, int k, int *lengths) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= n || y >= n) return;
    int through = lengths[y * n + k] + lengths[k * n + x];
    if (through < lengths[y * n + x]) lengths[y * n + x] = through;
}
