// Reads a row of a texture at every half texel, and writes it to a surface.
extern "C" __global__ void resample(cudaTextureObject_t source, cudaSurfaceObject_t target) {
  int x = threadIdx.x, y = blockIdx.x;
  surf2Dwrite(tex2D<float>(source, 0.5f + x / 2.0f, 0.5f + y), target, x * sizeof(float), y);
}
