// Between every pair of points in space.
__kernel void distances(int n, __global const float *points, __global float *out) {
    size_t x = get_global_id(0);
    size_t y = get_global_id(1);
    if (x >= n || y >= n) return;
    float sum = 0.0f;
    for (int axis = 0; axis < 3; axis++) {
        float apart = points[3 * x + axis] - points[3 * y + axis];
        sum += apart * apart;
    }
    out[y * n + x] = sqrt(sum);
}
