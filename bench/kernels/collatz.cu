// The steps that each number takes to reach 1.
extern "C" __global__ void collatz(int n, int *steps) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int count = 0;
    for (long x = i + 1; x != 1; count++) x = x % 2 ? 3 * x + 1 : x / 2;
    steps[i] = count;
}
