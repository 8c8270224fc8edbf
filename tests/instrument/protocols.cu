// Each kernel is right if `bug` is 0. They run in 4 blocks of 128 threads, with zeros in `state`.
#define KERNEL(name) extern "C" __global__ void name(int *out, int *state, int bug)
#define T ((int)threadIdx.x)
#define B ((int)blockIdx.x)
#define I (B * 128 + T)

__device__ unsigned shared_address(const void *p) { return __cvta_generic_to_shared(p); }

KERNEL(neighbours) {
  __shared__ int tile[128];
  tile[T] = I;
  if (!bug) __syncthreads();
  out[I] = tile[T ^ 32];
}

// Threads may all write one value, and then read it. One that only reads may be too early.
KERNEL(one_value) {
  __shared__ int found;
  if (bug != 1 || T < 64) found = bug == 2 ? T / 64 : 7;
  asm volatile("" ::: "memory");
  out[I] = found;
  state[0] = 1;
}

// The fourth word is loaded with the others, and the third before its condition is known.
KERNEL(thrown_away) {
  __shared__ int4 quad;
  if (T == 0) quad = make_int4(1, 2, 3, 4);
  __syncthreads();
  if (T == 127) quad.z = quad.w = B;
  int x, y, z, w;
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"(shared_address(&quad)));
  out[I] = x + y + (bug ? z : 0);
}

// A store that puts back what its thread has just read changes nothing for other readers.
KERNEL(written_back) {
  __shared__ int tile[128];
  int *own = &tile[T], x;
  *own = bug ? T : T + 1;
  __syncthreads();
  out[I] = tile[T ^ 32];
  asm volatile("{ .reg .pred p; ld.shared.b32 %0, [%1]; setp.eq.s32 p, %0, 0;"
               "selp.b32 %0, 1, %0, p; st.shared.b32 [%1], %0; }"
               : "=r"(x) : "r"(shared_address(own)) : "memory");
}

// An atomic on a half is a loop on its word.
KERNEL(half_of_a_word) {
  unsigned *word = (unsigned *)state, seen, old = *word;
  do {
    seen = old;
    old = atomicCAS(word, seen, seen & 0xffff0000 | seen + 1 & 0xffff);
  } while (old != seen);
  if (I == 300) ((short *)state)[!bug] = 5;
}

// The first guess of a swap loop is a plain load, here of another type.
KERNEL(greatest_float) {
  __shared__ float sums[8];
  if (T < 8) sums[T] = 0;
  if (!bug) __syncthreads();
  atomicAdd(&sums[T % 8], 1);
  float *place = (float *)state + T % 7;
  int seen, old = __float_as_int(*place);
  do {
    seen = old;
    old = atomicCAS(state + T % 7, seen, __float_as_int(fmaxf(I, __int_as_float(seen))));
  } while (old != seen);
}

KERNEL(every_thread_locks) {
  for (bool done = false; !done;) {
    if (atomicCAS(state, 0, 1)) continue;
    if (bug != 1) __threadfence();
    *out += 1;
    if (bug != 2) __threadfence();
    atomicExch(state, 0);
    done = true;
  }
}

// As CUDA's guide has it: no fence after the ticket, but volatile reads, and a plain reset.
KERNEL(last_block) {
  __shared__ bool is_last;
  state[1 + I] = I;
  __threadfence();
  if (!bug) __syncthreads();
  if (T == 0) is_last = atomicInc((unsigned *)state, 9) == 3;
  __syncthreads();
  if (!is_last) return;
  out[T] = ((volatile int *)state)[1 + T] + ((volatile int *)state)[385 + T];
  if (T == 0) *state = 0;
}

// What cooperative groups do, in their own counter.
__device__ void grid_sync() {
  unsigned high, low;
  asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
  unsigned *counter = (unsigned *)((unsigned long long)high << 32 | low) + 1;
  __syncthreads();
  if (T == 0) {
    __threadfence();
    unsigned old = atomicAdd(counter, B ? 1 : 0x80000000 - 3);
    while (!((old ^ *(volatile unsigned *)counter) >> 31)) {}
    __threadfence();
  }
  __syncthreads();
}

