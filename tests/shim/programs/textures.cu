// Arrays, textures and surfaces, through both interfaces. The expected values are NVIDIA's rules.
#include <cuda.h>
#include <numeric>

enum How { FETCH, FLAT, LAYER, LEVEL, CUBE, SOLID };
__global__ void look_up(How how, cudaTextureObject_t t, float x, float y, float z, float *out) {
  switch (how) {
    case FETCH: *out = tex1Dfetch<float>(t, (int)x); break;
    case FLAT: *out = tex2D<float>(t, x, y); break;
    case LAYER: *out = tex2DLayered<float>(t, x, y, (int)z); break;
    case LEVEL: *out = tex2DLod<float>(t, x, y, z); break;
    case CUBE: *out = texCubemap<float>(t, x, y, z); break;
    case SOLID: *out = tex3D<float>(t, x, y, z); break;
  }
}
__global__ void negate(cudaSurfaceObject_t surface, int x, int y) {
  surf2Dwrite(-surf2Dread<float>(surface, 4 * x, y), surface, 4 * x, y);
}

static float *result() {
  float *made;
  OK(cudaMallocManaged(&made, 4));
  return made;
}
static float at(How how, cudaTextureObject_t texture, float x, float y = 0, float z = 0) {
  float *out = result();
  look_up<<<1, 1>>>(how, texture, x, y, z, out);
  OK(cudaDeviceSynchronize());
  return *out;
}

static const cudaChannelFormatDesc FLOATS = {32, 0, 0, 0, cudaChannelFormatKindFloat};
static std::vector<float> counting(size_t count, float first = 0) {
  std::vector<float> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}
static cudaMemcpy3DParms into(cudaArray_t array, float *source, size_t w, size_t h, size_t d) {
  cudaMemcpy3DParms copy = {};
  copy.dstArray = array, copy.srcPtr = {source, 4 * w, w, h}, copy.extent = {w, h, d};
  copy.kind = cudaMemcpyHostToDevice;
  return copy;
}
static cudaArray_t fill(cudaArray_t array, float first = 0) {
  cudaExtent size;
  OK(cudaArrayGetInfo(nullptr, &size, nullptr, array));
  size_t h = size.height + !size.height, d = size.depth + !size.depth;
  auto values = counting(size.width * h * d, first);
  auto copy = into(array, values.data(), size.width, h, d);
  OK(cudaMemcpy3D(&copy));
  return array;
}
// Its texels count from 0.
static cudaArray_t new_array(size_t w, size_t h, size_t d = 0, unsigned flags = 0) {
  cudaArray_t array;
  OK(cudaMalloc3DArray(&array, &FLOATS, {w, h, d}, flags));
  return fill(array);
}
static float texel(cudaArray_t array, size_t x, size_t y, size_t z = 0) {
  float value;
  cudaMemcpy3DParms copy = {};  // its kind says "host to host", which an array overrules
  copy.srcArray = array, copy.srcPos = {x, y, z}, copy.dstPtr = {&value, 4, 1, 1};
  copy.extent = {1, 1, 1};
  OK(cudaMemcpy3D(&copy));
  return value;
}
static cudaResourceDesc over(cudaArray_t array) {
  cudaResourceDesc resource = {cudaResourceTypeArray};
  resource.res.array.array = array;
  return resource;
}
static cudaResourceDesc over(float *memory, size_t count) {
  cudaResourceDesc resource = {cudaResourceTypeLinear};
  resource.res.linear = {memory, FLOATS, 4 * count};
  return resource;
}
static cudaTextureObject_t texture(cudaResourceDesc resource, cudaTextureDesc how = {},
                                   cudaResourceViewDesc *view = nullptr) {
  cudaTextureObject_t made;
  OK(cudaCreateTextureObject(&made, &resource, &how, view));
  return made;
}
static cudaError_t refusal(cudaResourceDesc resource, cudaTextureDesc how = {}) {
  cudaTextureObject_t made;
  return cudaCreateTextureObject(&made, &resource, &how, nullptr);
}
static float *on_device(size_t count) {
  float *made;
  OK(cudaMalloc(&made, 4 * count));
  OK(cudaMemcpy(made, counting(count).data(), 4 * count, cudaMemcpyDefault));
  return made;
}

