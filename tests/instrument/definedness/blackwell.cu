// As flows.cu, for tensor memory. A has 100 rows of its 128, and only 8 of 32 columns are written.
__device__ long descriptor(const void *matrix) {
  return shared_address(matrix) >> 4 | 8 << 16 | 16l << 32 | 1l << 46;
}

__device__ void multiply_and_store(int *out, int rows, int column) {
  __shared__ __align__(256) uint4 a[256], b[16];
  __shared__ long done;
  __shared__ unsigned taken;
  for (int n = T; n < 256; n += 128) {
    if (n / 16 * 8 + n % 8 < 100) a[n] = {};
  }
  if (T < 16) b[T] = {};
  if (T == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(shared_address(&done)));
  if (T < 32) {
    asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;"
                 ::"r"(shared_address(&taken)) : "memory");
  }
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  if (T == 0) {
    asm volatile("tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %2, %3, 0;"
                 "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%4];"
                 ::"r"(taken), "l"(descriptor(a)), "l"(descriptor(b)),
                   "r"(1 << 4 | 1 << 17 | 8 << 24), "r"(shared_address(&done)) : "memory");
  }
  int cell;
  asm volatile("{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared.b64 p, [%1], 0;"
               "@!p bra AGAIN; } tcgen05.fence::after_thread_sync;"
               "tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%2]; tcgen05.wait::ld.sync.aligned;"
               : "=r"(cell) : "r"(shared_address(&done)), "r"(taken + (T / 32 << 21) + column)
               : "memory");
  if (T < rows) out[I] = cell;
  __syncthreads();
  if (T < 32) asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;" ::"r"(taken));
}

BUG(padded_rows_in_tensor_memory) { multiply_and_store(out, mended ? 100 : 101, 7); }
BUG(unwritten_tensor_memory) { multiply_and_store(out, 100, mended ? 0 : 8); }
