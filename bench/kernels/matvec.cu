// A dense matrix times a vector, with one thread to a row, so that no two lanes are neighbours.
extern "C" __global__ void matvec(int rows, int columns, const float *matrix, const float *x,
                                  float *y) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0.0f;
    for (int j = 0; j < columns; j++) sum += matrix[(size_t)row * columns + j] * x[j];
    y[row] = sum;
}
