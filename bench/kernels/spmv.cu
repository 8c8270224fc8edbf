// A matrix in compressed sparse rows times a vector, with one thread to a row.
extern "C" __global__ void spmv(int rows, const int *row_starts, const int *columns,
                                const float *values, const float *x, float *y) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0.0f;
    for (int j = row_starts[row]; j < row_starts[row + 1]; j++) sum += values[j] * x[columns[j]];
    y[row] = sum;
}
