// Programs that fail, fork, wait and end in various ways. Each case is run by itself.
#include <cassert>
#include <cooperative_groups.h>
#include <csignal>
#include <dlfcn.h>
#include <sys/wait.h>

__global__ void store(int *x, int index) {
  x[index + threadIdx.x] = 1;  // the store
}
__global__ void insist(int value) { assert(value > 0); }
__global__ void say(int number) { printf("kernel %d\n", number); }
__global__ void forever(volatile int *flag) { while (!*flag) {} }
__global__ void call_out(void (*elsewhere)()) { elsewhere(); }  // no function here has an address
__global__ void rotate(int *x) {
  int mine = x[blockIdx.x];
  cooperative_groups::this_grid().sync();
  x[(blockIdx.x + 1) % gridDim.x] = mine;
}

static int *words(int count) {
  int *made;
  OK(cudaMalloc(&made, 4 * count) || cudaMemset(made, 0, 4 * count));
  return made;
}
static int status_of(int child) {
  int status;
  waitpid(child, &status, 0);
  return status;
}

CASE(overrun) {
  int *x = words(10);
  store<<<1, 32>>>(x, 0);
  EQUAL(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
  EQUAL(cudaGetLastError(), cudaErrorIllegalAddress);
  EQUAL(cudaMalloc(&x, 4), cudaErrorIllegalAddress);
  store<<<1, 32>>>(x, 0);
  EQUAL(cudaGetLastError(), cudaErrorIllegalAddress);
  OK(cudaDeviceReset());
  store<<<1, 32>>>(words(32), 0);
  OK(cudaDeviceSynchronize());
}
CASE(use_after_free) {
  int *x = words(32);
  store<<<1, 32>>>(x, 0);
  OK(cudaFree(x));
  words(32);
  store<<<1, 32>>>(x, 0);
  EQUAL(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}
CASE(graph_after_free) {
  int *x = words(1);
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t executable;
  cudaMemsetParams fill = {x, 0, 7, 4, 1, 1};
  OK(cudaGraphCreate(&graph, 0) || cudaGraphAddMemsetNode(&node, graph, nullptr, 0, &fill));
  OK(cudaGraphInstantiate(&executable, graph) || cudaFree(x) || cudaGraphLaunch(executable, 0));
  EQUAL(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}
CASE(unnoticed_refusal) { call_out<<<1, 1>>>(nullptr); }
CASE(host_pointer) {
  int own[32];
  store<<<1, 32>>>(own, 0);
  EQUAL(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}
CASE(misaligned) {
  store<<<1, 32>>>((int *)((char *)words(64) + 2), 0);
  EQUAL(cudaDeviceSynchronize(), cudaErrorMisalignedAddress);
}
CASE(assertion) {
  insist<<<1, 1>>>(0);
  EQUAL(cudaDeviceSynchronize(), cudaErrorAssert);
}
CASE(unawaited_fault) { store<<<1, 32>>>(nullptr, 0); }
CASE(fault_beside_a_waiting_kernel) {
  cudaStream_t first, second;
  int *flag = words(1);
  OK(cudaStreamCreate(&first) || cudaStreamCreate(&second));
  forever<<<1, 1, 0, first>>>(flag);
  store<<<1, 32, 0, second>>>(nullptr, 0);
  EQUAL(cudaStreamSynchronize(first), cudaErrorIllegalAddress);
}
CASE(wild_store) {
  store<<<1, 32>>>(nullptr, 0);
  EQUAL(cudaDeviceSynchronize(), cudaErrorUnknown);
}
CASE(host_reads_device_memory) { printf("%d\n", *(volatile int *)words(1)); }

CASE(unsupported) {
  for (int n = 0; n < 2; n++) {
    EQUAL(cudaDestroyExternalMemory(nullptr), cudaErrorNotSupported);
    call_out<<<1, 1>>>(nullptr);
    EQUAL(cudaGetLastError(), cudaErrorNotSupported);
  }
  for (int n = 0; n < 3; n++) store<<<1, 32>>>(words(32), 0);
  OK(cudaDeviceSynchronize());
}

CASE(cooperative) {
  int *x, each, processors;
  OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, rotate, 64, 0));
  OK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
  int blocks = each * processors;
  OK(cudaMallocManaged(&x, 4 * blocks));
  for (int n = 0; n < blocks; n++) x[n] = n;
  void *arguments[] = {&x};
  EQUAL(cudaLaunchCooperativeKernel(rotate, blocks + 1, 64, arguments), cudaErrorCooperativeLaunchTooLarge);
  for (int n = 0; n < 2; n++) OK(cudaLaunchCooperativeKernel(rotate, blocks, 64, arguments));
  OK(cudaDeviceSynchronize());
  for (int n = 0; n < blocks; n++) EQUAL(x[(n + 2) % blocks], n);
}
CASE(not_cooperative) {
  rotate<<<2, 64>>>(words(2));
  EQUAL(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
}

CASE(printing) {
  printf("before\n");
  say<<<1, 1>>>(1);
  say<<<1, 1>>>(2);
  printf("launched\n");
  OK(cudaDeviceSynchronize());
  printf("after\n");
}
CASE(capability) {
  cudaDeviceProp is;
  OK(cudaGetDeviceProperties(&is, 0));
  printf("sm_%d%d\n", is.major, is.minor);
  say<<<1, 1>>>(0);
  printf("%s\n", cudaGetErrorName(cudaGetLastError()));
  OK(cudaDeviceSynchronize());
}

CASE(plugins) {
  for (int n = 0; n < 2; n++) {
    void *library = dlopen(getenv("PLUGIN"), RTLD_NOW);
    ((void (*)())dlsym(library, "run"))();
    OK(dlclose(library));
  }
}

CASE(forks) {
  int version;
  OK(cudaRuntimeGetVersion(&version));  // which initialises nothing
  if (int child = fork()) OK(status_of(child));
  else say<<<1, 1>>>(1), _exit(cudaDeviceSynchronize());
  int *x = words(32);
  store<<<1, 32>>>(x, 0);
  if (int child = fork()) EQUAL(WEXITSTATUS(status_of(child)), cudaErrorInitializationError);
  else store<<<1, 32>>>(x, 0), _exit(cudaGetLastError());
  say<<<1, 1>>>(2);
  OK(cudaDeviceSynchronize());
}

static void start_forever() {
  forever<<<1, 1>>>(words(1));
  printf("%d\n", getpid());
  fflush(stdout);
}
CASE(waits) { start_forever(), printf("%s\n", cudaGetErrorName(cudaDeviceSynchronize())); }
CASE(waits_and_handles_interrupts) { signal(SIGINT, [](int) {}), waits(); }
CASE(counts_interrupts) {
  static std::atomic<int> count;
  signal(SIGINT, [](int) { count++; });
  start_forever();
  while (!count) usleep(1000);
  sleep(1);
  exit(count);
}
CASE(leaves_a_kernel_running) { start_forever(); }
CASE(crashes) { start_forever(), abort(); }
