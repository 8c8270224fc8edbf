// D = A times the transpose of B. A warp takes 32 by 32 of D, and a row of A or B has so many words.
// FORM is the shape and the types of an `mma` that takes 8 words of each row.
extern "C" __global__ void gemm(const unsigned *a, const unsigned *b, float *d, int n, int words) {
  int group = threadIdx.x / 4, place = threadIdx.x % 4;
  a += (32 * blockIdx.y + group) * words + place;
  b += (32 * blockIdx.x + group) * words + place;
  float sums[2][4][4] = {};
#pragma unroll 1
  for (int k = 0; k < words; k += 8)
    for (int i = 0; i < 2; i++)
      for (int j = 0; j < 4; j++) {
        const unsigned *x = a + 16 * i * words + k, *y = b + 8 * j * words + k;
        float *s = sums[i][j];
        asm("mma.sync.aligned." FORM "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3])
            : "r"(x[0]), "r"(x[8 * words]), "r"(x[4]), "r"(x[8 * words + 4]), "r"(y[0]), "r"(y[4]));
      }
  d += (32 * blockIdx.y + group) * n + 32 * blockIdx.x + 2 * place;
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 4; j++)
      for (int e = 0; e < 4; e++) d[(16 * i + e / 2 * 8) * n + 8 * j + e % 2] = sums[i][j][e];
}
