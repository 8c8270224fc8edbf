using u64 = unsigned long long;
constexpr int threads = 96, operations = 12;

template <class T, class Signed> __device__ __forceinline__ T apply(int operation, T *cell, T x) {
  switch (operation) {
    case 0: return atomicAdd(cell, x);
    case 1: return atomicMin(cell, x);
    case 2: return atomicMax(cell, x);
    case 3: return atomicMin((Signed *)cell, Signed(x));
    case 4: return atomicMax((Signed *)cell, Signed(x));
    case 5: return atomicAnd(cell, x);
    case 6: return atomicOr(cell, x);
    case 7: return atomicXor(cell, x);
    case 8: return atomicExch(cell, x);
    case 9: return atomicCAS(cell, x, ~x);
  }
  if constexpr (sizeof(T) == 4) return operation == 10 ? atomicInc(cell, x) : atomicDec(cell, x);
  return *cell;
}

// Each thread has cells of its own, so that both the old and the new values are determined.
// Block 0 works in global memory, block 1 in shared memory, and block 2 in either, by lane.
template <class T, class Signed> __device__ void uncontended(T *cells, const T *operands, T *old) {
  __shared__ T staged[threads];
  const int i = threadIdx.x;
  const T x = operands[i];
#pragma unroll
  for (int operation = 0; operation < operations; ++operation) {
    const int at = (blockIdx.x * operations + operation) * threads + i;
    staged[i] = cells[at];
    T *generic = i % 2 ? &staged[i] : &cells[at];
    asm("" : "+l"(generic));
    if (blockIdx.x == 0) old[at] = apply<T, Signed>(operation, &cells[at], x);
    else if (blockIdx.x == 1) old[at] = apply<T, Signed>(operation, &staged[i], x);
    else old[at] = apply<T, Signed>(operation, generic, x);
    if (blockIdx.x == 1 || (blockIdx.x == 2 && i % 2)) cells[at] = staged[i];
  }
}

extern "C" __global__ void uncontended32(unsigned *cells, const unsigned *operands, unsigned *old) {
  uncontended<unsigned, int>(cells, operands, old);
}

extern "C" __global__ void uncontended64(u64 *cells, const u64 *operands, u64 *old) {
  uncontended<u64, long long>(cells, operands, old);
}

struct Totals {
  u64 wide;
  double real;
  float single;
  unsigned halves, ring;
  unsigned short narrow[2];
};

__device__ __forceinline__ void add_halves(unsigned *cell, unsigned halves) {
  asm volatile("red.add.noftz.f16x2 [%0], %1;" ::"l"(cell), "r"(halves) : "memory");
}

__device__ __forceinline__ void contribute(Totals *totals, int i) {
  atomicAdd(&totals->wide, 0xffffffffull + i);
  atomicAdd(&totals->real, 0.5 * i);
  atomicAdd(&totals->single, i % 7 - 2.0f);
  add_halves(&totals->halves, 0xb8003c00);  // -0.5 and 1
  atomicInc(&totals->ring, 36);
  unsigned short *narrow = &totals->narrow[i % 2], seen = 0, assumed;
  do assumed = seen, seen = atomicCAS(narrow, assumed, (unsigned short)(assumed + 3));
  while (seen != assumed);
}

// totals[0] is shared by the grid; each block also has its own, which it counts in shared memory.
extern "C" __global__ void contended(Totals *totals) {
  __shared__ Totals own;
  if (threadIdx.x == 0) own = {};
  __syncthreads();
  contribute(totals, threadIdx.x);
  contribute(&own, threadIdx.x);
  __syncthreads();
  if (threadIdx.x == 0) totals[1 + blockIdx.x] = own;
}

// ptxas turns an add to one address into one atomic per warp, and a scan for the old values.
extern "C" __global__ void allocate(const unsigned *sizes, unsigned *top, unsigned *offsets) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (sizes[i]) offsets[i] = atomicAdd(top, sizes[i]);
}

// Each transfer holds two locks, which lanes of the same warp want too.
extern "C" __global__ void locked_transfers(int *locks, volatile int *balances) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const int from = i % 5, to = (from + 1 + i / 5 % 4) % 5;
  while (atomicCAS(&locks[min(from, to)], 0, 1)) {}
  while (atomicExch(&locks[max(from, to)], 1)) {}
  __threadfence();
  balances[from] = balances[from] - i;
  balances[to] = balances[to] + i;
  __threadfence();
  atomicExch(&locks[from], 0);
  atomicExch(&locks[to], 0);
}

extern "C" __global__ void ticket_lock(int *tickets, int *order) {
  __shared__ int next;
  __shared__ volatile int serving, length;
  if (threadIdx.x == 0) next = serving = length = 0;
  __syncthreads();
  const int ticket = tickets[threadIdx.x] = atomicAdd(&next, 1);
  while (serving != ticket) {}
  __threadfence_block();
  order[length] = threadIdx.x;
  length = length + 1;
  __threadfence_block();
  serving = ticket + 1;
}

// A value passes from the last thread to the first: against the order of both lanes and warps.
extern "C" __global__ void relay(unsigned *out) {
  __shared__ volatile unsigned mailbox[81];
  const int i = threadIdx.x;
  mailbox[i] = 0;
  if (i == 0) mailbox[blockDim.x] = 1;
  __syncthreads();
  unsigned value;
  while (!(value = mailbox[i + 1])) {}
  mailbox[i] = out[i] = value * 3 + 2 * i;
}
