// What `exec --sanitize` finds, and what it must let pass.
#include <dlfcn.h>

// As the pytest plugin does, it waits for all work and asks for the findings since the last time.
static std::string findings() {
  static char text[4096];
  return ((int (*)(char *, size_t))dlsym(RTLD_DEFAULT, RECOVERY))(text, sizeof text) ? text : "";
}
static bool found(const char *words) {
  std::string text = findings();
  return *words ? text.find(words) != text.npos : text.empty();
}
#define CLEAN() TRUE(found(""))
#define UNINITIALISED() TRUE(found("uninitialised"))
#define RACE() TRUE(found("race between streams"))

__global__ void twice(int *out, const int *in) { out[threadIdx.x] = 2 * in[threadIdx.x]; }
__global__ void move(long *out, const long *in) { out[threadIdx.x] = in[threadIdx.x]; }
__global__ void count(int *total) { atomicAdd(total, 1); }

const int N = 32, BYTES = 4 * N;
static int host[2 * N];

static int *fresh() {
  int *made;
  OK(cudaMalloc(&made, BYTES));
  return made;
}
static int *zeros() {
  int *made = fresh();
  OK(cudaMemcpy(made, host, BYTES, cudaMemcpyDefault));
  return made;
}
static cudaStream_t stream(int flags = cudaStreamNonBlocking) {
  cudaStream_t made;
  OK(cudaStreamCreateWithFlags(&made, flags));
  return made;
}
static cudaEvent_t event(cudaStream_t in) {
  cudaEvent_t made;
  OK(cudaEventCreate(&made) || cudaEventRecord(made, in));
  return made;
}

CASE(copies_and_sets_define_just_their_bytes) {
  int *in = fresh(), *copied = fresh(), *out = fresh();
  OK(cudaMemset2D(in, 16, 0, 12, 8));
  OK(cudaMemcpy(copied, in, BYTES, cudaMemcpyDefault));
  twice<<<1, 3>>>(out, copied);
  CLEAN();
  twice<<<1, 4>>>(out, copied);
  TRUE(found("at byte 12 of allocation"));
  OK(cudaMemcpy2D(copied + 3, 16, host, 4, 4, 8, cudaMemcpyDefault));
  twice<<<1, N>>>(out, copied);
  CLEAN();
}

CASE(an_atomic_needs_a_first_value) {
  count<<<1, N>>>(zeros());
  CLEAN();
  count<<<1, N>>>(fresh());
  UNINITIALISED();
}

CASE(garbage_that_is_only_moved_counts_once_the_host_gets_it) {
  int *in = fresh(), *out = fresh();
  OK(cudaMemset(in, 0, 64));
  move<<<1, N / 2>>>((long *)out, (long *)in);
  OK(cudaMemcpy(host + N, out, 64, cudaMemcpyDefault));
  OK(cudaMemcpy(host + N, in, BYTES, cudaMemcpyDefault));
  CLEAN();
  OK(cudaMemcpy(host + N, out, BYTES, cudaMemcpyDefault));
  TRUE(found("store by thread (8, 0, 0)"));
}

CASE(padding_may_reach_the_host) {
  int *in = fresh(), *out = fresh();
  OK(cudaMemset2D(in, 8, 0, 5, N / 2));
  move<<<1, N / 2>>>((long *)out, (long *)in);
  OK(cudaMemcpy(host + N, out, BYTES, cudaMemcpyDefault));
  CLEAN();
}

CASE(the_host_writes_managed_and_pinned_memory) {
  int *managed, *pinned, *out = fresh();
  OK(cudaMallocManaged(&managed, BYTES) || cudaMallocHost(&pinned, BYTES));
  for (int n = 0; n < 16; n++) managed[n] = pinned[n] = 0;
  twice<<<1, 16>>>(out, managed);
  twice<<<1, 16>>>(out, pinned);
  CLEAN();
  twice<<<1, 17>>>(out, managed);
  UNINITIALISED();
}

