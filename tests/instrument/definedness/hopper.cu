// As flows.cu, for what came with Hopper.
extern "C" __global__ void __cluster_dims__(2) distributed(PARAMETERS);
extern "C" __global__ void __cluster_dims__(2) distributed_mended(PARAMETERS);

BUG(distributed) {
  __shared__ int words[128];
  int *theirs = (int *)__cluster_map_shared_rank(words, B % 2 ^ 1);
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  if (B % 2) theirs[T] = in[I];
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  if (B % 2 == mended) out[I] = theirs[T];
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

BUG(bulk_store) {
  __shared__ __align__(16) int words[128];
  if (T < 96) words[T] = in[I];
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (T == 0) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                 ::"l"(out + I), "r"(shared_address(words)), "n"(mended ? 384 : 400) : "memory");
  }
}

// With no swizzle, each 8 lines have their first chunks together, and then their second.
__device__ long descriptor(const void *matrix) {
  return shared_address(matrix) >> 4 | 8 << 16 | 16l << 32;
}

// A has 50 rows of its 64, and B 7 columns of its 8.
BUG(padded_warpgroup_tiles) {
  __shared__ __align__(256) uint4 a[128], b[16];
  if (T / 16 * 8 + T % 8 < 50) a[T] = {};
  if (T < 16 && T % 8 < 7) b[T] = {};
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  float d[4] = {};
  asm volatile("wgmma.fence.sync.aligned;"
               "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16"
               " {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
               "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "l"(descriptor(a)), "l"(descriptor(b)) : "memory");
  for (int n = 0; n < 4; n++) {
    int row = T / 32 * 16 + T % 32 / 4 + n / 2 * 8, column = T % 4 * 2 + n % 2;
    if (row < 50 && column < (mended ? 7 : 8)) state[I] += d[n];
  }
}