// A block that wakes late must not be ordered by a faster one's arrival at the next barrier.
KERNEL(phases_of_a_grid) {
  grid_sync();
  if (B == bug / 2 % 4) state[T] = T;
  if (!bug) grid_sync();
  if (B != bug / 2 % 4) out[I] = state[T];
  grid_sync();
}

KERNEL(volatile_flag) {
  __shared__ volatile int ready;
  __shared__ int data;
  if (T == 0) ready = 0;
  __syncthreads();
  if (T == 64) {
    data = B;
    if (!bug) __threadfence_block();
    ready = 1;
  } else if (T == 0) {
    while (!ready) {}
    __threadfence_block();
    out[B] = data;
  }
}

KERNEL(wrong_members) {
  int x = I;
  if (bug == 1 && T % 32 < 16) x = __shfl_sync(0xffffffff, x, 0);
  if (bug == 2 && T < 64) __syncthreads();
  if (bug == 3) asm volatile("bar.sync 1, 64;" ::: "memory");
  if (bug == 4) x = __ballot_sync(T % 32 < 16 ? 0xffffffff : 0xffff0000 + state[0], x & 1);
  out[I] = x;
}

// Lanes may leave before a collective that names them, and threads before a barrier.
KERNEL(early_exits) {
  __shared__ int tile[128];
  if (T >= 40) return;
  tile[T] = I;
  __syncwarp();
  if (!bug) __syncthreads();
  out[I] = tile[39 - T];
}

KERNEL(heap_used_again) {
  if (T % 32) return;
  volatile int *own = (int *)malloc(8);
  *(int *)own = I;
  out[I] = *own;
  free((void *)own);
  if (bug) *state = I;
}

#if __CUDA_ARCH__ >= 900
extern "C" __global__ void __cluster_dims__(2) partner_gone(int *out, int *state, int bug) {
  __shared__ int tile[128];
  int *theirs = (int *)__cluster_map_shared_rank(tile, B % 2 ^ 1);
  if (bug != 1) asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  theirs[T] = I;
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  out[I] = theirs[T];
  if (bug != 2) asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}
#endif

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
KERNEL(product_in_flight) {
  __shared__ __align__(128) int matrix[1024];
  for (int n = T; n < 1024; n += 128) matrix[n] = 0;
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  unsigned long long descriptor = shared_address(matrix) >> 4 | 8 << 16 | 16ull << 32;
  float d[4] = {};
  asm volatile("wgmma.fence.sync.aligned;"
               "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4,"
               " 1, 1, 1, 0, 0; wgmma.commit_group.sync.aligned;"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(descriptor) : "memory");
  if (bug == 1) matrix[T] = 1;
#ifdef FROM_PTX  // ptxas would wait here by itself
  if (bug == 2) state[I] = d[0];
#endif
  asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(d[0])::"memory");
  matrix[T] = 2;
  out[I] = d[0];
}
#endif

#ifdef __CUDA_ARCH_FEAT_SM100_ALL
KERNEL(tensor_memory_in_flight) {
  __shared__ __align__(128) int matrix[1024];
  __shared__ long done;
  __shared__ unsigned taken;
  for (int n = T; n < 1024; n += 128) matrix[n] = 0;
  if (T == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(shared_address(&done)));
  if (T < 32) {
    asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;"
                 ::"r"(shared_address(&taken)) : "memory");
  }
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  unsigned long long descriptor = shared_address(matrix) >> 4 | 8 << 16 | 16ull << 32 | 1ull << 46;
  if (T == 0) {
    asm volatile("tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %1, 0x8020010, 0;"
                 "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%2];"
                 ::"r"(taken), "l"(descriptor), "r"(shared_address(&done)) : "memory");
  }
  __syncthreads();
  if (bug == 1) matrix[T] = 1;
  if (bug != 2) {
    asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared.b64 p, [%0], 0;"
                 "@!p bra AGAIN; }" ::"r"(shared_address(&done)) : "memory");
  }
  int sum;
  asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1]; tcgen05.wait::ld.sync.aligned;"
               : "=r"(sum) : "r"(taken + (T / 32 << 21)) : "memory");
  out[I] = sum;
  __syncthreads();
  if (T < 32) asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;" ::"r"(taken));
}
#endif
