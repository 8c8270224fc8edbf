__device__ int load_relaxed(int *p) { return *(volatile int *)p; }
__device__ int load_acquire(int *p) {
  int x;
  asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(x) : "l"(p) : "memory");
  return x;
}
__device__ void store_release(int *p, int x) {
  asm volatile("st.release.gpu.b32 [%0], %1;" ::"l"(p), "r"(x) : "memory");
}

// race
BUG(sum_without_atomics) {
  if (T == 0 && mended) atomicAdd(out, in[B]);
  if (T == 0 && !mended) *out += in[B];
}

// race: a barrier holds only its own block.
BUG(neighbour_in_another_block) {
  state[I] = in[I];
  __syncthreads();
  out[I] = state[mended ? B * 128 + (T + 1) % 128 : (I + 1) % 512];
}

// race
BUG(global_between_warps) {
  state[I] = in[I];
  if (mended) __syncthreads();
  out[I] = state[I ^ 64];
}

// race: https://github.com/kaldi-asr/kaldi/issues/3036
BUG(every_block_does_the_one_job) {
  if (mended && B) return;
  out[T] = in[I];
}

// race
BUG(block_scoped_atomic) {
  if (mended) atomicAdd(out, in[I]);
  else atomicAdd_block(out, in[I]);
}

// race
BUG(cleared_beside_atomics) {
  if (!mended && I == 0) *out = 0;
  atomicAdd(out, in[I]);
}

// race
BUG(flag_with_no_fence) {
  if (I == 0) {
    state[1] = in[6];
    if (mended) __threadfence();
    atomicExch(state, 1);
  } else if (I == 128) {
    while (!atomicAdd(state, 0)) {}
    __threadfence();
    *out = state[1];
  }
}

// race
BUG(flag_with_a_block_fence) {
  if (I == 384) {
    state[1] = in[6];
    if (mended) __threadfence();
    else __threadfence_block();
    *(volatile int *)state = 1;
  } else if (I == 0) {
    while (!load_relaxed(state)) {}
    __threadfence();
    *out = state[1];
  }
}

// race
BUG(written_after_the_release) {
  if (I == 0) {
    if (mended) state[1] = in[6];
    store_release(state, 1);
    if (!mended) state[1] = in[6];
  } else if (I == 128) {
    while (!load_acquire(state)) {}
    *out = state[1];
  }
}

// race
BUG(release_with_no_acquire) {
  if (I == 0) {
    state[1] = in[6];
    store_release(state, 1);
  } else if (I == 128) {
    while (!(mended ? load_acquire(state) : load_relaxed(state))) {}
    asm volatile("" ::: "memory");
    *out = state[1];
  }
}

// race
BUG(relaxed_lock) {
  if (T) return;
  while (atomicCAS(state, 0, 1)) {}
  if (mended) __threadfence();
  *out += in[B];
  if (mended) __threadfence();
  atomicExch(state, 0);
}

// race
BUG(two_locks_for_one_sum) {
  if (T) return;
  int *lock = state + (mended ? 0 : B % 2);
  while (atomicCAS(lock, 0, 1)) {}
  __threadfence();
  *out += in[B];
  __threadfence();
  atomicExch(lock, 0);
}

template <bool releases, bool acquires> __device__ void last_block_sums(PARAMETERS) {
  __shared__ bool is_last;
  if (T == 0) {
    state[1 + B] = in[B];
    if (releases) __threadfence();
    is_last = atomicAdd(state, 1) == 3;
  }
  __syncthreads();
  if (!is_last) return;
  if (acquires) __threadfence();
  if (T == 0) *out = state[1] + state[2] + state[3] + state[4];
}

// race: https://github.com/kokkos/kokkos/issues/2681
BUG(last_block_with_no_release) { last_block_sums<mended, true>(out, in, state); }

// race: https://github.com/pytorch/pytorch/pull/128455
BUG(last_block_with_no_acquire) { last_block_sums<true, mended>(out, in, state); }

// race: one thread signals before the rest of its block has written.
BUG(signal_ahead_of_the_block) {
  if (B == 0) {
    state[1 + T] = in[T];
    if (mended) __syncthreads();
    if (T == 0) store_release(state, 1);
  } else if (B == 1) {
    if (T == 0) while (!load_acquire(state)) {}
    __syncthreads();
    out[T] = state[1 + T];
  }
}

// race: https://github.com/NVIDIA/Fuser/pull/2391
BUG(blocks_in_turn) {
  if (T == 0) while (load_acquire(state) != B) {}
  __syncthreads();
  out[T] += in[I];
  if (mended) __threadfence();
  __syncthreads();
  if (T == 0) *(volatile int *)state = B + 1;
}
