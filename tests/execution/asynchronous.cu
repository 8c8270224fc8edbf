#pragma nv_diag_suppress static_var_with_dynamic_init
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda/barrier>
#include <cuda/pipeline>

__device__ inline unsigned address(const void* shared) { return __cvta_generic_to_shared(shared); }

#define PTX(text, ...) asm volatile(text : __VA_ARGS__ : "memory")
#define COPY(form, to, from, last) \
  PTX("cp.async." form ";", : "r"(address(to)), "l"(from), "r"(last))

// Thread t copies the first t % 17 bytes of a row, in each size.
extern "C" __global__ void partial_copies(const uint4* rows, uint4* out) {
  __shared__ uint4 s[4][34];
  unsigned t = threadIdx.x, count = t % 17, reversed = 33 - t;
  for (auto& row : s) row[t] = make_uint4(~0u, ~0u, ~0u, ~0u);
  COPY("cg.shared.global.L2::128B [%0], [%1], 16, %2", &s[0][t], rows + reversed, count);
  COPY("ca.shared.global [%0], [%1], 8, %2", &s[1][t], rows + reversed, min(count, 8));
  COPY("ca.shared.global [%0], [%1], 4, %2", &s[2][t], rows + reversed, min(count, 4));
  if (t % 3)  // an ignored source may point anywhere
    PTX("{ .reg .pred p; setp.ne.u32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], 16, p; }",
        : "r"(address(&s[3][t])), "l"(t % 2 ? nullptr : rows + reversed), "r"(t % 2));
  asm volatile("cp.async.wait_all;" : : : "memory");
  for (int n = 0; n < 4; n++) out[34 * n + t] = s[n][t];
}

// Warp 1 fetches rows into a ring of two stages, and warp 0 folds them.
extern "C" __global__ void pipeline(const unsigned* rows, int count, unsigned* out) {
  __shared__ unsigned ring[2][32];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  unsigned lane = threadIdx.x % 32, sum = 0;
  bool produces = threadIdx.x >= 32;
  auto role = produces ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer;
  auto queue = cuda::make_pipeline(cooperative_groups::this_thread_block(), &state, role);
#pragma unroll 1
  for (int step = 0; step < count; step++) {
    if (produces) {
      queue.producer_acquire();
      cuda::memcpy_async(&ring[step % 2][lane], rows + 32 * step + lane, sizeof(unsigned), queue);
      queue.producer_commit();
    } else {
      queue.consumer_wait();
      sum = sum * 33 + ring[step % 2][(lane + step) % 32];
      queue.consumer_release();
    }
  }
  if (!produces) out[lane] = sum;
}

// Each round, every thread that is left adds its neighbour's value, and the last ten leave.
extern "C" __global__ void dwindling_barrier(unsigned* values) {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ unsigned tile[70];
  unsigned t = threadIdx.x, mine = values[t];
  if (t == 0) init(&barrier, 70);
  __syncthreads();
#pragma unroll 1
  for (unsigned left = 70; left; left -= 10) {
    tile[t] = mine;
    barrier.wait(barrier.arrive());
    values[t] = mine += tile[(t + 33) % left];
    if (t >= left - 10) return barrier.arrive_and_drop();
    barrier.arrive_and_wait();
  }
}

// One thread steps a barrier through its states, and notes what it sees.
extern "C" __global__ void states(unsigned arrivals, unsigned* out) {
  __shared__ unsigned long long barrier;
  unsigned b = address(&barrier);
  unsigned long long token;
  auto note_phase = [&] {
    PTX("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }",
        "=r"(*out++) : "r"(b));
  };
  auto note_pending = [&] { PTX("mbarrier.pending_count.b64 %0, %1;", "=r"(*out++) : "l"(token)); };
  PTX("mbarrier.init.shared.b64 [%0], %1;", : "r"(b), "r"(arrivals));
  PTX("mbarrier.arrive.noComplete.shared.b64 %0, [%1], 3;", "=l"(token) : "r"(b));
  note_pending();
  PTX("mbarrier.arrive_drop.noComplete.shared.b64 %0, [%1], 2;", "=l"(token) : "r"(b));
  note_pending();
  PTX("cp.async.mbarrier.arrive.shared.b64 [%0];", : "r"(b));
  PTX("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", : "r"(b));
  asm volatile("cp.async.wait_all;" : : : "memory");
  note_phase();
#if __CUDA_ARCH__ >= 900
  PTX("mbarrier.expect_tx.shared.b64 [%0], 100;", : "r"(b));
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 28;", : "r"(b));
  PTX("mbarrier.complete_tx.shared.b64 [%0], 127;", : "r"(b));
  note_phase();
  PTX("mbarrier.complete_tx.shared.b64 [%0], 1;", : "r"(b));
#else
  note_phase();
  PTX("mbarrier.arrive.shared.b64 _, [%0];", : "r"(b));
#endif
  note_phase();
  PTX("mbarrier.arrive.noComplete.shared.b64 %0, [%1], 1;", "=l"(token) : "r"(b));
  note_pending();
  PTX("mbarrier.inval.shared.b64 [%0];", : "r"(b));
}

// Each lane has a barrier of its own, so ptxas must serve them one by one.
extern "C" __global__ void barrier_per_lane(const unsigned* counts, unsigned* out) {
  __shared__ unsigned long long barriers[32];
  unsigned t = threadIdx.x, b = address(barriers + t), ended = 0, arrivals = 0;
  PTX("mbarrier.init.shared.b64 [%0], %1;", : "r"(b), "r"(counts[t]));
#pragma unroll 1
  for (; !ended; arrivals++)
    PTX("{ .reg .pred p; cp.async.mbarrier.arrive.noinc.shared.b64 [%1]; cp.async.wait_all;"
        "mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }",
        "=r"(ended) : "r"(b));
  out[t] = arrivals;
}

#if __CUDA_ARCH__ >= 900
extern "C" __global__ void elections(unsigned* out) {
  unsigned t = threadIdx.x, members = t % 32 < 5 ? 0x1f : ~0x1fu;
  asm volatile("griddepcontrol.wait; fence.proxy.async;" : : : "memory");
  PTX("{ .reg .pred p; elect.sync %0|p, %2; selp.u32 %1, 1, 0, p; }",
      "=r"(out[t]), "=r"(out[64 + t]) : "r"(members));
}

extern "C" __global__ void place_in_cluster(unsigned* out) {
  dim3 grid = __clusterGridDimInClusters(), index = __clusterIdx(), size = __clusterDim();
  out += 6 * (blockIdx.y * gridDim.x + blockIdx.x);
  out[0] = grid.x, out[1] = index.x, out[2] = index.y, out[3] = size.y;
  out[4] = __clusterRelativeBlockRank(), out[5] = __clusterSizeInBlocks();
}
#endif

// cuda::barrier asks this of its own address.
extern "C" __global__ void tell_parameters(const __grid_constant__ int4 given, int* out) {
  const int* places[] = {&given.x, &given.w, out};
  const int* volatile place = places[threadIdx.x];
  out[threadIdx.x] = __isGridConstant(place);
}

// Tiles wider than a warp meet in the shared memory that the driver reserves.
extern "C" __global__ void wide_tiles(unsigned* values) {
  namespace cg = cooperative_groups;
  extern __shared__ unsigned kept[];
  unsigned t = threadIdx.x;
  kept[t] = values[t];
  auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  unsigned sum = cg::reduce(tile, values[t], cg::plus<unsigned>());
  __syncthreads();
  values[t] = sum ^ kept[127 - t];
}
