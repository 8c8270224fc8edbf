// What a decompiled file declares: parameters, variables, shared memory and functions.

struct Settings {
  signed char tag;
  double scale;
  short offsets[6];
  const float* values;
  int unread[3];
};

namespace filters {
template <int N> __global__ void weigh(char first, Settings settings, unsigned count, double* out) {
  unsigned i = threadIdx.x;
  if (i < count)
    out[i] = settings.scale * (first + settings.tag + settings.offsets[i % N]) + settings.values[i];
}
template __global__ void weigh<6>(char, Settings, unsigned, double*);
}

__constant__ short deltas[3] = {-5, 0, 7};
__constant__ float weights[4] = {0.1f, -2.5f, 1e30f, 1e-40f};
__device__ int squares[5] = {0, 1, 4, 9, 16};
__device__ const int* middle = squares + 2;
__device__ char greeting[] = "say \"??/\"\\";

extern "C" __global__ void tables(const int* at, float* out) {
  int i = at[threadIdx.x];
  out[threadIdx.x] = weights[i];
  out[4 + threadIdx.x] = deltas[i % 3] + middle[i - 2] + greeting[3 * i];
}

extern "C" __global__ void __launch_bounds__(32) two_arrays(const float* x, float* out) {
  __shared__ float halves[32];
  __shared__ int floors[32];
  halves[threadIdx.x] = x[threadIdx.x] / 2;
  floors[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = halves[31 - threadIdx.x] * floors[threadIdx.x ^ 1];
}

extern "C" __global__ void static_and_dynamic(int* x) {
  __shared__ int fixed[32];
  extern __shared__ int sized[];
  fixed[threadIdx.x] = x[threadIdx.x];
  sized[threadIdx.x] = -x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = 3 * fixed[threadIdx.x ^ 1] + sized[threadIdx.x ^ 2];
}

// Neither sum may take in its product, even through memory.
extern "C" __global__ void unfused(float* x) {
  x[3] = __fmul_rn(x[0], x[1]);
  x[4] = __fadd_rn(x[3], x[2]);
  x[5] = __fadd_rn(__fadd_rn(x[6], x[6]), -x[6]);
}

// The index wraps round to a small one.
extern "C" __global__ void wrapping_index(const int* x, int row, int width, int* out) {
  if (row < width) *out = x[int(unsigned(row) * width + threadIdx.x)];
}

__device__ __noinline__ int2 collatz(unsigned n) {
  if (n == 1) return {0, 1};
  int2 rest = collatz(n % 2 ? 3 * n + 1 : n / 2);
  return {rest.x + 1, max(rest.y, int(n))};
}

extern "C" __global__ void recursion(int2* out) { out[threadIdx.x] = collatz(threadIdx.x + 1); }

__constant__ int bias = 10;
__constant__ int primes[4] = {2, 3, 5, 7};

extern "C" __global__ void strided(int* x, size_t n) {
#pragma unroll 1
  for (size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x; i < n; i += size_t(gridDim.x) * blockDim.x)
    x[i] = bias + primes[x[i] - 1];
}
