// One step of Floyd and Warshall's algorithm: the paths that go by way of k.
__kernel void shortest_paths(int n, int k, __global int *lengths) {
    size_t x = get_global_id(0);
    size_t y = get_global_id(1);
    if (x >= n || y >= n) return;
    int through = lengths[y * n + k] + lengths[k * n + x];
    if (through < lengths[y * n + x]) lengths[y * n + x] = through;
}
