extern "C" __global__ void mandelbrot(int width, int height, float left, float top, float step,
                                      int limit, int *counts) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float c_real = left + x * step;
    float c_imag = top + y * step;
    float real = 0.0f, imag = 0.0f;
    int count = 0;
    while (count < limit && real * real + imag * imag <= 4.0f) {
        float next_real = real * real - imag * imag + c_real;
        imag = 2.0f * real * imag + c_imag;
        real = next_real;
        count++;
    }
    counts[y * width + x] = count;
}
