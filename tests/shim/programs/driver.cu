// The driver API. It loads the files that the test has put in its folder.
#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <fstream>
#include <sstream>
#include <sys/wait.h>

static std::string file(const char *name) {
  std::stringstream text;
  text << std::ifstream(name).rdbuf();
  return text.str();
}
static CUcontext begin() {
  CUcontext context;
  OK(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
  return context;
}
static CUdeviceptr word(int value) {
  CUdeviceptr made;
  OK(cuMemAlloc(&made, 4) || cuMemsetD32(made, value, 1));
  return made;
}
static int fetch(CUdeviceptr place) {
  int value;
  OK(cuMemcpyDtoH(&value, place, 4));
  return value;
}
static CUfunction load(const void *image, const char *name = "scale") {
  CUmodule module;
  CUfunction function;
  OK(cuModuleLoadData(&module, image) || cuModuleGetFunction(&function, module, name));
  return function;
}
// The kernel multiplies a word by its argument and by the variable `factor`, which starts at 2.
static CUresult scale(CUfunction function, CUdeviceptr x, int by) {
  void *arguments[] = {&by, &x};
  return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr);
}

CASE(nothing_works_before_initialisation) {
  int count;
  CUdeviceptr x;
  const char *name;
  EQUAL(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
  OK(cuGetErrorName(CUDA_ERROR_NOT_FOUND, &name) || strcmp(name, "CUDA_ERROR_NOT_FOUND"));
  OK(cuInit(0));
  EQUAL(cuMemAlloc(&x, 4), CUDA_ERROR_INVALID_CONTEXT);
}

CASE(functions_are_found_by_name_and_version) {
  void *found;
  CUdriverProcAddressQueryResult how;
  OK(cuGetProcAddress("cuMemAlloc", &found, 12000, 0, &how) || how);
  TRUE(found == cuMemAlloc);
  OK(cuGetProcAddress("cuMemAlloc", &found, 3000, 0, &how));
  TRUE(found && found != cuMemAlloc);
  auto per_thread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  OK(cuGetProcAddress("cuStreamQuery", &found, 12000, per_thread, &how));
  TRUE(found && found != cuStreamQuery);
  OK(cuGetProcAddress("cuGraphCreate", &found, 9000, 0, &how) || found);
  EQUAL(how, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
  OK(cuGetProcAddress("cuNothing", &found, 12000, 0, &how) || found);
  EQUAL(how, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  cudaDriverEntryPointQueryResult outcome;
  OK(cudaGetDriverEntryPointByVersion("cuMemFree", &found, 12000, 0, &outcome));
  TRUE(found == cuMemFree);
}

CASE(every_kind_of_image) {
  begin();
  CUdeviceptr x = word(1);
  for (auto name : {"kernels.cubin", "kernels.fatbin", "kernels.ptx"})
    OK(scale(load(file(name).c_str()), x, 3));
  EQUAL(fetch(x), 6 * 6 * 6);
  CUmodule module;
  CUfunction function;
  EQUAL(cuModuleLoad(&module, "missing.cubin"), CUDA_ERROR_FILE_NOT_FOUND);
  EQUAL(cuModuleLoadData(&module, "no code at all"), CUDA_ERROR_INVALID_IMAGE);
  char log[200] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)sizeof log};
  auto broken = ".version 8.0\n.target sm_80\n.address_size 64\nnonsense";
  EQUAL(cuModuleLoadDataEx(&module, broken, 2, options, values), CUDA_ERROR_INVALID_PTX);
  TRUE(*log);
  OK(cuModuleLoad(&module, "kernels.cubin"));
  EQUAL(cuModuleGetFunction(&function, module, "missing"), CUDA_ERROR_NOT_FOUND);
  OK(cuModuleGetFunction(&function, module, "scale") || scale(function, x, 1));
  OK(cuModuleUnload(module));
  EQUAL(scale(function, x, 1), CUDA_ERROR_INVALID_HANDLE);
  EQUAL(fetch(x), 6 * 6 * 6 * 2);
}

CASE(parameters_in_one_buffer) {
  begin();
  struct { int by; CUdeviceptr x; } packed = {5, word(1)};
  size_t size = sizeof packed, offset;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  CUfunction function = load(file("kernels.cubin").c_str());
  for (int n = 0; n < 2; n++) OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, extra));
  void *arguments[] = {&packed.by, &packed.x};
  CUlaunchConfig configuration = {1, 1, 1, 1, 1, 1};
  for (int n = 0; n < 2; n++) OK(cuLaunchKernelEx(&configuration, function, arguments, nullptr));
  EQUAL(fetch(packed.x), 10000);
  OK(cuFuncGetParamInfo(function, 1, &offset, &size));
  EQUAL(offset * 10 + size, 88);
}

