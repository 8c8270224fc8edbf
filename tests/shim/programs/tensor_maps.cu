// Tensor maps. The expected results are the rules in cuda.h.
#include <cuda.h>
#include <cudaTypedefs.h>

// Loads 128 bytes, by a tile of a matrix or by a row of pixels.
__global__ void load(const __grid_constant__ CUtensorMap map, bool pixels, int x, int y, int *out) {
  __shared__ alignas(128) int box[32];
  __shared__ unsigned long long barrier;
  unsigned to = __cvta_generic_to_shared(box), bar = __cvta_generic_to_shared(&barrier);
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;"
               "mbarrier.arrive.expect_tx.shared.b64 _, [%0], 128;" ::"r"(bar) : "memory");
  if (pixels)
    asm volatile("cp.async.bulk.tensor.3d.shared::cta.global.im2col.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {0, %2, %3}], [%4], {1};" ::"r"(to), "l"(&map), "r"(x), "r"(y), "r"(bar));
  else
    asm volatile("cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];" ::"r"(to), "l"(&map), "r"(x), "r"(y), "r"(bar));
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }"
               ::"r"(bar) : "memory");
  for (int n = 0; n < 32; n++) out[n] = box[n];
}

static int *counting(int from) {
  int *made;
  OK(cudaMallocManaged(&made, 256 * sizeof(int)));
  for (int n = 0; n < 256; n++) made[n] = from + n;
  return made;
}
static int *loaded(const CUtensorMap &map, bool pixels, int x, int y) {
  int *out = counting(0);
  load<<<1, 1>>>(map, pixels, x, y, out);
  OK(cudaDeviceSynchronize());
  return out;
}

struct Tiled {
  void *address;
  int type = CU_TENSOR_MAP_DATA_TYPE_INT32, rank = 2, interleave = 0, swizzle = 0, fill = 0;
  cuuint64_t sizes[2] = {16, 16}, stride = 64;
  cuuint32_t box[2] = {8, 4}, steps[2] = {1, 1};
  CUtensorMap map;
  CUresult encode(PFN_cuTensorMapEncodeTiled_v12000 function = cuTensorMapEncodeTiled) {
    return function(&map, CUtensorMapDataType(type), rank, address, sizes, &stride, box, steps,
                    CUtensorMapInterleave(interleave), CUtensorMapSwizzle(swizzle),
                    CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CUtensorMapFloatOOBfill(fill));
  }
};

CASE(a_tile_is_loaded_as_cutlass_does_it) {
  Tiled tiled{counting(0)};
  void *function;
  cudaDriverEntryPointQueryResult found;
  OK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, 0, &found));
  OK(tiled.encode((PFN_cuTensorMapEncodeTiled_v12000)function));
  tiled.map.opaque[1] &= ~(1ull << 21);
  int *box = loaded(tiled.map, false, 12, 2);
  TRUE(box[0] == 44 && box[3] == 47 && box[4] == 0 && box[24] == 92);
  OK(cuTensorMapReplaceAddress(&tiled.map, counting(1000)));
  EQUAL(loaded(tiled.map, false, 12, 2)[0], 1044);
  EQUAL(cuTensorMapReplaceAddress(&tiled.map, box + 1), CUDA_ERROR_INVALID_VALUE);
}

#define REFUSED(change) \
  do { Tiled t{address}; change; EQUAL(t.encode(), CUDA_ERROR_INVALID_VALUE); } while (0)
CASE(the_rules_are_checked) {
  int *address = counting(0);
  REFUSED(t.address = address + 2);
  REFUSED(t.type = 16);
  REFUSED(t.rank = 0);
  REFUSED(t.rank = 6);
  REFUSED(t.sizes[1] = 0);
  REFUSED(t.stride = 72);
  REFUSED(t.stride = 1ull << 40);
  REFUSED(t.box[0] = 6);
  REFUSED(t.box[1] = 257);
  REFUSED(t.steps[1] = 0);
  REFUSED(t.interleave = CU_TENSOR_MAP_INTERLEAVE_16B);
  REFUSED((t.swizzle = CU_TENSOR_MAP_SWIZZLE_32B, t.box[0] = 16));
  REFUSED(t.swizzle = CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B);  // which Hopper lacks
  REFUSED(t.fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA);
  OK(Tiled{nullptr}.encode());  // for a kernel to fill in
}

CASE(pixels_are_loaded) {
  CUtensorMap map;
  cuuint64_t sizes[] = {4, 5, 3}, strides[] = {16, 80};
  cuuint32_t steps[] = {1, 1, 1};
  int lower = -1, upper = 0;
  OK(cuTensorMapEncodeIm2col(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 3, counting(100), sizes, strides,
                             &lower, &upper, 4, 8, steps, {}, {}, {}, {}));
  int *box = loaded(map, true, 2, 1), first[] = {132, 136, 0, 140, 144, 148, 152, 156};
  for (int n = 0; n < 8; n++) EQUAL(box[4 * n], first[n]);
  EQUAL(cuTensorMapEncodeIm2colWide(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 3, box, sizes, strides, 0, 0, 4, 8,
                                    steps, {}, {}, CU_TENSOR_MAP_SWIZZLE_64B, {}, {}),
        CUDA_ERROR_NOT_SUPPORTED);
}