CASE(a_graph_s_memory_is_new_in_each_launch) {
  cudaStream_t s = stream();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  int *own, *out = fresh(), *in = zeros();
  OK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal) || cudaMallocAsync(&own, BYTES, s));
  twice<<<1, N, 0, s>>>(out, own);
  twice<<<1, N, 0, s>>>(own, in);
  OK(cudaFreeAsync(own, s) || cudaStreamEndCapture(s, &graph));
  OK(cudaGraphInstantiate(&executable, graph, 0));
  for (int n = 0; n < 2; n++) {
    OK(cudaGraphLaunch(executable, s));
    UNINITIALISED();
  }
}

// The first kernel is long over when the second is given, so they never really overlap.
template <class Between> static void hand_over(cudaStream_t from, cudaStream_t to, Between between) {
  int *in = zeros(), *middle = zeros(), *out = fresh();
  twice<<<1, N, 0, from>>>(middle, in);
  usleep(20000);
  between();
  twice<<<1, N, 0, to>>>(out, middle);
}

CASE(what_orders_two_streams) {
  cudaStream_t a = stream(), b = stream(), c = stream();
  hand_over(a, b, [] {});
  RACE();
  hand_over(a, b, [&] { cudaStreamWaitEvent(b, event(c)); });
  RACE();
  hand_over(a, b, [&] { cudaStreamSynchronize(c); });
  RACE();
  hand_over(a, b, [&] { cudaStreamWaitEvent(c, event(a)), cudaStreamWaitEvent(b, event(c)); });
  hand_over(a, b, [&] { cudaStreamSynchronize(a); });
  hand_over(a, b, [&] { cudaEventSynchronize(event(a)); });
  hand_over(a, b, [&] { while (cudaStreamQuery(a)) continue; });
  hand_over(a, b, [&] { for (cudaEvent_t e = event(a); cudaEventQuery(e);) continue; });
  hand_over(a, b, [&] { cudaStreamDestroy(a), cudaDeviceSynchronize(); });
  CLEAN();
}

CASE(the_legacy_stream_orders_blocking_ones) {
  cudaStream_t a = stream(0), b = stream(0);
  hand_over(a, 0, [] {});
  hand_over(0, b, [] {});
  hand_over(a, b, [&] { event(0); });
  CLEAN();
  hand_over(a, b, [] {});
  RACE();
  hand_over(0, stream(), [] {});
  RACE();
}

CASE(a_callback_or_a_word_may_pass_the_news_on) {
  cudaStream_t a = stream(), b = stream();
  static std::atomic<bool> told;
  hand_over(a, b, [&] {
    cudaLaunchHostFunc(a, [](void *) { told = true; }, nullptr);
    while (!told) usleep(100);
  });
  using Access = int (*)(cudaStream_t, int *, unsigned, unsigned);
  auto wait = (Access)dlsym(RTLD_DEFAULT, "cuStreamWaitValue32_v2");
  auto write = (Access)dlsym(RTLD_DEFAULT, "cuStreamWriteValue32_v2");
  int *word = zeros();
  hand_over(a, b, [&] { wait(b, word, 1, 0), write(a, word, 1, 0); });
  CLEAN();
}

__global__ void await(volatile int *flag) { while (!*flag) continue; }

CASE(a_stream_may_wait_for_the_host) {
  int *flag;
  OK(cudaMallocHost(&flag, 4));
  for (bool in_kernel : {false, true}) {
    cudaStream_t a = stream(), b = stream();
    int *in = zeros(), *middle = zeros();
    *flag = 0;
    if (in_kernel) await<<<1, 1, 0, b>>>(flag);
    else cudaLaunchHostFunc(b, [](void *flag) { while (!*(volatile int *)flag) usleep(100); }, flag);
    twice<<<1, N, 0, b>>>(in, middle);
    twice<<<1, N, 0, a>>>(middle, in);
    OK(cudaStreamSynchronize(a));
    *flag = 1;
    CLEAN();
  }
}

