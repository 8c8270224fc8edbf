// Every row has `width` entries, stored by columns. A column of -1 is padding.
__kernel void spmv_ell(int rows, int width, __global const int *columns,
                       __global const float *values, __global const float *x, __global float *y) {
    size_t row = get_global_id(0);
    if (row >= rows) return;
    float sum = 0.0f;
    for (int j = 0; j < width; j++) {
        int column = columns[j * rows + row];
        if (column >= 0) sum += values[j * rows + row] * x[column];
    }
    y[row] = sum;
}
