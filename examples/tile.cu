// Copies a box of 2 x 4 floats from one matrix to another, through shared memory.
#include <cuda.h>
#include <cuda/ptx>
namespace ptx = cuda::ptx;

extern "C" __global__ void move_tile(const __grid_constant__ CUtensorMap from,
                                     const __grid_constant__ CUtensorMap to, int row, int column) {
  __shared__ alignas(128) float tile[2][4];
  __shared__ uint64_t loaded;
  ptx::mbarrier_init(&loaded, 1);
  ptx::fence_proxy_async();
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &loaded,
                                 sizeof tile);
  ptx::cp_async_bulk_tensor(ptx::space_shared, ptx::space_global, tile, &from, {column, row}, &loaded);
  while (!ptx::mbarrier_try_wait_parity(&loaded, 0)) {}
  ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &to, {0, 0}, tile);
  ptx::cp_async_bulk_commit_group();
  ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
}
