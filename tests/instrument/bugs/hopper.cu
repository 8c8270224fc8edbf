#define CLUSTERED(name) \
  extern "C" __global__ void __cluster_dims__(2) name(PARAMETERS); \
  extern "C" __global__ void __cluster_dims__(2) name##_mended(PARAMETERS); \
  BUG(name)

__device__ void cluster_sync() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}
__device__ int *in_partner(int *p) { return (int *)__cluster_map_shared_rank(p, B % 2 ^ 1); }
__device__ void start(long *barrier, int arrivals) {
  if (T == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async;"
                 ::"r"(shared_address(barrier)), "r"(arrivals) : "memory");
  }
  __syncthreads();
}
__device__ void arrive(long *barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}
__device__ void await(long *barrier, int parity) {
  asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared.b64 p, [%0], %1;"
               "@!p bra AGAIN; }" ::"r"(shared_address(barrier)), "r"(parity) : "memory");
}
__device__ void bulk_load(int *to, const int *from, long *barrier) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%2], 512;"
               "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1], 512, [%2];"
               ::"r"(shared_address(to)), "l"(from), "r"(shared_address(barrier)) : "memory");
}

// race
BUG(written_after_the_mbarrier) {
  __shared__ int s[128];
  __shared__ long barrier;
  start(&barrier, 128);
  if (mended) s[T] = in[I];
  arrive(&barrier);
  if (!mended) s[T] = in[I];
  await(&barrier, 0);
  out[I] = s[127 - T];
}

// race
BUG(bulk_copy_read_early) {
  __shared__ __align__(16) int s[128];
  __shared__ long barrier;
  start(&barrier, 1);
  if (T == 0) bulk_load(s, in + 128 * B, &barrier);
  __syncthreads();
  if (mended) await(&barrier, 0);
  out[I] = s[T];
  await(&barrier, 0);
}

// race: only the thread that starts the second copy waits for it.
BUG(second_copy_not_awaited) {
  __shared__ __align__(16) int s[128];
  __shared__ long barrier;
  start(&barrier, 1);
  if (T == 0) bulk_load(s, in + 128 * B, &barrier);
  __syncthreads();
  await(&barrier, 0);
  __syncthreads();
  if (T == 0) bulk_load(s, in + 128 * B + 4, &barrier);
  if (mended || T == 0) await(&barrier, 1);
  out[I] = s[T];
}

// race
BUG(bulk_source_reused) {
  __shared__ __align__(16) int s[128];
  s[T] = in[I];
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (T == 0) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512;"
                 "cp.async.bulk.commit_group;" ::"l"(out + 128 * B), "r"(shared_address(s))
                 : "memory");
    if (mended) asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
  }
  __syncthreads();
  s[T] = 0;
  __syncthreads();
  state[I] = s[T ^ 1];
  if (T == 0) asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

// race
CLUSTERED(partner_read_after_a_block_barrier) {
  __shared__ int s[128];
  cluster_sync();
  s[T] = in[I];
  if (mended) cluster_sync();
  else __syncthreads();
  out[I] = in_partner(s)[T];
  cluster_sync();
}

// race
CLUSTERED(relaxed_cluster_barrier) {
  __shared__ int s[128];
  cluster_sync();
  in_partner(s)[T] = in[I];
  if (mended) cluster_sync();
  else asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
  out[I] = s[T];
}
