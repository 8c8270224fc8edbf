// A matrix in compressed sparse rows times a vector, with one thread to a row.
__kernel void spmv(int rows, __global const int *row_starts, __global const int *columns,
                   __global const float *values, __global const float *x, __global float *y) {
    size_t row = get_global_id(0);
    if (row >= rows) return;
    float sum = 0.0f;
    for (int j = row_starts[row]; j < row_starts[row + 1]; j++) sum += values[j] * x[columns[j]];
    y[row] = sum;
}
