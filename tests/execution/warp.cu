using u64 = unsigned long long;
constexpr unsigned everyone = ~0u;

#define SHUFFLE(mode, out, value, operand, control) \
  asm volatile("{ .reg .pred p; shfl.sync." mode ".b32 %0|p, %2, %3, %4, -1;" \
               "  selp.u32 %1, 1, 0, p; }" \
               : "=r"((out).x), "=r"((out).y) : "r"(value), "r"(operand), "r"(control))

// Each block gets one clamp and segment mask, and each lane an operand of its own.
extern "C" __global__ void raw_shuffles(const unsigned *operands, const unsigned *controls,
                                        uint2 *out) {
  const int i = blockIdx.x * 32 + threadIdx.x;
  const unsigned value = 100 + threadIdx.x, operand = operands[i], control = controls[blockIdx.x];
  SHUFFLE("up", out[4 * i], value, operand, control);
  SHUFFLE("down", out[4 * i + 1], value, operand, control);
  SHUFFLE("bfly", out[4 * i + 2], value, operand, control);
  SHUFFLE("idx", out[4 * i + 3], value, operand, control);
}

// Lanes with equal keys form a group, and groups pass through the same instructions with masks of
// their own, each as many times as it has members.
extern "C" __global__ void group_by_key(const u64 *keys, const u64 *values, u64 *out) {
  const int i = threadIdx.x;
  const unsigned group = __match_any_sync(everyone, keys[i]);
  u64 sum = 0;
  for (unsigned rest = group; rest; rest &= rest - 1)
    sum += __shfl_sync(group, values[i], __ffs(rest) - 1);
  int same_parity;
  const unsigned matched = __match_all_sync(group, unsigned(values[i] & 1), &same_parity);
  out += 6 * i;
  out[0] = group, out[1] = sum, out[2] = matched, out[3] = same_parity;
  out[4] = __ballot_sync(group, values[i] & 2) & group;
  out[5] = __any_sync(group, values[i] & 4) + 2 * __all_sync(group, values[i] & 4) +
           4 * __uni_sync(group, values[i] & 4);
}

#if __CUDA_ARCH__ >= 800
extern "C" __global__ void partial_reductions(const int *values, int *out) {
  const int i = threadIdx.x, value = values[i];
  const unsigned thirds = 0x49249249u << i % 32 % 3;
  out += 5 * i;
  out[0] = __reduce_add_sync(thirds, value);
  out[1] = __reduce_min_sync(thirds, value);
  out[2] = __reduce_max_sync(thirds, unsigned(value));
  out[3] = __reduce_xor_sync(thirds, value);
  if (i % 32 < 4) out[4] = __reduce_or_sync(0xf, value) - __reduce_and_sync(0xf, value);
}
#endif

// Three branches each have their own shuffle, vote and __syncwarp, for the whole warp.
extern "C" __global__ void meet_across_branches(const unsigned *in, unsigned *out) {
  __shared__ unsigned tile[64];
  const int i = threadIdx.x;
  const unsigned value = in[i];
  if (value % 3 == 0) {
    tile[i] = __shfl_xor_sync(everyone, value + 1, 5);
    __syncwarp();
    out[i] = tile[i ^ 1] + __ballot_sync(everyone, value & 8);
  } else if (value % 3 == 1) {
    tile[i] = __shfl_xor_sync(everyone, value * 7, 9) ^ 0xff;
    __syncwarp();
    out[i] = tile[i ^ 2] - __ballot_sync(everyone, true);
  } else {
    tile[i] = __shfl_xor_sync(everyone, value >> 1, 16) * 3;
    __syncwarp();
    out[i] = tile[i ^ 31] ^ __ballot_sync(everyone, value & 16);
  }
}

__device__ __noinline__ unsigned from_opposite_lane(unsigned value) {
  return __shfl_xor_sync(everyone, value, 31);
}

// The lanes meet in the callee, then each must return to its own call.
extern "C" __global__ void meet_in_callee(const unsigned *in, unsigned *out) {
  const int i = threadIdx.x;
  if (in[i] & 1) out[i] = from_opposite_lane(in[i] / 5) + 1;
  else out[64 + i] = from_opposite_lane(~in[i]) * 3;
}

// Warps are cut from a three-dimensional block, and the last one is short.
extern "C" __global__ void short_last_warp(const double *values, double *sums, uint4 *lanes) {
  const int i = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const int present = min(32, int(blockDim.x * blockDim.y * blockDim.z) - (i & ~31));
  const unsigned members = everyone >> (32 - present);
  uint4 own;
  asm("mov.u32 %0, %%laneid; mov.u32 %1, %%lanemask_lt; mov.u32 %2, %%lanemask_ge;"
      : "=r"(own.x), "=r"(own.y), "=r"(own.z));
  own.w = __ballot_sync(members, true);
  lanes[i] = own;
  double sum = values[i];
  for (int distance = 1; distance < 32; distance *= 2) {
    const double below = __shfl_up_sync(members, sum, distance);
    if (own.x >= distance) sum += below;
  }
  sums[i] = sum;
}

// Lanes exit one after another, and a mask may name those that already have.
extern "C" __global__ void votes_after_exits(const int *lifetimes, unsigned *out) {
  const int i = threadIdx.x;
  for (int turn = 0;; ++turn) {
    if (turn == lifetimes[i]) return;
    out[8 * i + turn] = __ballot_sync(everyone, (i + turn) % 3);
  }
}
