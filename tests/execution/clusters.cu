// Kernels whose blocks work together in clusters.
#include <cooperative_groups.h>
namespace cg = cooperative_groups;

__device__ unsigned block_number() {
  return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
}

__device__ unsigned shared_address(const void *p) { return __cvta_generic_to_shared(p); }

__device__ unsigned in_block(unsigned address, unsigned rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

__device__ void wait_for(unsigned barrier, unsigned parity) {
  asm volatile("{ .reg .pred p; again:\n"
               "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%0], %1;\n"
               "@!p bra again; }" :: "r"(barrier), "r"(parity) : "memory");
}

#define READ(name) asm volatile("mov.u32 %0, %%" name ";" : "=r"(*out++))
#define READ_AXES(name) READ(name ".x"); READ(name ".y"); READ(name ".z")

extern "C" __global__ void places(unsigned *out) {
  out += 15 * block_number();
  READ("cluster_ctarank"); READ("cluster_nctarank");
  READ_AXES("cluster_ctaid"); READ_AXES("cluster_nctaid");
  READ_AXES("clusterid"); READ_AXES("nclusterid");
  *out = __clusterDimIsSpecified();
}

// Each block counts its values into the bins of the block that owns them.
extern "C" __global__ void histogram(const unsigned *values, unsigned *out, unsigned *facts) {
  __shared__ unsigned bins[16];
  cg::cluster_group cluster = cg::this_cluster();
  if (threadIdx.x < 16) bins[threadIdx.x] = 0;
  cluster.sync();
  unsigned value = values[blockIdx.x * blockDim.x + threadIdx.x] % (16 * cluster.num_blocks());
  unsigned *volatile theirs = cluster.map_shared_rank(bins, value / 16);
  atomicAdd(theirs + value % 16, 1);
  facts[blockIdx.x * blockDim.x + threadIdx.x] =
      100 * cluster.query_shared_rank(theirs) + 10 * __isClusterShared(theirs) + __isShared(theirs);
  if (threadIdx.x >= 40) return;  // a thread that has exited counts as having arrived
  cluster.barrier_arrive();
  cluster.barrier_wait();
  unsigned *next = cluster.map_shared_rank(bins, (cluster.block_rank() + 1) % cluster.num_blocks());
  if (threadIdx.x < 16) out[16 * blockIdx.x + threadIdx.x] = next[threadIdx.x];
  cluster.sync();
}

// Each block sends a row to the next, and adds to a word of the first. Then all report to the even
// block of their pair, by clearing a bit of the address, as CUTLASS does.
extern "C" __global__ void __cluster_dims__(4) ring(const uint2 *rows, uint2 *out, int *least) {
  __shared__ uint2 received[32];
  __shared__ int lowest;
  __shared__ unsigned long long full, done;
  unsigned rank = __clusterRelativeBlockRank(), i = blockIdx.x * 32 + threadIdx.x;
  if (threadIdx.x == 0) {
    lowest = 0x7fffffff;
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(shared_address(&full)) : "memory");
    asm volatile("mbarrier.init.shared.b64 [%0], 64;" :: "r"(shared_address(&done)) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 :: "r"(shared_address(&full)), "r"(rank ? 256 : 256 + 4 * 128) : "memory");
  }
  cg::this_cluster().sync();
  uint2 row = rows[i];
  unsigned barrier = shared_address(&full), next = (rank + 1) % 4;
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1, %2}, [%3];"
               :: "r"(in_block(shared_address(received + threadIdx.x), next)), "r"(row.x), "r"(row.y),
                  "r"(in_block(barrier, next)) : "memory");
  asm volatile("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.min.s32 [%0], %1, [%2];"
               :: "r"(in_block(shared_address(&lowest), 0)), "r"(row.x), "r"(in_block(barrier, 0))
               : "memory");
  wait_for(barrier, 0);
  out[i] = received[threadIdx.x];
  asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];"
               :: "r"(shared_address(&done) & 0xfeffffff) : "memory");
  if (rank % 2 == 0) wait_for(shared_address(&done), 0);
  if (rank == 0) least[blockIdx.x / 4] = lowest;
  cg::this_cluster().sync();
}

extern "C" __global__ void stray(int *out, int rank) {
  __shared__ int own;
  own = 7;
  cg::this_cluster().sync();
  if (rank >= 0) *out = *cg::this_cluster().map_shared_rank(&own, rank);
  else if (blockIdx.x == 0 && threadIdx.x >= 32) __syncthreads();
  cg::this_cluster().sync();
}

// Each cluster waits, all together, until the last has begun.
extern "C" __global__ void __cluster_dims__(2) await_last(volatile int *begun, int *out) {
  __shared__ int seen;
  cg::cluster_group cluster = cg::this_cluster();
  if (blockIdx.x == gridDim.x - 1) *begun = 7;
  do {
    seen = *begun;
    cluster.sync();
    out[blockIdx.x] = *cluster.map_shared_rank(&seen, 0);
    cluster.sync();
  } while (!out[blockIdx.x]);
}

#if __CUDA_ARCH__ >= 1000
// A cluster goes on to the work of those that have not started.
extern "C" __global__ void __cluster_dims__(2) steal(unsigned *visits, unsigned *started) {
  __shared__ uint4 answer;
  __shared__ unsigned long long full;
  unsigned barrier = shared_address(&full), rank = __clusterRelativeBlockRank(), worked = 1;
  uint3 first = {blockIdx.x - rank, blockIdx.y, blockIdx.z};
  asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(barrier) : "memory");
  atomicAdd(started, 1);
  for (unsigned parity = 0; worked; parity ^= 1) {
    visits[first.x + rank + gridDim.x * (first.y + gridDim.y * first.z)]++;
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 16;" :: "r"(barrier) : "memory");
    cg::this_cluster().sync();
    if (rank == 0)
      asm volatile("clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes"
                   ".multicast::cluster::all.b128 [%0], [%1];"
                   :: "r"(shared_address(&answer)), "r"(barrier) : "memory");
    wait_for(barrier, parity);
    asm volatile("{ .reg .b128 q; .reg .pred p; ld.shared.b128 q, [%4];\n"
                 "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, q; selp.u32 %3, 1, 0, p;\n"
                 "clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 {%0, %1, %2, _}, q; }"
                 : "=r"(first.x), "=r"(first.y), "=r"(first.z), "=r"(worked)
                 : "r"(shared_address(&answer)) : "memory");
  }
}
#endif
