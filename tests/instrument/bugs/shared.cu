// race
BUG(read_before_write) {
  __shared__ int s[128];
  s[T] = in[I];
  if (mended) __syncthreads();
  out[I] = s[127 - T];
}

// race: the reader always runs after the writer here, so the result is right.
BUG(broadcast) {
  __shared__ int s;
  if (T == 0) s = in[B];
  if (mended) __syncthreads();
  out[I] = s;
}

// race
BUG(overwritten_while_read) {
  __shared__ int s[128];
  s[T] = in[I];
  __syncthreads();
  int x = s[(T + 32) % 128];
  if (mended) __syncthreads();
  s[T] = x + 1;
  __syncthreads();
  out[I] = s[T ^ 1];
}

// race: https://github.com/yelhousni/zprize-GPU-MSM-harness/pull/1
BUG(one_barrier_in_a_loop) {
  __shared__ int s[128];
  int sum = 0;
  for (int round = 0; round < in[2]; round++) {
    s[T] = in[I] + round;
    __syncthreads();
    sum += s[127 - T];
    if (mended) __syncthreads();
  }
  out[I] = sum;
}

// race
BUG(tree_reduction) {
  __shared__ int s[128];
  s[T] = in[I];
  __syncthreads();
  for (int half = 64; half; half /= 2) {
    if (T < half) s[T] += s[T + half];
    if (mended || half < 64) __syncthreads();
  }
  out[I] = s[0];
}

// race
BUG(scan_in_place) {
  __shared__ int s[128];
  s[T] = in[I];
  for (int step = 1; step < 128; step *= 2) {
    __syncthreads();
    int x = T >= step ? s[T - step] : 0;
    if (mended) __syncthreads();
    s[T] += x;
  }
  out[I] = s[T];
}

// race: https://github.com/ggml-org/llama.cpp/pull/26385
BUG(reduction_buffer_used_twice) {
  __shared__ int sums[4];
  auto block_sum = [](int x) {
    x = warp_sum(x);
    if (T % 32 == 0) sums[T / 32] = x;
    __syncthreads();
    return sums[0] + sums[1] + sums[2] + sums[3];
  };
  int mean = block_sum(in[I]) / 128;
  if (mended) __syncthreads();
  out[I] = block_sum(abs(in[I] - mean));
}

// race: https://github.com/karpathy/llm.c/pull/847
BUG(cleared_by_the_first_warp) {
  __shared__ int sums[32];
  if (T < 32) sums[T] = 0;
  if (mended) __syncthreads();
  int sum = warp_sum(in[I]);
  if (T % 32 == 0) sums[T / 32] = sum;
  __syncthreads();
  out[I] = warp_sum(sums[T % 32]);
}

// race: https://github.com/alicevision/popsift/pull/82
BUG(atomics_before_clearing) {
  __shared__ int bins[16];
  if (T < 16) bins[T] = 0;
  if (mended) __syncthreads();
  atomicAdd(&bins[in[I] % 16], 1);
  __syncthreads();
  out[I] = bins[T % 16];
}

// race
BUG(histogram_without_atomics) {
  __shared__ int bins[32];
  if (T < 32) bins[T] = 0;
  __syncthreads();
  if (mended) atomicAdd(&bins[T % 32], in[I]);
  else bins[T % 32] += in[I];
  __syncthreads();
  out[I] = bins[T % 32];
}

// race: the lanes of one warp store different values at once.
BUG(lanes_store_to_one_word) {
  __shared__ int s[4];
  if (!mended || T % 32 == 0) s[T / 32] = in[I];
  __syncthreads();
  out[I] = s[T / 32];
}

// race: only one byte is wrongly shared.
BUG(overlapping_bytes) {
  __shared__ unsigned char s[128];
  s[T] = in[I];
  __syncthreads();
  s[T + (!mended && T == 63)] = in[I] + 1;
  __syncthreads();
  out[I] = s[T ^ 1];
}

// race: each pair of warps has a barrier of its own, but reads the other pair's words.
BUG(barrier_of_other_warps) {
  __shared__ int s[128];
  s[T] = in[I];
  asm volatile("bar.sync %0, 64;" ::"r"(1 + T / 64) : "memory");
  out[I] = s[T ^ (mended ? 32 : 64)];
}

// race: bar.arrive does not wait, so orders nothing that comes after it.
BUG(written_after_arriving) {
  __shared__ int s[64];
  if (T < 64) {
    if (mended) s[T] = in[I];
    asm volatile("bar.arrive 1, 128;" ::: "memory");
    if (!mended) s[T] = in[I];
  } else {
    asm volatile("bar.sync 1, 128;" ::: "memory");
    out[I] = s[T - 64];
  }
}

// race
BUG(syncwarp_between_warps) {
  __shared__ int s[128];
  s[T] = in[I];
  __syncwarp();
  out[I] = s[T ^ (mended ? 16 : 32)];
}

// race
BUG(fence_for_a_barrier) {
  __shared__ int s[128];
  s[T] = in[I];
  if (mended) __syncthreads();
  else __threadfence_block();
  out[I] = s[(T + 96) % 128];
}

// race: the halo's owner writes it after the barrier.
BUG(late_halo) {
  __shared__ int s[130];
  s[T + 1] = in[I + 1];
  if (mended && T == 0) s[0] = in[I], s[129] = in[I + 129];
  __syncthreads();
  if (!mended && T == 0) s[0] = in[I], s[129] = in[I + 129];
  out[I] = s[T] + s[T + 2];
}
