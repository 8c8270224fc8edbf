// race: https://github.com/OP-DSL/OP2-Common/issues/185
BUG(warp_synchronous_reduction) {
  __shared__ int s[128];
  s[T] = in[I];
  for (int half = 16; half; half /= 2) {
    if (mended) __syncwarp();
    if (T % 32 < half) s[T] += s[T + half];
  }
  if (T % 32 == 0) out[I / 32] = s[T];
}

// race
BUG(syncwarp_of_half_the_lanes) {
  __shared__ int s[128];
  s[T] = in[I];
  __syncwarp(T % 32 < 16 ? 0xffff : 0xffff0000);
  out[I] = s[T ^ (mended ? 8 : 16)];
}
