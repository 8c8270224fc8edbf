// Schoolbook multiplication. Each row is two carry chains, which ptxas interleaves and fuses.
extern "C" __global__ void long_product(const unsigned *a, const unsigned *b, unsigned *product) {
  constexpr int words = 6;
  a += threadIdx.x * words, b += threadIdx.x * words, product += threadIdx.x * 2 * words;
  unsigned x[words], sum[2 * words] = {};
#pragma unroll
  for (int j = 0; j < words; ++j) x[j] = a[j];
#pragma unroll
  for (int i = 0; i < words; ++i) {
    const unsigned y = b[i];
    asm volatile("mad.lo.cc.u32 %0, %1, %2, %0;" : "+r"(sum[i]) : "r"(x[0]), "r"(y));
#pragma unroll
    for (int j = 1; j < words; ++j)
      asm volatile("madc.lo.cc.u32 %0, %1, %2, %0;" : "+r"(sum[i + j]) : "r"(x[j]), "r"(y));
    asm volatile("addc.u32 %0, 0, 0;" : "=r"(sum[i + words]));
    asm volatile("mad.hi.cc.u32 %0, %1, %2, %0;" : "+r"(sum[i + 1]) : "r"(x[0]), "r"(y));
#pragma unroll
    for (int j = 1; j < words; ++j)
      asm volatile("madc.hi.cc.u32 %0, %1, %2, %0;" : "+r"(sum[i + j + 1]) : "r"(x[j]), "r"(y));
  }
#pragma unroll
  for (int j = 0; j < 2 * words; ++j) product[j] = sum[j];
}
