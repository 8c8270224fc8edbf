// The bug and its mended twin both load what nothing wrote. Only the bug lets that matter.
#include <cuda_fp16.h>

// Each thread writes so many of the bytes of its word, and reads its neighbour's whole.
template <int bytes> __device__ unsigned partly_written(const int *in) {
  __shared__ unsigned words[128];
  for (int n = 0; n < bytes; n++) ((volatile char *)words)[4 * T + n] = in[I];
  __syncthreads();
  return ((volatile unsigned *)words)[T ^ 1];
}

// Undefined from this lane of each warp on.
__device__ int written_below(int lane, const int *in) {
  __shared__ int words[128];
  if (T % 32 < lane) words[T] = in[I];
  return ((volatile int *)words)[T];
}

BUG(shift_merge_and_permute) {
  unsigned word = partly_written<3>(in);
  unsigned merged;
  asm("lop3.b32 %0, %1, %2, %3, 0xca;" : "=r"(merged) : "r"(in[254] << 24), "r"(in[I]), "r"(word));
  out[I] = (word << 8) + merged + __byte_perm(word, in[I], mended ? 0x4210 : 0x4230);
}

BUG(half_of_a_pair) {
  unsigned word = partly_written<2>(in);
  __half2 square = __hmul2(*(__half2 *)&word, *(__half2 *)&word);
  out[I] = mended ? __low2float(square) : __high2float(square);
}

struct __align__(8) Padded { int number; char letter; };

BUG(struct_with_padding) {
  __shared__ Padded structs[128];
  if (mended || T != 9) ((volatile Padded *)structs)[T].number = in[I];
  ((volatile Padded *)structs)[T].letter = 1;
  __syncthreads();
  if (T < 64) ((long *)out)[B * 64 + T] = ((volatile long *)structs)[T];
}

BUG(shuffle_and_vote) {
  int next = __shfl_down_sync(ALL, written_below(20, in), 4);
  out[I] = __popc(__ballot_sync(ALL, next > 7) & (mended ? 0xffff : 0x1ffff));
}

__device__ __noinline__ int deepest(int first, int second, int depth) {
  return depth ? deepest(second, first, depth - 1) * 3 + depth : first;
}

BUG(recursive_call) { out[I] = deepest(in[I], written_below(0, in), in[mended ? 3 : 2]); }

BUG(variable_set_in_a_branch) {
  int x;
  if (T < in[99]) x = in[I];
  if (!mended || T < in[98]) out[I] = x;
}

BUG(device_malloc) {
  if (T) return;
  volatile int *own = (int *)malloc(12);
  own[0] = own[1] = in[I];
  out[I] = own[mended ? 1 : 2];
  free((void *)own);
}

BUG(asynchronous_copy) {
  __shared__ int words[128];
  if (T < 100) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.wait_all;"
                 ::"r"(shared_address(words + T)), "l"(in + I) : "memory");
  }
  __syncthreads();
  out[I] = words[T % (mended ? 100 : 101)];
}

// A has 13 rows of its 16, and B 7 columns of its 8.
BUG(padded_tiles) {
  __shared__ uint4 a[16][2], b[8][2];
  if (T < 26) a[T / 2][T % 2] = {};
  if (T < 14) b[T / 2][T % 2] = {};
  __syncthreads();
  float d[4] = {};
  asm volatile("{ .reg .b32 a<4>, b<2>;"
               "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {a0, a1, a2, a3}, [%4];"
               "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {b0, b1}, [%5];"
               "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
               " {%0, %1, %2, %3}, {a0, a1, a2, a3}, {b0, b1}, {%0, %1, %2, %3}; }"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "r"(shared_address(&a[T % 16][T / 16 % 2])),
                 "r"(shared_address(&b[T % 8][T / 8 % 2])) : "memory");
  for (int n = 0; n < 4; n++) {
    int row = T % 32 / 4 + n / 2 * 8, column = T % 4 * 2 + n % 2;
    if (row < (mended ? 13 : 14) && column < 7) state[I] += d[n];
  }
}

BUG(printed) {
  int x = written_below(1, in);
  if (I == (mended ? 0 : 1)) printf("%c%d\n", ' ', x);
}

// Each access is at a known offset, so outside the sanitizer the stack becomes registers.
BUG(stack_at_fixed_offsets) {
  volatile int own[2];
  own[0] = in[I];
  if (mended || T < in[99]) own[1] = 5;
  out[I] = own[0] + own[1];
}