CASE(each_context_has_its_own_variables_and_errors) {
  CUcontext primary = begin(), other, popped;
  CUlibrary library;
  CUkernel kernel;
  CUdeviceptr factor, x = word(1);
  OK(cuLibraryLoadFromFile(&library, "kernels.fatbin", nullptr, nullptr, 0, nullptr, nullptr, 0));
  OK(cuLibraryGetKernel(&kernel, library, "scale"));
  OK(cuLibraryGetGlobal(&factor, nullptr, library, "factor") || cuMemsetD32(factor, 7, 1));
  OK(cuCtxCreate(&other, nullptr, 0, 0));
  CUdeviceptr y = word(1);
  OK(scale((CUfunction)kernel, y, 1));
  EQUAL(fetch(y), 2);
  OK(scale((CUfunction)kernel, 0, 1));
  EQUAL(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
  OK(cuCtxPopCurrent(&popped) || cuCtxDestroy(popped));
  OK(cuCtxGetCurrent(&popped));
  TRUE(popped == primary);
  OK(scale((CUfunction)kernel, x, 1));
  EQUAL(fetch(x), 7);
  EQUAL(cuMemFree(y), CUDA_ERROR_INVALID_VALUE);
}

CASE(linking) {
  begin();
  std::string caller = file("caller.ptx");
  CUlinkState state;
  void *image;
  size_t size;
  OK(cuLinkCreate(0, nullptr, nullptr, &state));
  OK(cuLinkAddData(state, CU_JIT_INPUT_PTX, caller.data(), caller.size() + 1, "", 0, 0, 0));
  OK(cuLinkAddFile(state, CU_JIT_INPUT_CUBIN, "callee.cubin", 0, nullptr, nullptr));
  OK(cuLinkComplete(state, &image, &size));
  CUfunction function = load(image, "through");
  OK(cuLinkDestroy(state));
  CUdeviceptr x = word(4);
  OK(scale(function, x, 3));
  EQUAL(fetch(x), 3 * 4 * 4);
}

CASE(virtual_memory) {
  begin();
  CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED};
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle first, second, again;
  CUdeviceptr start;
  size_t size;
  int descriptor, pair[2] = {3, 4};
  OK(cuMemGetAllocationGranularity(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  OK(cuMemAddressReserve(&start, 3 * size, 0, 0, 0));
  OK(cuMemCreate(&first, size, &properties, 0) || cuMemCreate(&second, size, &properties, 0));
  OK(cuMemExportToShareableHandle(&descriptor, second, properties.requestedHandleTypes, 0));
  OK(cuMemImportFromShareableHandle(&again, (void *)(size_t)descriptor, properties.requestedHandleTypes));
  int n = 0;
  for (auto each : {first, second, again})
    OK(cuMemMap(start + size * n++, size, 0, each, 0) || cuMemRelease(each));
  EQUAL(cuMemsetD8(start, 0, 1), CUDA_ERROR_INVALID_VALUE);
  OK(cuMemSetAccess(start, 3 * size, &access, 1));
  OK(cuMemcpyHtoD(start + size - 4, pair, 8));
  OK(scale(load(file("kernels.cubin").c_str()), start + 2 * size, 5));
  EQUAL(fetch(start + size - 4) * 100 + fetch(start + size), 340);
  EQUAL(cuMemAddressFree(start, 3 * size), CUDA_ERROR_INVALID_VALUE);
  OK(cuMemUnmap(start, 3 * size) || cuMemAddressFree(start, 3 * size));
}

CASE(rows_and_words) {
  begin();
  CUdeviceptr rows;
  size_t pitch;
  short back[2][3] = {};
  OK(cuMemAllocPitch(&rows, &pitch, 8, 3, 4) || cuMemsetD2D16(rows, pitch, 0x0102, 4, 3));
  OK(cuMemsetD16(rows + 2 * pitch + 4, 9, 1));
  CUDA_MEMCPY2D copy = {};
  copy.srcMemoryType = CU_MEMORYTYPE_DEVICE, copy.srcDevice = rows, copy.srcPitch = pitch;
  copy.srcXInBytes = 2, copy.srcY = 1, copy.WidthInBytes = 4, copy.Height = 2;
  copy.dstMemoryType = CU_MEMORYTYPE_HOST, copy.dstHost = back, copy.dstPitch = 6;
  OK(cuMemcpy2D(&copy));
  TRUE(back[0][1] == 0x0102 && !back[0][2] && back[1][1] == 9);

  CUstream first, second;
  CUdeviceptr flag = word(0), x = word(0);
  OK(cuStreamCreate(&first, 0) || cuStreamCreate(&second, 0));
  OK(cuStreamWaitValue32(first, flag, 5, CU_STREAM_WAIT_VALUE_GEQ));
  OK(cuMemcpyDtoDAsync(x, flag, 4, first));
  OK(cuStreamWriteValue32(second, flag, 4, 0) || cuStreamSynchronize(second));
  EQUAL(cuStreamQuery(first), CUDA_ERROR_NOT_READY);
  OK(cuStreamWriteValue32(second, flag, 6, 0));
  EQUAL(fetch(x), 6);
}

CASE(the_best_block_size) {
  begin();
  int grid, block;
  CUfunction function = load(file("kernels.cubin").c_str());
  OK(cuOccupancyMaxPotentialBlockSize(&grid, &block, function, nullptr, 0, 0));
  EQUAL(block * 1000 + grid, 1024 * 1000 + 2 * 108);
  auto shared_for = [](int threads) -> size_t { return threads > 512 ? 1 << 20 : 0; };
  OK(cuOccupancyMaxPotentialBlockSize(&grid, &block, function, shared_for, 0, 0));
  EQUAL(block * 1000 + grid, 512 * 1000 + 4 * 108);
}

static void keep_message(void *kept, CUlogLevel level, char *message, size_t length) {
  if (level == CU_LOG_LEVEL_ERROR && strlen(message) == length) *(std::string *)kept = message;
}

CASE(the_log_says_why_a_call_failed) {
  begin();
  std::string kept;
  CUlogsCallbackHandle callback;
  CUdeviceptr x = word(3);
  long long wide = 0;
  EQUAL(cuLogsRegisterCallback(nullptr, &kept, &callback), CUDA_ERROR_INVALID_VALUE);
  OK(cuLogsRegisterCallback(keep_message, &kept, &callback));
  EQUAL(cuMemcpyHtoD(x, &wide, 8), CUDA_ERROR_INVALID_VALUE);
  TRUE(kept.find("(cuMemAlloc") != kept.npos);
  kept.clear();
  OK(cuLogsUnregisterCallback(callback));
  EQUAL(cuLogsUnregisterCallback(callback), CUDA_ERROR_INVALID_VALUE);
  EQUAL(cuMemcpyHtoD(x, &wide, 8), CUDA_ERROR_INVALID_VALUE);
  TRUE(kept.empty());
}

CASE(cupti_declines_at_once) {
  auto subscribe = (int (*)(void *, void *, void *))dlsym(RTLD_DEFAULT, "cuptiSubscribe");
  TRUE(subscribe && subscribe(nullptr, nullptr, nullptr));
}

struct Handles { CUipcMemHandle memory; CUipcEventHandle event; };

CASE(processes_share_memory_and_events) {
  begin();
  Handles handles;
  CUevent event;
  CUdeviceptr x = word(3);
  OK(cuEventCreate(&event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
  OK(cuIpcGetMemHandle(&handles.memory, x) || cuIpcGetEventHandle(&handles.event, event));
  OK(cuEventRecord(event, 0));
  char path[4096] = "";
  TRUE(readlink("/proc/self/exe", path, sizeof path) > 0);
  FILE *child = popen((std::string(path) + " _open_handles > /dev/null").c_str(), "w");
  fwrite(&handles, sizeof handles, 1, child);
  OK(pclose(child) || cuEventSynchronize(event));
  EQUAL(fetch(x), 30);
}

CASE(_open_handles) {
  begin();
  Handles handles;
  CUevent event;
  CUdeviceptr x;
  TRUE(fread(&handles, sizeof handles, 1, stdin));
  OK(cuIpcOpenMemHandle(&x, handles.memory, 1) || cuIpcOpenEventHandle(&event, handles.event));
  OK(cuStreamWaitEvent(0, event, 0) || scale(load(file("kernels.cubin").c_str()), x, 5));
  OK(cuEventRecord(event, 0) || cuIpcCloseMemHandle(x));
}
