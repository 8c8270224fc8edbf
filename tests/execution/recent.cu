extern "C" __global__ void eight_words(unsigned *data) {
  unsigned *row = data + 8 * threadIdx.x;
  asm volatile("{ .reg .b32 w<8>;"
               "ld.global.v8.b32 {w0, w1, w2, w3, w4, w5, w6, w7}, [%0];"
               "st.global.v8.b32 [%0 + 1024], {w7, w6, w5, w4, w3, w2, w1, w0};"
               "ld.global.L2::evict_last.v8.b32 {_, w1, w2, _, _, w5, _, w7}, [%0 + 3072];"
               "st.global.v8.b32 [%0 + 2048], {w7, _, _, w5, w2, w1, w1, w7}; }"
               :: "l"(row) : "memory");
}

extern "C" __global__ void vector_sums(float4 *singles, void *halves, float4 *old) {
  old[threadIdx.x] = atomicAdd(singles, make_float4(1, 2, 3, 4));
  const unsigned one_two = 0x40003c00, three_four = 0x44004200;
  asm volatile("red.global.add.noftz.v4.f16x2 [%0], {%1, %2, %2, %1};"
               :: "l"(halves), "r"(one_two), "r"(three_four) : "memory");
}

extern "C" __global__ void hints(int *data) {
  asm volatile("prefetch.global.L2::evict_last [%0];"
               "applypriority.global.L2::evict_normal [%0], 128;"
               "prefetch.local.L1 [%1]; pmevent 3;"
               :: "l"(data), "r"(threadIdx.x));
  data[threadIdx.x] += 1;
}
