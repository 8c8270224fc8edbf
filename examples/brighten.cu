struct Image {
  float *pixels;
  int width, height;
};

// One block for each row.
extern "C" __global__ void brighten(Image image, float amount) {
  int x = threadIdx.x, y = blockIdx.x;
  if (x < image.width && y < image.height) image.pixels[y * image.width + x] += amount;
}
