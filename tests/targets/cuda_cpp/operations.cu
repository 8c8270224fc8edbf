#include <assert.h>
#include <cuda_fp16.h>
#include <stdio.h>

extern "C" __global__ void lanes(const int* __restrict__ in, int* out, unsigned* total) {
  int x = in[threadIdx.x];
  int sum = x;
  for (int step = 4; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step, 8);
  out[threadIdx.x] = sum;
  out[32 + threadIdx.x] = __any_sync(~0u, x > 90) + 2 * __all_sync(~0u, x > 0);
  out[64 + threadIdx.x] = __syncthreads_count(x & 1);
  atomicAdd_block(total, __umulhi(x, 0xF0000000u));
  __threadfence();
  atomicMax_system(total + 1, __byte_perm(x, 0x1200, 0x4540));
}

// Its name is that of the helper which it needs.
extern "C" __global__ void shift_left(unsigned* words, const unsigned* counts) {
  asm("shl.b32 %0, %0, %1;" : "+r"(words[threadIdx.x]) : "r"(counts[threadIdx.x]));
}

extern "C" __global__ void halves(__half2* pairs, const float* floats, int* wholes) {
  int i = threadIdx.x;
  __half2 factor = __floats2half2_rn(floats[2 * i], floats[2 * i + 1]);
  pairs[i] = __hadd2(__hmul2_rn(pairs[i], factor), __floats2half2_rn(0.1f, -3.0f));
  wholes[i] = __float2int_rd(floats[i] * 3e9f);
}

// D = the sum of A * B over `count` pairs of matrices, whose fragments lie lane by lane.
extern "C" __global__ void products(const uint4* a, const uint2* b, float4* d, int count) {
  float4 sums = {};
#pragma unroll 1
  for (int n = threadIdx.x; n < 32 * count; n += 32)
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
        : "r"(a[n].x), "r"(a[n].y), "r"(a[n].z), "r"(a[n].w), "r"(b[n].x), "r"(b[n].y));
  d[threadIdx.x] = sums;
}

extern "C" __global__ void speaks(int number, float fraction, long long big, const char* format) {
  printf("{0} \"$Vector\" \\ ?\?/ é\1" "7 %*d %.2f %lld %s%c\n", 4, number, fraction, big, "%d", '!');
  printf(format, number);
  assert(number != 13 && "it is \"unlucky\"");
}