CASE(shapes_and_formats) {
  cudaArray_t array;
  auto make = [&](cudaExtent size, unsigned flags = 0, cudaChannelFormatDesc format = FLOATS) {
    return cudaMalloc3DArray(&array, &format, size, flags);
  };
  EQUAL(make({0, 0, 0}), cudaErrorInvalidValue);
  EQUAL(make({4, 0, 2}), cudaErrorInvalidValue);
  EQUAL(make({4, 5, 6}, cudaArrayCubemap), cudaErrorInvalidValue);
  EQUAL(make({4, 4, 12}, cudaArrayCubemap), cudaErrorInvalidValue);
  EQUAL(make({4, 4, 4}, cudaArrayTextureGather), cudaErrorInvalidValue);
  EQUAL(make({4, 4, 2049}, cudaArrayLayered), cudaErrorInvalidValue);
  EQUAL(make({1 << 16, 0, 0}, cudaArraySurfaceLoadStore), cudaErrorInvalidValue);
  OK(make({1 << 16, 0, 0}) || make({1, 1, 32768}) || make({4, 0, 2}, cudaArrayLayered));
  EQUAL(make({4, 4, 0}, 0, {8, 8, 8, 0, cudaChannelFormatKindSigned}),
        cudaErrorInvalidChannelDescriptor);
  EQUAL(make({4, 4, 0}, 0, {8, 0, 0, 0, cudaChannelFormatKindFloat}),
        cudaErrorInvalidChannelDescriptor);
  EQUAL(make({4, 4, 0}, 0, {8, 8, 8, 8, cudaChannelFormatKindUnsignedBlockCompressed1}),
        cudaErrorNotSupported);

  OK(make({4, 4, 12}, cudaArrayCubemap | cudaArrayLayered, cudaCreateChannelDesc<short2>()));
  cudaChannelFormatDesc format;
  OK(cudaGetChannelDesc(&format, array));
  TRUE(format.x == 16 && format.y == 16 && !format.z && format.f == cudaChannelFormatKindSigned);
  CUDA_ARRAY3D_DESCRIPTOR is;
  OK(cuArray3DGetDescriptor(&is, (CUarray)array));
  TRUE(is.Depth == 12 && is.Format == CU_AD_FORMAT_SIGNED_INT16 && is.NumChannels == 2);
  EQUAL(is.Flags, CUDA_ARRAY3D_CUBEMAP | CUDA_ARRAY3D_LAYERED);
  OK(cudaFreeArray(array) || cudaFreeArray(nullptr));
  EQUAL(cudaFreeArray(array), cudaErrorInvalidResourceHandle);
}

CASE(copies_of_rows) {
  cudaArray_t a = new_array(5, 4), b = new_array(5, 4);
  float seen[6] = {}, *device = on_device(100);
  OK(cudaMemcpy2DToArrayAsync(a, 4, 1, device + 50, 40, 8, 2, cudaMemcpyDeviceToDevice));
  OK(cudaMemcpy2DFromArray(seen, 12, a, 0, 1, 12, 2, cudaMemcpyDeviceToHost));
  TRUE(std::vector<float>(seen, seen + 6) == std::vector<float>({5, 50, 51, 10, 60, 61}));
  OK(cudaMemcpy2DArrayToArray(b, 12, 2, a, 4, 1, 8, 2));
  TRUE(texel(b, 2, 3) == 17 && texel(b, 3, 2) == 50 && texel(b, 4, 3) == 61);
  OK(cudaMemcpyToArray(b, 16, 0, device + 70, 12, cudaMemcpyDefault));  // on into the next row
  OK(cudaMemcpyFromArray(seen, b, 0, 1, 12, cudaMemcpyDefault));
  TRUE(seen[0] == 71 && seen[1] == 72 && seen[2] == 7);
  EQUAL(cudaMemcpy2DToArray(a, 16, 0, device, 8, 8, 1, cudaMemcpyDefault), cudaErrorInvalidValue);
  EQUAL(cudaMemcpyToArray(a, 0, 3, device, 24, cudaMemcpyDefault), cudaErrorInvalidValue);
  EQUAL(cudaMemcpyToArray(a, 0, 0, seen, 4, cudaMemcpyDeviceToHost),
        cudaErrorInvalidMemcpyDirection);
}

