// uninitialised
BUG(bins_never_cleared) {
  __shared__ int bins[16];
  if (mended && T < 16) bins[T] = 0;
  __syncthreads();
  atomicAdd(&bins[in[I] % 16], 1);
  __syncthreads();
  out[I] = bins[T % 16];
}

// uninitialised: there are only four warps.
BUG(sums_of_absent_warps) {
  __shared__ int sums[32];
  int sum = warp_sum(in[I]);
  if (T % 32 == 0) sums[T / 32] = sum;
  __syncthreads();
  int each = ((volatile int *)sums)[T % 32];
  out[I] = warp_sum(!mended || T % 32 < in[3] ? each : 0);
}

// uninitialised: zero times garbage may be a NaN. https://github.com/vllm-project/vllm/pull/936
BUG(padding_with_no_weight) {
  __shared__ float s[128];
  int length = in[99];
  if (T < length) s[T] = in[I];
  __syncthreads();
  float value = s[127 - T], weight = 127 - T < length ? 2.0f : 0.0f;
  out[I] = (mended && 127 - T >= length ? 0.0f : value) * weight;
}

// uninitialised
BUG(branch_on_garbage) {
  __shared__ int found;
  if (mended && T == 0) found = 0;
  __syncthreads();
  if (in[I] < 0) found = in[I];
  __syncthreads();
  if (!found) atomicAdd(out, 1);
}

// uninitialised
BUG(address_from_garbage) {
  __shared__ int order[128];
  if (mended || T < 100) order[T] = 127 - T;
  __syncthreads();
  out[I] = in[order[T ^ 1] & 127];
}

// uninitialised
BUG(stack_partly_filled) {
  int own[16];
  for (int n = 0; n < in[mended ? 15 : 7]; n++) own[n] = in[I + n];
  out[I] = own[in[I] % 16];
}

// uninitialised: only the low half of each word is set.
BUG(half_of_a_word) {
  __shared__ int s[128];
  ((volatile short *)s)[2 * T] = in[I];
  __syncthreads();
  out[I] = ((volatile int *)s)[T ^ 1] & (mended ? 0xffff : 0x1ffff);
}

// uninitialised: it is passed on through another array before it is used.
BUG(garbage_copied_first) {
  __shared__ int first[128], second[128];
  if (T % 2) first[T] = in[I];
  __syncthreads();
  second[T] = first[127 - T];
  __syncthreads();
  out[I] = second[mended ? T & ~1 : T | 1];
}

// uninitialised: the second block has shared memory of its own.
BUG(left_by_another_block) {
  __shared__ int s[128];
  if (mended || B == 0) s[T] = in[T];
  __syncthreads();
  out[I] = s[127 - T];
}
