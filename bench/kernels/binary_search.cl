// The first place in the sorted table that holds no less than each key.
__kernel void binary_search(int n, int size, __global const int *table, __global const int *keys,
                            __global int *places) {
    size_t i = get_global_id(0);
    if (i >= n) return;
    int key = keys[i], low = 0, high = size;
    while (low < high) {
        int middle = (low + high) / 2;
        if (table[middle] < key) low = middle + 1;
        else high = middle;
    }
    places[i] = low;
}
