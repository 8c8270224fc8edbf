__device__ __forceinline__ void sync(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

__device__ __forceinline__ void arrive(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

__device__ __forceinline__ int count(int barrier, int threads, bool vote) {
  int votes;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; bar.red.popc.u32 %0, %1, %2, p; }"
               : "=r"(votes) : "r"(barrier), "r"(threads), "r"(int(vote)) : "memory");
  return votes;
}

// The barriers' own reductions decide how often the loop turns. The last warp is partial.
extern "C" __global__ void sort_until_settled(int *keys, int *swaps) {
  __shared__ int tile[150];
  const int i = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  keys += 150 * blockIdx.x;
  tile[i] = keys[i], tile[i + 75] = keys[i + 75];
  __syncthreads();
  auto misplaced = [&](int left) { return left < 149 && tile[left] > tile[left + 1]; };
  auto order = [&](int left) {
    if (!misplaced(left)) return false;
    const int larger = tile[left];
    tile[left] = tile[left + 1], tile[left + 1] = larger;
    return true;
  };
  int total = 0;
  while (__syncthreads_or(misplaced(2 * i) || misplaced(2 * i + 1))) {
    total += __syncthreads_count(order(2 * i));
    total += __syncthreads_count(order(2 * i + 1));
  }
  const bool none_negative = __syncthreads_and(tile[2 * i] >= 0);
  keys[i] = tile[i], keys[i + 75] = tile[i + 75];
  swaps[75 * blockIdx.x + i] = none_negative ? total : -total;
}

// Half of the threads leave at each step: at first whole warps, and later parts of one.
extern "C" __global__ void dwindling_sum(const unsigned *values, unsigned *sums) {
  __shared__ unsigned tile[256];
  const int i = blockDim.x - 1 - threadIdx.x;
  tile[i] = values[blockIdx.x * blockDim.x + i];
  __syncthreads();
  for (int live = blockDim.x / 2; live; live /= 2) {
    if (i >= live) return;
    tile[i] += tile[i + live];
    __syncthreads();
  }
  sums[blockIdx.x] = tile[0];
}

// The last warp fills two buffers in turn, and the first two warps drain them.
// With `i - 64` in place of `i % 32`, ptxas 13 advances that index along with the one into `in`.
extern "C" __global__ void pipeline(const unsigned *in, int steps, unsigned *out) {
  __shared__ unsigned buffers[2][32];
  constexpr int full = 1, empty = 3, everyone = 96;
  const int i = threadIdx.x;
  if (i >= 64) {
    for (int step = 0; step < steps; ++step) {
      if (step >= 2) sync(empty + step % 2, everyone);
      buffers[step % 2][i % 32] = in[32 * step + i - 64];
      __threadfence_block();
      arrive(full + step % 2, everyone);
    }
  } else {
    unsigned hash = 0;
    for (int step = 0; step < steps; ++step) {
      sync(full + step % 2, everyone);
      hash = hash * 33 + buffers[step % 2][(i / 2 + step) % 32];
      __threadfence_block();
      if (step + 2 < steps) arrive(empty + step % 2, everyone);
    }
    out[i] = hash;
  }
}

// Teams of two warps each keep their own barrier, and pass it different numbers of times.
extern "C" __global__ void teams(unsigned *values) {
  __shared__ unsigned tile[192];
  const int i = threadIdx.x, team = i / 64;
  unsigned value = values[i];
  for (int turn = 0; turn < 1 + 2 * team; ++turn) {
    tile[i] = value;
    sync(15 - team, 64);
    value += tile[team * 64 + (i + 37) % 64];
    value += count(15 - team, 64, value & 1);
  }
  tile[i] = value;
  __syncthreads();
  values[i] = tile[191 - i];
}

// Unlike __syncthreads, barrier.sync lets the lanes of a warp arrive from different places.
extern "C" __global__ void split_arrival(const int *in, int *out) {
  __shared__ int tile[64];
  const int i = threadIdx.x;
  if (in[i] & 1) {
    tile[i] = in[i] / 3;
    __barrier_sync(0);
    out[i] = tile[63 - i];
  } else {
    tile[i] = ~in[i];
    __barrier_sync(0);
    out[64 + i] = tile[i ^ 1] ^ tile[i ^ 32];
  }
}
