// A step of the optimiser, from moments that are given.
__kernel void adam(int n, float rate, __global const float *gradients, __global const float *first,
                   __global const float *second, __global float *weights) {
    size_t i = get_global_id(0);
    for (; i < n; i += get_global_size(0)) {
        float g = gradients[i];
        float mean = 0.9f * first[i] + 0.1f * g, spread = 0.999f * second[i] + 0.001f * g * g;
        weights[i] -= rate * mean / (sqrt(spread) + 1e-8f);
    }
}
