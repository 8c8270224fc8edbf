#define RADIUS 2
#define SIDE (2 * RADIUS + 1)

// Pixels beyond the edge count as zero.
__kernel void convolution(int width, int height, __global const float *weights,
                          __global const float *in, __global float *out) {
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x >= width || y >= height) return;
    float sum = 0.0f;
    for (int dy = 0; dy < SIDE; dy++) {
        for (int dx = 0; dx < SIDE; dx++) {
            int row = y + dy - RADIUS;
            int column = x + dx - RADIUS;
            if (row >= 0 && row < height && column >= 0 && column < width)
                sum += weights[dy * SIDE + dx] * in[row * width + column];
        }
    }
    out[y * width + x] = sum;
}
