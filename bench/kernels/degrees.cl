// How many edges lead to each node.
__kernel void degrees(int edges, __global const int *ends, __global int *counts) {
    size_t i = get_global_id(0);
    if (i < edges) atomic_add(&counts[ends[i]], 1);
}
