// member: https://github.com/sgl-project/sglang/pull/9620
BUG(upper_half_with_the_lower_mask) {
  unsigned mask = mended && T % 32 >= 16 ? 0xffff0000 : 0xffff;
  out[I] = __shfl_xor_sync(mask + (in[0] - 1), in[I], 8);
}

// member: lanes that the mask leaves out are read.
BUG(shuffle_from_outside_the_mask) {
  unsigned mask = __ballot_sync(ALL, T % 32 < 20);
  if (T % 32 < 20) {
    int next = __shfl_down_sync(mask, in[I], 4);
    out[I] = !mended || T % 32 < 16 ? next : 0;
  }
}

// member: https://github.com/NVIDIA/cuCollections/pull/522
BUG(barrier_inside_a_bounds_check) {
  __shared__ int s[128];
  if (T < in[99]) {
    s[T] = in[I];
    if (!mended) __syncthreads();
  }
  if (mended) __syncthreads();
  out[I] = T < in[99] ? s[T ^ 1] : 0;
  __syncthreads();
  state[I] = 1;
}
