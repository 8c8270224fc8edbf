// The nearest centre to each point. A point's features are neighbours in memory.
__kernel void kmeans(int n, int k, int features, __global const float *points,
                     __global const float *centres, __global int *nearest) {
    size_t i = get_global_id(0);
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
