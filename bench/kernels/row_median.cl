#define MOST 32

// Each thread sorts a short row by insertion, in an array of its own.
__kernel void row_median(int rows, int length, __global const float *in, __global float *out) {
    size_t row = get_global_id(0);
    if (row >= rows) return;
    float sorted[MOST];
    for (int j = 0; j < length; j++) {
        float x = in[row * length + j];
        int k = j;
        for (; k > 0 && sorted[k - 1] > x; k--) sorted[k] = sorted[k - 1];
        sorted[k] = x;
    }
    out[row] = sorted[length / 2];
}
