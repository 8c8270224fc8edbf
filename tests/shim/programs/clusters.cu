// Launches in thread-block clusters. The expected values are those that NVIDIA documents.

// Each block notes the number of the next one in its cluster, from that one's shared memory.
__device__ void pass_round(int *seen) {
  __shared__ int own;
  own = blockIdx.x;
  __cluster_barrier_arrive(), __cluster_barrier_wait();
  int next = (__clusterRelativeBlockRank() + 1) % __clusterSizeInBlocks();
  seen[blockIdx.x] = *(int *)__cluster_map_shared_rank(&own, next);
  __cluster_barrier_arrive(), __cluster_barrier_wait();
}
__global__ void any_shape(int *seen) { pass_round(seen); }
__global__ void __cluster_dims__(2) in_pairs(int *seen) { pass_round(seen); }
__global__ void __block_size__((32, 1, 1), (2, 1, 1)) counts_clusters(int *seen) {
  seen[blockIdx.x] = gridDim.x * 100 + blockDim.x;
}

static int *seen;
static bool saw(std::vector<int> wanted) {
  OK(cudaDeviceSynchronize());
  bool same = std::equal(wanted.begin(), wanted.end(), seen);
  memset(seen, 0, 4 * 32);
  return same;
}
struct Launch : cudaLaunchConfig_t {
  cudaLaunchAttribute shape = {cudaLaunchAttributeClusterDimension};
  Launch(unsigned grid, unsigned cluster) : cudaLaunchConfig_t{grid, 1, 0, 0, &shape, cluster > 0} {
    shape.val.clusterDim = {cluster, 1, 1};
    if (!seen) OK(cudaMallocManaged(&seen, 4 * 32));
  }
  cudaError_t of(void (*kernel)(int *)) { return cudaLaunchKernelEx(this, kernel, seen); }
};

CASE(a_launch_gives_the_shape) {
  OK(Launch(6, 3).of(any_shape));
  TRUE(saw({1, 2, 0, 4, 5, 3}));
  EQUAL(Launch(7, 3).of(any_shape), cudaErrorInvalidClusterSize);
  EQUAL(Launch(9, 9).of(any_shape), cudaErrorInvalidClusterSize);
}

CASE(a_kernel_gives_the_shape) {
  EQUAL(Launch(6, 3).of(in_pairs), cudaErrorInvalidClusterSize);
  OK(Launch(4, 2).of(in_pairs));
  TRUE(saw({1, 0, 3, 2}));
  cudaGetLastError();
  for (int grid : {2, 2, 3}) {
    in_pairs<<<grid, 1>>>(seen);
    EQUAL(cudaGetLastError(), grid == 3 ? cudaErrorInvalidClusterSize : cudaSuccess);
  }
  cudaFuncAttributes is;
  OK(cudaFuncGetAttributes(&is, in_pairs));
  TRUE(is.clusterDimMustBeSet && is.requiredClusterWidth == 2 && is.requiredClusterDepth == 1);
  EQUAL(cudaFuncSetAttribute(in_pairs, cudaFuncAttributeRequiredClusterWidth, 4),
        cudaErrorNotPermitted);
  TRUE(saw({1, 0, 0}));
  counts_clusters<<<2, 1>>>(seen);
  TRUE(saw({432, 432, 432, 432, 0}));
}

CASE(occupancy) {
  int count, processors, each;
  Launch pairs(2, 2), unshaped(2, 0);
  OK(cudaDeviceGetAttribute(&count, cudaDevAttrClusterLaunch, 0) || !count);
  OK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, any_shape, 1, 0));
  OK(cudaOccupancyMaxActiveClusters(&count, any_shape, &pairs));
  EQUAL(count, processors * each / 2);
  TRUE(cudaOccupancyMaxActiveClusters(&count, any_shape, &unshaped));
  OK(cudaOccupancyMaxPotentialClusterSize(&count, in_pairs, &unshaped) || count != 2);
  OK(cudaOccupancyMaxPotentialClusterSize(&count, any_shape, &unshaped) || count != 8);
  OK(cudaFuncSetAttribute(any_shape, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  OK(cudaOccupancyMaxPotentialClusterSize(&count, any_shape, &unshaped) || count != 16);
}

CASE(a_node_is_given_the_shape) {
  Launch thirds(3, 3);
  void *arguments[] = {&seen};
  cudaKernelNodeParams given = {(void *)any_shape, 3, 1, 0, arguments};
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t executable;
  cudaLaunchAttributeValue kept;
  OK(cudaFuncSetAttribute(any_shape, cudaFuncAttributeClusterDimMustBeSet, 1));
  EQUAL(Launch(3, 0).of(any_shape), cudaErrorInvalidClusterSize);
  OK(cudaGraphCreate(&graph, 0) || cudaGraphAddKernelNode(&node, graph, nullptr, 0, &given));
  OK(cudaGraphKernelNodeSetAttribute(node, thirds.shape.id, &thirds.shape.val));
  OK(cudaGraphKernelNodeGetAttribute(node, thirds.shape.id, &kept) || kept.clusterDim.x != 3);
  OK(cudaGraphInstantiate(&executable, graph));
  given.gridDim.x = 6;
  OK(cudaGraphExecKernelNodeSetParams(executable, node, &given) || cudaGraphLaunch(executable, 0));
  TRUE(saw({1, 2, 0, 4, 5, 3}));
}

CASE(the_function_is_given_the_shape) {
  int axis = cudaFuncAttributeRequiredClusterWidth;
  for (int size : {3, 1, 1}) OK(cudaFuncSetAttribute(any_shape, cudaFuncAttribute(axis++), size));
  OK(Launch(3, 0).of(any_shape));
  TRUE(saw({1, 2, 0}));
}
