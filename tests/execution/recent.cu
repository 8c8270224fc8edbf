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

extern "C" __global__ void swap_quads(__int128 *cells) {
  cells[1] = atomicCAS_system(cells, cells[2], cells[3]);
  cells[4] = atomicExch(cells + 5, cells[6]);
}

extern "C" __global__ void extreme_halves(unsigned *cells) {
  asm volatile("atom.global.max.noftz.v2.bf16x2 {%0, %1}, [%2], {%0, %1};"
               : "+r"(cells[2]), "+r"(cells[3]) : "l"(cells) : "memory");
}

extern "C" __global__ void masked_fma(unsigned *x) {
  asm("fma.rn.oob.relu.f16x2 %0, %0, %1, %2;" : "+r"(x[0]) : "r"(x[1]), "r"(x[2]));
}

extern "C" __global__ void across_gpus(uint4 *sums) {
  long long *least = (long long *)(sums + 2);
  asm volatile("multimem.ld_reduce.global.add.acc::f32.v4.bf16x2 {%0, %1, %2, %3}, [%4];"
               : "=r"(sums->x), "=r"(sums->y), "=r"(sums->z), "=r"(sums->w) : "l"(sums + 1));
  asm volatile("multimem.ld_reduce.global.min.s64 %0, [%1];" : "=l"(*least) : "l"(least + 1));
}
