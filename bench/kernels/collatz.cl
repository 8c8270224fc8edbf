// The steps that each number takes to reach 1.
__kernel void collatz(int n, __global int *steps) {
    size_t i = get_global_id(0);
    if (i >= n) return;
    int count = 0;
    for (long x = i + 1; x != 1; count++) x = x % 2 ? 3 * x + 1 : x / 2;
    steps[i] = count;
}
