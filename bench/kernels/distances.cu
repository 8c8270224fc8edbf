// Between every pair of points in space.
extern "C" __global__ void distances(int n, const float *points, float *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= n || y >= n) return;
    float sum = 0.0f;
    for (int axis = 0; axis < 3; axis++) {
        float apart = points[3 * x + axis] - points[3 * y + axis];
        sum += apart * apart;
    }
    out[y * n + x] = sqrtf(sum);
}
