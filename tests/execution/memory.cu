using u64 = unsigned long long;

// The pointers are moved to the middle of the array, so that offsets are negative too.
extern "C" __global__ void cache_hints(const char *bytes, long long *loaded, unsigned *stored) {
  const int i = threadIdx.x;
  const char *middle = bytes + 1024;
  loaded += 6 * i;
  loaded[0] = __ldg((const signed char *)middle - 1 - i);
  loaded[1] = __ldcs((const unsigned short *)middle + i - 40);
  loaded[2] = __ldcg((const short *)middle - 3 * i);
  loaded[3] = __ldcv((const int *)middle + 5);
  loaded[4] = __ldlu((const long long *)middle - i);
  const uint4 quad = __ldca((const uint4 *)middle - i);
  loaded[5] = quad.x ^ quad.w;
  __stwt((uint2 *)stored + 2 * i, make_uint2(quad.z, quad.y));
  __stcs((unsigned short *)stored + 8 * i + 5, (unsigned short)quad.x);
  __stcg((unsigned char *)stored + 16 * i + 13, (unsigned char)quad.w);
}

// Lanes that make no access hold null or wild addresses.
extern "C" __global__ void guarded_accesses(int *const *cells, const int *valid, int *seen) {
  int *cell = cells[threadIdx.x];
  seen[threadIdx.x] = valid[threadIdx.x] ? (*cell)++ : -1;
}

extern "C" __global__ void shared_views(const uint4 *in, long long *out) {
  __shared__ unsigned char flags[67];
  extern __shared__ uint4 quads[];
  const int i = threadIdx.x, other = blockDim.x - 1 - i;
  quads[i] = in[blockIdx.x * blockDim.x + i];
  flags[i + 3] = i * 5;
  __syncthreads();
  ((unsigned char *)quads)[16 * other + i % 16] = flags[other + 3];
  __syncthreads();
  out += 4 * (blockIdx.x * blockDim.x + i);
  out[0] = ((signed char *)quads)[i * 13];
  out[1] = ((short *)quads)[i * 7];
  out[2] = ((unsigned *)quads)[other * 3];
  out[3] = ((long long *)quads)[other * 2 + 1];
}

struct Tally { unsigned char hits; short last; double sum; };

__device__ __noinline__ void record(Tally *tally, int value) {
  tally->hits += 1, tally->last = value, tally->sum += value;
}

extern "C" __global__ void local_records(const int *values, int count, double *out) {
  Tally tallies[7] = {};
  for (int k = 0; k < count; ++k) {
    const int value = values[threadIdx.x * count + k];
    record(&tallies[(unsigned)value % 7], value);
  }
  for (int k = 0; k < 7; ++k) {
    const Tally &tally = tallies[(k + threadIdx.x) % 7];
    out[threadIdx.x * 7 + k] = tally.sum + tally.last + 0.25 * tally.hits;
  }
}

// More live values than registers, so that ptxas spills.
extern "C" __global__ void __maxnreg__(24) spills(u64 *state, int rounds) {
  u64 x[20];
  state += 20 * threadIdx.x;
#pragma unroll
  for (int k = 0; k < 20; ++k) x[k] = state[k];
  for (int round = 0; round < rounds; ++round)
#pragma unroll
    for (int k = 0; k < 20; ++k) x[k] += x[(k + 7) % 20] >> 3;
#pragma unroll
  for (int k = 0; k < 20; ++k) state[k] = x[k];
}

struct Entry { signed char tiny; unsigned short small; float single; long long wide; };
__constant__ Entry entries[3] = {
    {-5, 65535, 0.5f, -(1ll << 40)}, {127, 256, -8.0f, 7}, {-128, 1, 1024.0f, 1ll << 33}};
__constant__ int set_by_host[16];

extern "C" __global__ void constant_records(int common, double *out) {
  const Entry &own = entries[threadIdx.x % 3], &shared = entries[common];
  out[threadIdx.x] = double(own.tiny + own.small + own.wide) + double(own.single) +
                     shared.tiny * set_by_host[threadIdx.x % 16] + set_by_host[common + 9];
}

struct Four { int values[4]; };
__constant__ int in_constant[4] = {400, 401, 402, 403};

__device__ __noinline__ int2 inspect(const int *pointer, int index) {
  return make_int2(pointer[index],
                   __isGlobal(pointer) + 2 * __isShared(pointer) + 4 * __isLocal(pointer));
}

__device__ __noinline__ void bump(int *pointer, int index) { pointer[index] += 1000; }

// The lanes of one instruction reach into five memory spaces.
extern "C" __global__ void generic_spaces(int *in_global, const __grid_constant__ Four parameter,
                                          int2 *out) {
  __shared__ int in_shared[40][4];
  int in_local[4];
  const int i = threadIdx.x, space = i % 5;
  for (int k = 0; k < 4; ++k) in_shared[i][k] = 200 + i + k, in_local[k] = 300 + i + k;
  const int *pointers[] = {in_global + 4 * i, in_shared[i], in_local, in_constant,
                           parameter.values};
  if (space < 3) bump(const_cast<int *>(pointers[space]), i % 4);
  out[i] = inspect(pointers[space], i % 4);
}

struct Link { const Link *next; const char *label; int *counter; };
__device__ int counters[4] = {10, 20, 30, 40};
__device__ unsigned launches;
__device__ Link tail[2] = {{nullptr, "unused", nullptr}, {nullptr, "third", &counters[1]}};
__device__ Link middle = {&tail[1], "later", &counters[3]};
__device__ Link head = {&middle, "first", &counters[0]};
__device__ const Link *start = &head;

extern "C" __global__ void linked_variables(int *out) {
  const Link *link = start;
  for (int k = 0; k < threadIdx.x; ++k) link = link->next ? link->next : start;
  out[threadIdx.x] = 1000 * link->label[threadIdx.x % 5] + *link->counter;
  if (threadIdx.x == 0) ++launches;
}

struct View { signed char step; const short *data; unsigned short start; float scale; };
struct Job { bool negate; View views[2]; double *out; };

extern "C" __global__ void nested_parameter(short before, Job job, unsigned char after) {
  const View &view = job.views[threadIdx.x % 2];
  const double value = view.data[view.start + view.step * int(threadIdx.x)] * view.scale;
  job.out[threadIdx.x] = (job.negate ? -value : value) + before + after;
}

struct Large { unsigned char bytes[5001]; u64 words[600]; };

extern "C" __global__ void large_parameter(int first, const __grid_constant__ Large large, u64 *out,
                                           int last) {
  const int i = threadIdx.x;
  out[i] = large.bytes[5000 - 50 * i] + large.words[6 * i] + large.words[last] +
           large.words[599] * first;
}