CASE(copies_of_boxes) {
  cudaArray_t solid = new_array(3, 4, 5);
  auto values = counting(8, 100);
  auto copy = into(solid, values.data(), 2, 2, 2);
  copy.dstPos = {1, 2, 3};
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t executable;
  OK(cudaGraphCreate(&graph, 0) || cudaGraphAddMemcpyNode(&node, graph, nullptr, 0, &copy));
  OK(cudaGraphInstantiate(&executable, graph) || cudaGraphLaunch(executable, 0));
  TRUE(texel(solid, 2, 3, 4) == 107 && texel(solid, 1, 3, 3) == 102 && texel(solid, 0, 3, 4) == 57);
  cudaMemcpy3DParms kept;
  OK(cudaGraphMemcpyNodeGetParams(node, &kept));
  TRUE(kept.dstArray == solid && kept.dstPos.x == 1 && kept.dstPos.z == 3 && !kept.dstPtr.ptr);
  TRUE(kept.extent.width == 2 && kept.kind == cudaMemcpyHostToDevice);
  copy.dstPos.z = 4;
  EQUAL(cudaMemcpy3D(&copy), cudaErrorInvalidValue);
#if CUDART_VERSION >= 13000
  cudaMemcpy3DBatchOp batch = {{cudaMemcpyOperandTypePointer}, {cudaMemcpyOperandTypeArray}};
  batch.src.op.ptr = {on_device(100), 10, 3}, batch.dst.op.array = {solid, {1, 0, 0}};
  batch.extent = {2, 2, 2}, batch.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
  OK(cudaMemcpy3DBatchAsync(1, &batch, 0, cudaStreamPerThread) || cudaDeviceSynchronize());
  TRUE(texel(solid, 2, 1, 1) == 41);
#endif
}

CASE(each_kind_of_resource) {
  TRUE(at(FETCH, texture(over(on_device(9), 8)), 7) == 7);
  TRUE(at(FETCH, texture(over(on_device(9), 8)), 8) == 0);
  cudaResourceDesc rows = {cudaResourceTypePitch2D};
  rows.res.pitch2D = {on_device(32), FLOATS, 3, 2, 64};
  TRUE(at(FLAT, texture(rows), 9, 1.5) == 18);
  TRUE(at(SOLID, texture(over(new_array(2, 3, 4))), 1.5, 2.5, 2.5) == 17);
  TRUE(at(LAYER, texture(over(new_array(2, 2, 3, cudaArrayLayered))), 1.5, 0.5, 2) == 9);
  TRUE(at(CUBE, texture(over(new_array(1, 1, 6, cudaArrayCubemap))), 0, -1, 0) == 3);

  cudaResourceDesc back;
  OK(cudaGetTextureObjectResourceDesc(&back, texture(rows)));
  TRUE(back.resType == rows.resType && back.res.pitch2D.devPtr == rows.res.pitch2D.devPtr);
  TRUE(back.res.pitch2D.pitchInBytes == 64 && back.res.pitch2D.desc.x == 32);
  EQUAL(refusal(over(on_device(9) + 1, 8)), cudaErrorInvalidValue);
  EQUAL(refusal(over(on_device(9), 10)), cudaErrorInvalidValue);
  rows.res.pitch2D.pitchInBytes = 48;
  EQUAL(refusal(rows), cudaErrorInvalidValue);
}

CASE(sampling) {
  cudaTextureDesc how = {{cudaAddressModeWrap, cudaAddressModeBorder}, cudaFilterModeLinear}, back;
  how.normalizedCoords = 1, how.borderColor[0] = 100;
  cudaTextureObject_t made = texture(over(new_array(4, 2)), how);
  TRUE(at(FLAT, made, 1, 0.25) == 1.5 && at(FLAT, made, 0.125, 1) == 52);
  OK(cudaGetTextureObjectTextureDesc(&back, made) || memcmp(&back, &how, sizeof how));
  CUDA_TEXTURE_DESC same;
  OK(cuTexObjectGetTextureDesc(&same, made));
  EQUAL(same.flags, CU_TRSF_READ_AS_INTEGER | CU_TRSF_NORMALIZED_COORDINATES);

  cudaArray_t bytes;
  auto format = cudaCreateChannelDesc<unsigned char>();
  OK(cudaMallocArray(&bytes, &format, 1, 1));
  OK(cudaMemcpyToArray(bytes, 0, 0, "\x33", 1, cudaMemcpyHostToDevice));
  EQUAL(refusal(over(bytes), how), cudaErrorInvalidFilterSetting);
  how.readMode = cudaReadModeNormalizedFloat;
  TRUE(at(FLAT, texture(over(bytes), how), 0.5, 0.5) == 0.2f);
}

