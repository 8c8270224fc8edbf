// The nearest centre to each point. A point's features are neighbours in memory.
extern "C" __global__ void kmeans(int n, int k, int features, const float *points,
                                  const float *centres, int *nearest) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float least = INFINITY;
    int best = 0;
    for (int c = 0; c < k; c++) {
        float distance = 0.0f;
        for (int f = 0; f < features; f++) {
            float step = points[i * features + f] - centres[c * features + f];
            distance += step * step;
        }
        if (distance < least) {
            least = distance;
            best = c;
        }
    }
    nearest[i] = best;
}
