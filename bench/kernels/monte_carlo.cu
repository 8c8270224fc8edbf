// How many of a thread's random points fall within the unit circle.
extern "C" __global__ void monte_carlo(int points, int *hits) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned state = i * 2654435761u;
    int inside = 0;
    for (int n = 0; n < points; n++) {
        state = state * 1664525u + 1013904223u;
        float x = (state >> 20) / 4096.0f;
        state = state * 1664525u + 1013904223u;
        float y = (state >> 20) / 4096.0f;
        if (x * x + y * y < 1.0f) inside++;
    }
    hits[i] = inside;
}