CASE(mipmaps_and_views) {
  cudaResourceDesc resource = {cudaResourceTypeMipmappedArray};
  auto &mipmap = resource.res.mipmap.mipmap;
  cudaArray_t level;
  OK(cudaMallocMipmappedArray(&mipmap, &FLOATS, {4, 2, 0}, 9));
  for (int n = 0; n < 3; n++) OK(cudaGetMipmappedArrayLevel(&level, mipmap, n) || !fill(level, 100 * n));
  EQUAL(cudaGetMipmappedArrayLevel(&level, mipmap, 3), cudaErrorInvalidValue);
  TRUE(cudaFreeArray(level));
  cudaTextureDesc how = {};
  how.normalizedCoords = 1, how.maxMipmapLevelClamp = 2, how.mipmapFilterMode = cudaFilterModeLinear;
  TRUE(at(LEVEL, texture(resource, how), 0.9, 0.9, 0.5) == (7 + 101) / 2);
  cudaResourceViewDesc view = {cudaResViewFormatFloat1, 4, 2, 0, 1, 2}, back;
  cudaTextureObject_t seen = texture(resource, how, &view);
  TRUE(at(LEVEL, seen, 0.9, 0.9, 1) == 200);
  OK(cudaGetTextureObjectResourceViewDesc(&back, seen));
  TRUE(back.firstMipmapLevel == 1 && back.width == 4);
  OK(cudaFreeMipmappedArray(mipmap));
  EQUAL(cudaArrayGetInfo(nullptr, nullptr, nullptr, level), cudaErrorInvalidResourceHandle);
  view = {cudaResViewFormatFloat1, 2, 2, 4, 0, 0, 1, 2};
  TRUE(at(LAYER, texture(over(new_array(2, 2, 4, cudaArrayLayered)), {}, &view), 0, 0, 1) == 8);
}

CASE(through_the_driver) {
  OK(cudaFree(nullptr));
  CUDA_ARRAY_DESCRIPTOR flat = {4, 0, CU_AD_FORMAT_FLOAT, 1}, square = {2, 2, CU_AD_FORMAT_FLOAT, 1};
  CUarray row, other, array;
  OK(cuArrayCreate(&row, &flat) || cuArrayCreate(&other, &flat) || cuArrayCreate(&array, &square));
  float seen[4];
  OK(cuMemcpyDtoA(row, 0, (CUdeviceptr)on_device(4), 16) || cuMemcpyHtoA(other, 0, counting(4, 7).data(), 16));
  OK(cuMemcpyAtoA(row, 8, other, 4, 8) || cuMemcpyAtoH(seen, row, 0, 16));
  CUDA_MEMCPY2D copy = {};  // with no pitch, the rows are dense
  copy.srcMemoryType = CU_MEMORYTYPE_HOST, copy.srcHost = seen, copy.WidthInBytes = 8, copy.Height = 2;
  copy.dstMemoryType = CU_MEMORYTYPE_ARRAY, copy.dstArray = array;
  OK(cuMemcpy2D(&copy));
  CUDA_RESOURCE_DESC resource = {CU_RESOURCE_TYPE_ARRAY, {{array}}}, back;
  CUDA_TEXTURE_DESC how = {};
  CUsurfObject surface;
  CUtexObject made;
  OK(cuSurfObjectCreate(&surface, &resource) || cuTexObjectCreate(&made, &resource, &how, nullptr));
  OK(cuSurfObjectGetResourceDesc(&back, surface) || back.res.array.hArray != array);
  EQUAL(cuTexObjectDestroy(surface), CUDA_ERROR_INVALID_VALUE);
  negate<<<1, 1>>>(surface, 1, 1);
  OK(cuSurfObjectDestroy(surface));  // which does not harm what has been launched
  TRUE(at(FLAT, made, 1, 1) == -9 && at(FLAT, made, 1, 0) == 1);
  OK(cuTexObjectDestroy(made) || cuArrayDestroy(array));
  EQUAL(cuTexObjectDestroy(made), CUDA_ERROR_INVALID_VALUE);
}

static void faults(How how, cudaTextureObject_t texture) {
  look_up<<<1, 1>>>(how, texture, 0, 0, 0, result());
  TRUE(cudaDeviceSynchronize());
  OK(cudaDeviceReset());
}
CASE(what_is_gone_faults) {
  cudaArray_t array = new_array(2, 2);
  cudaTextureObject_t of_array = texture(over(array)), of_context = texture(over(on_device(1), 1));
  OK(cudaFreeArray(array));
  faults(FLAT, of_array);
  faults(FETCH, of_context);
  cudaTextureObject_t destroyed = texture(over(on_device(1), 1));
  OK(cudaDestroyTextureObject(destroyed));
  faults(FETCH, destroyed);
}
