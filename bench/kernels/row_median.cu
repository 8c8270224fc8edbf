#define MOST 32

// Each thread sorts a short row by insertion, in an array of its own.
extern "C" __global__ void row_median(int rows, int length, const float *in, float *out) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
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
