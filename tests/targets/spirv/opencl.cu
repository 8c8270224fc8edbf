// Each kernel waits in a way that OpenCL does or does not have.

extern "C" __global__ void reverse_survivors(int *values, int count) {
  __shared__ int tile[96];
  const int i = threadIdx.x + blockDim.x * threadIdx.y;
  if (i >= count) return;
  tile[i] = values[i];
  __syncthreads();
  values[i] = tile[count - 1 - i] + 1000 * __syncthreads_count(i % 3 == 0);
}

extern "C" __global__ void warp_sums(int *values) {
  const int i = threadIdx.x + blockDim.x * threadIdx.y;
  int sum = values[i];
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  values[i] = sum + __popc(__ballot_sync(~0u, values[i] & 1));
}

extern "C" __global__ void odd_lanes_swap(int *values) {
  const int i = threadIdx.x;
  if (i & 1) values[i] = __shfl_xor_sync(0xAAAAAAAA, values[i], 2);
}

extern "C" __global__ void count_under_lock(int *lock, volatile int *total) {
  while (atomicCAS(lock, 0, 1)) {}
  __threadfence();
  *total += threadIdx.x;
  __threadfence();
  atomicExch(lock, 0);
}

extern "C" __global__ void exact(const float *x, const float *y, float *out) {
  const int i = blockIdx.x * 64 + threadIdx.x, n = gridDim.x * 64;
  out[i] = __fadd_rn(__fmul_rn(x[i], y[i]), -x[i]);
  out[n + i] = x[i] / y[i];
  out[2 * n + i] = sqrtf(y[i]);
}

extern "C" __global__ void never_meet(int *out) {
  if (threadIdx.x < 16) __syncwarp();
  else __syncthreads();
  *out = 1;
}

extern "C" __global__ void negate_before_barrier(float *values, float *negated) {
  const float minus = -values[threadIdx.x];
  negated[threadIdx.x] = minus;
  __syncthreads();
  values[threadIdx.x] = minus;
}

// The offset is within the tile only once its high bits have wrapped away.
extern "C" __global__ void walk_tile(float *values, unsigned huge, int rounds) {
  __shared__ float tile[4][32];
  const int x = threadIdx.x, y = threadIdx.y;
  float sum = 0;
#pragma unroll 1
  for (int i = 32 * y + x; rounds--; i += 128) {
    tile[y][x] = values[i];
    __syncthreads();
    unsigned at = __cvta_generic_to_shared(tile) + 4 * (huge - x - 32 * y);
    float opposite;
    asm volatile("ld.shared.f32 %0, [%1];" : "=f"(opposite) : "r"(at));
    sum = -sum - opposite;
    __syncthreads();
  }
  values[32 * y + x] = sum;
}

extern "C" __global__ void swap_and_add(int *values, int rounds) {
  int value = values[threadIdx.x];
#pragma unroll 1
  while (rounds--) {
    __syncthreads();
    value += __shfl_xor_sync(~0u, value, 1);
  }
  values[threadIdx.x] = value;
}
