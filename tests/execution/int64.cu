using u128 = unsigned __int128;

extern "C" __global__ void wide_arithmetic(const u128 *operands, u128 *results) {
  const u128 a = operands[2 * threadIdx.x], b = operands[2 * threadIdx.x + 1];
  const unsigned count = unsigned(b) % 128;
  results += 8 * threadIdx.x;
  results[0] = a + b + (a >> 64);
  results[1] = b - a;
  results[2] = a * b;
  results[3] = a << count;
  results[4] = __int128(a) >> count;
  results[5] = __int128(a) < __int128(b) ? a : b;
  results[6] = a / (b | 1);
  results[7] = a % (b | 1);
}
