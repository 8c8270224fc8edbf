// Abramowitz and Stegun's approximation 26.2.17, good to 7.5e-8.
__device__ float normal_cdf(float d) {
    float k = 1.0f / (1.0f + 0.2316419f * fabsf(d));
    float series = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f +
                   k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.39894228f * expf(-0.5f * d * d) * series;
    return d > 0.0f ? 1.0f - tail : tail;
}

// The prices of the n calls come first, then those of the n puts.
extern "C" __global__ void black_scholes(int n, float rate, float volatility, const float *spot,
                                         const float *strike, const float *years, float *prices) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float s = spot[i], k = strike[i], t = years[i];
    float spread = volatility * sqrtf(t);
    float d1 = (logf(s / k) + (rate + 0.5f * volatility * volatility) * t) / spread;
    float cdf1 = normal_cdf(d1);
    float cdf2 = normal_cdf(d1 - spread);
    float discounted = k * expf(-rate * t);
    prices[i] = s * cdf1 - discounted * cdf2;
    prices[n + i] = discounted * (1.0f - cdf2) - s * (1.0f - cdf1);
}
