// How many edges lead to each node.
extern "C" __global__ void degrees(int edges, const int *ends, int *counts) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < edges) atomicAdd(&counts[ends[i]], 1);
}
