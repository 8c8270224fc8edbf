// Warp-synchronous code with no __syncwarp, or with one that ptxas makes a NOP. Each kernel has 64
// threads, a word for each in `data`, and as many again as scratch.
#define KERNEL(name) extern "C" __global__ void name(int *data, int n)
#define t threadIdx.x

KERNEL(unrolled_sum) {
  __shared__ int part[64];
  part[t] = data[t];
  __syncthreads();
  if (t < 32) {
    volatile int *v = part;
#pragma unroll
    for (int step = 32; step; step /= 2) v[t] += v[t + step];
  }
  if (t == 0) data[0] = part[0];
}

KERNEL(scan_in_a_loop) {
  __shared__ volatile int part[64];
  part[t] = data[t];
  for (unsigned step = 1; step < n; step *= 2)
    if (t % 32 >= step) part[t] += part[t - step];
  data[t] = part[t];
}

KERNEL(rotate_global) {
  volatile int *v = data;
  if (t >= 32) return;
  for (int i = 0; i < n / 8 + t / 16; i++) v[t] = v[t / 16 * 16 + (t + 15) % 16];
}

KERNEL(last_write_wins) {
  __shared__ volatile int part[64];
  part[t] = data[t];
  if (t % 2) part[t - 1] = -data[t];
  data[t] = part[t ^ 3];
}

// Half of each warp waits for the other half's loop, whose branch depends on volatile memory.
KERNEL(count_then_tell) {
  volatile int *v = data + 64;
  if (t % 32 < 16)
    while (v[t] < t % 8 + n / 16) v[t] += 1;
  data[t] = v[t ^ 16];
}

KERNEL(count_then_read) {
  __shared__ int counts[2];
  volatile int *v = counts;
  v[t / 32] = 0;
  atomicAdd(counts + t / 32, data[t]);
  data[t] = v[t / 32];
}

// Lanes that hold both locks are beyond the loops that the others spin in.
KERNEL(lock_within_a_warp) {
  volatile int *v = data + 64;
  while (atomicCAS(data + 66 + t % 3, 0, 1)) {}
  while (atomicCAS(data + 65, 0, 1)) {}
  v[0] += data[t];
  __threadfence();
  atomicExch(data + 65, 0);
  atomicExch(data + 66 + t % 3, 0);
  __syncthreads();
  data[t] = v[0];
}

KERNEL(guarded_nop) {
  data[64 + data[t] % 64] = t;
  if (n) __syncwarp();
  data[t] = data[64 + t];
}

KERNEL(plain_swap) {
  data[64 + t] = data[t];
  data[t] = data[64 + (t & 32) + (31 - t % 32)];
}

// These two have no lane wait for another but at their barriers.
KERNEL(tiles) {
  __shared__ int tile[1024];
  for (int i = t; i < n * 32; i += 64) tile[i] = i;
  for (int i = t; i < n * 32; i += 64) tile[i] *= 3;
  __syncthreads();
  data[t] = tile[data[t]];
}

KERNEL(halving) {
  __shared__ int part[64];
  part[t] = data[t];
  __syncthreads();
  for (unsigned step = n; step; step /= 2) {
    if (t < step) part[t] += part[t + step];
    __syncthreads();
  }
  data[t] = part[0];
}

// In each round, lanes read words that others of their warp then write.
KERNEL(doubling_scan) {
  __shared__ volatile int part[64];
  part[t] = data[t];
  __syncthreads();
#pragma unroll 1
  for (unsigned step = 1; step < 32; step *= 2) {
    if (t % 32 >= step) part[t] += part[t - step];
    __syncthreads();
  }
  data[t] = part[t];
}
