// Loops that nvcc and ptxas unroll. `q` and `a` may overlap `o`.
#define KERNEL(name) \
    extern "C" __global__ void name(float *o, const float *a, int *q, int n, int m)
#define T threadIdx.x

KERNEL(integer_sum) {
    int sum = 0;
    for (int i = 0; i < n; i++) sum += q[i];
    q[T] = sum;
}
KERNEL(shifted_copy) {
    for (int i = n - 1; i >= 0; i--) o[i + 1] = a[i] + 1;
}
KERNEL(nearest) {
    float best = 3;
    int at = -1;
    for (int i = 0; i < n; i++)
        if (a[i] * a[i] < best) best = a[i] * a[i], at = i;
    o[T] = best + at;
}
KERNEL(between) {
    float sum = 0;
    for (int i = m; i < n; i++) sum += a[i];
    o[T] = sum;
}
KERNEL(inclusive) {
    for (int i = m; i <= n; i++)
        if (a[i] > 0) o[i] = i;
}
KERNEL(branches) {
    for (int i = 0; i < n; i++) {
        if (q[i] & 1) o[i] = a[i] / m, q[i] = m;
        else if (q[i] > 9) o[i] = 1;
    }
}
KERNEL(column) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[k * m + (int)T];
    o[T] = sum;
}
KERNEL(tree) {
    __shared__ float s[256];
    s[T] = a[T];
    __syncthreads();
    for (int d = 128; d > 0; d >>= 1) {
        if ((int)T < d) s[T] += s[(int)T + d];
        __syncthreads();
    }
    o[T] = s[T];
}
KERNEL(ladder) {
    int v = q[T];
    for (int d = 16; d; d >>= 1) v += __shfl_xor_sync(~0u, v, d);
    q[T] = v;
}
KERNEL(taps) {
    float sum = 0;
    for (int y = 0; y < 4; y++)
        for (int x = 0; x < 5; x++) sum += a[y * 64 + x + (size_t)T] * o[y * 5 + x];
    o[T] = sum;
}
KERNEL(tile) {
    __shared__ float s[16][16];
    s[threadIdx.y][T] = a[T];
    __syncthreads();
    float sum = 0;
    for (int k = 0; k < 16; k++) sum += s[threadIdx.y][k] * s[k][T];
    o[T] = sum;
}
// Each step is too long for ptxas to predicate.
KERNEL(wavefront) {
    __shared__ int s[1024];
    const int t = T;
    s[t] = q[t];
#pragma unroll
    for (int k = 0; k < 5; k++) {
        __syncthreads();
        int *at = s + 17 * k + 4 * t;
        if (t <= 8 * k + 3) at[200] = max(max(at[1] + at[35], at[70] - m), max(at[105] - m, at[140] * n));
    }
    q[t] = s[t + 200];
}
// All its loads come before its stores, so it is no loop of copies.
KERNEL(loads_first) {
    float kept[6];
    for (int k = 0; k < 6; k++) kept[k] = a[k] * 3;
    for (int k = 0; k < 6; k++) o[k] = kept[k];
}
