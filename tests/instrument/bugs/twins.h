// Each BUG is two kernels: NAME, and NAME_mended, in which `mended` is true. A comment before it
// names what must be found. One with a link restates that report's bug in a kernel of our own.
// They run in 4 blocks of 128 threads. `in` holds 1, 2, 3..., and the other arrays zeros.
#define PARAMETERS int *out, const int *in, int *state
#define BUG(name)                                                                           \
  template <bool mended> __device__ __forceinline__ void name##_body(PARAMETERS);           \
  extern "C" __global__ void name(PARAMETERS) { name##_body<false>(out, in, state); }       \
  extern "C" __global__ void name##_mended(PARAMETERS) { name##_body<true>(out, in, state); } \
  template <bool mended> __device__ __forceinline__ void name##_body(PARAMETERS)

#define T ((int)threadIdx.x)
#define B ((int)blockIdx.x)
#define I (B * 128 + T)
const unsigned ALL = 0xffffffff;

__device__ unsigned shared_address(const void *p) { return __cvta_generic_to_shared(p); }
__device__ int warp_sum(int x) {
  for (int d = 16; d; d /= 2) x += __shfl_xor_sync(ALL, x, d);
  return x;
}
