// Every row has `width` entries, stored by columns. A column of -1 is padding.
extern "C" __global__ void spmv_ell(int rows, int width, const int *columns, const float *values,
                                    const float *x, float *y) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0.0f;
    for (int j = 0; j < width; j++) {
        int column = columns[j * rows + row];
        if (column >= 0) sum += values[j * rows + row] * x[column];
    }
    y[row] = sum;
}