CASE(copies_sets_and_frees_race_too) {
  cudaStream_t a = stream(), b = stream();
  int *in = zeros(), *out = zeros(), *own;
  twice<<<1, 16, 0, a>>>(out, in);
  twice<<<1, 16, 0, b>>>(out + 16, in);
  OK(cudaMemsetAsync(in + 16, 0, 64, b));
  CLEAN();
  OK(cudaMemcpyAsync(in, host, BYTES, cudaMemcpyDefault, a));
  twice<<<1, N, 0, b>>>(out, in);
  RACE();
  twice<<<1, N, 0, a>>>(out, in);
  OK(cudaMemcpy(host + N, out, BYTES, cudaMemcpyDefault));
  RACE();
  OK(cudaMallocAsync(&own, BYTES, a) || cudaMemsetAsync(own, 0, BYTES, a));
  usleep(100000);
  OK(cudaFreeAsync(own, b));
  TRUE(found("free by"));
}

CASE(atomics_in_two_streams_do_not_race) {
  int *total = zeros();
  count<<<1, N, 0, stream()>>>(total);
  count<<<1, N, 0, stream()>>>(total);
  CLEAN();
}

CASE(only_its_edges_order_a_graph_s_nodes) {
  for (bool joins : {true, false}) {
    cudaStream_t a = stream(), b = stream();
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    int *in = zeros(), *middle = zeros(), *out = fresh();
    OK(cudaStreamBeginCapture(a, cudaStreamCaptureModeGlobal) || cudaStreamWaitEvent(b, event(a)));
    twice<<<1, N, 0, a>>>(middle, in);
    if (joins) OK(cudaStreamWaitEvent(b, event(a)));
    twice<<<1, N, 0, b>>>(out, middle);
    OK(cudaStreamWaitEvent(a, event(b)) || cudaStreamEndCapture(a, &graph));
    OK(cudaGraphInstantiate(&executable, graph, 0));
    OK(cudaGraphLaunch(executable, a) || cudaGraphLaunch(executable, b));
    twice<<<1, N, 0, b>>>(in, out);
    TRUE(found(joins ? "" : "node 1 of graph"));
  }
}

CASE(cublas_reads_and_writes_too) {
  void *handle;
  OK(((int (*)(void **))dlsym(RTLD_DEFAULT, "cublasCreate_v2"))(&handle));
  using Axpy = int (*)(void *, int, const float *, int *, int, int *, int);
  using Copy = int (*)(void *, int, int *, int, int *, int);
  auto axpy = (Axpy)dlsym(RTLD_DEFAULT, "cublasSaxpy_v2");
  int *x = zeros(), *y = fresh();
  float one = 1;
  OK(((Copy)dlsym(RTLD_DEFAULT, "cublasScopy_v2"))(handle, N / 2, x, 1, y, 2));
  OK(axpy(handle, N / 2, &one, y, 2, x, 1));
  CLEAN();
  OK(axpy(handle, 2, &one, y, 1, x, 1));
  TRUE(found("read of x by cublasSaxpy"));
  OK(axpy(handle, N, &one, zeros(), 1, x, 1));
  twice<<<1, N, 0, stream()>>>(y, x);
  RACE();
}

CASE(registered_memory_brings_no_false_alarm) {
  int *middle = fresh(), *out = fresh();
  OK(cudaHostRegister(host, BYTES, 0));
  twice<<<1, N>>>(middle, host);
  OK(cudaHostUnregister(host));
  twice<<<1, N>>>(out, middle);
  CLEAN();
}

CASE(Repeats) {
  int *in = fresh(), *out = fresh();
  for (int n = 0; n < 3; n++) twice<<<1, N>>>(out, in);
  OK(cudaFree(out));
}
