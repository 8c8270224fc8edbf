// The first place in the sorted table that holds no less than each key.
extern "C" __global__ void binary_search(int n, int size, const int *table, const int *keys,
                                         int *places) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int key = keys[i], low = 0, high = size;
    while (low < high) {
        int middle = (low + high) / 2;
        if (table[middle] < key) low = middle + 1;
        else high = middle;
    }
    places[i] = low;
}
