// What the study adds to kernels/: collectives, division, double precision, stacks and tensor cores.

extern "C" __global__ void prefix_sum(const int *in, int *out) {
    __shared__ int totals[8];
    int i = blockIdx.x * 256 + threadIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int sum = in[i];
    for (int distance = 1; distance < 32; distance *= 2) {
        int before = __shfl_up_sync(~0u, sum, distance);
        if (lane >= distance) sum += before;
    }
    if (lane == 31) totals[warp] = sum;
    __syncthreads();
    for (int earlier = 0; earlier < warp; earlier++) sum += totals[earlier];
    out[i] = sum;
}

// One warp to a row.
extern "C" __global__ void softmax(int columns, const float *in, float *out) {
    int start = (blockIdx.x * blockDim.y + threadIdx.y) * columns;
    float most = -INFINITY, sum = 0.0f;
    for (int j = threadIdx.x; j < columns; j += 32) most = fmaxf(most, in[start + j]);
    for (int flip = 16; flip; flip /= 2) most = fmaxf(most, __shfl_xor_sync(~0u, most, flip));
    for (int j = threadIdx.x; j < columns; j += 32) sum += expf(in[start + j] - most);
    for (int flip = 16; flip; flip /= 2) sum += __shfl_xor_sync(~0u, sum, flip);
    for (int j = threadIdx.x; j < columns; j += 32) out[start + j] = expf(in[start + j] - most) / sum;
}

extern "C" __global__ void bitonic_sort(int *keys) {
    __shared__ int own[256];
    int i = threadIdx.x;
    own[i] = keys[blockIdx.x * 256 + i];
    __syncthreads();
    for (int run = 2; run <= blockDim.x; run *= 2) {
        for (int distance = run / 2; distance; distance /= 2) {
            int other = i ^ distance;
            if (other > i && (own[i] > own[other]) == !(i & run)) {
                int held = own[i];
                own[i] = own[other];
                own[other] = held;
            }
            __syncthreads();
        }
    }
    keys[blockIdx.x * 256 + i] = own[i];
}

// Each thread sorts 12 keys on its stack, and keeps the middle one.
extern "C" __global__ void median(int n, const int *keys, int *middles) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, sorted[12];
#pragma unroll 1
    for (int count = 0; count < 12; count++) {
        int key = keys[count * n + i], place = count;
        for (; place > 0 && sorted[place - 1] > key; place--) sorted[place] = sorted[place - 1];
        sorted[place] = key;
    }
    middles[i] = sorted[6];
}

extern "C" __global__ void binary_search(int size, const int *sorted, const int *keys, int *places) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, key = keys[i], low = 0, high = size;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < key) low = middle + 1;
        else high = middle;
    }
    places[i] = low;
}

// One level of a breadth-first search.
extern "C" __global__ void frontier(int level, const int *starts, const int *edges, int *levels) {
    int node = blockIdx.x * blockDim.x + threadIdx.x;
    if (levels[node] != level) return;
    for (int j = starts[node]; j < starts[node + 1]; j++) atomicMin(&levels[edges[j]], level + 1);
}

extern "C" __global__ void euclid(const unsigned *first, const unsigned *second, unsigned *divisors) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned a = first[i], b = second[i];
    while (b) {
        unsigned rest = a % b;
        a = b;
        b = rest;
    }
    divisors[i] = a;
}

extern "C" __global__ void modular_power(unsigned exponent, unsigned long long modulus,
                                         unsigned long long *numbers) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned long long base = numbers[i], power = 1;
    for (; exponent; exponent /= 2) {
        if (exponent & 1) power = power * base % modulus;
        base = base * base % modulus;
    }
    numbers[i] = power;
}

// Angles on a sphere from one place to many, in double precision.
extern "C" __global__ void haversine(double latitude, double longitude, const double2 *places,
                                     double *angles) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    double2 place = places[i];
    double north = sin((place.x - latitude) / 2), east = sin((place.y - longitude) / 2);
    angles[i] = 2 * asin(sqrt(north * north + cos(latitude) * cos(place.x) * east * east));
}

// Each thread keeps a 6 by 6 tile of the product, in too few registers.
extern "C" __global__ void __maxnreg__(40) matmul_spilling(int n, const float *a, const float *b,
                                                           float *c) {
    int row = 6 * (blockIdx.y * blockDim.y + threadIdx.y);
    int column = 6 * (blockIdx.x * blockDim.x + threadIdx.x);
    float sums[36] = {};
#pragma unroll 1
    for (int k = 0; k < n; k++)
        for (int j = 0; j < 36; j++) sums[j] += a[(row + j / 6) * n + k] * b[k * n + column + j % 6];
    for (int j = 0; j < 36; j++) c[(row + j / 6) * n + column + j % 6] = sums[j];
}

// Each warp makes a 16 by 8 tile of a times b's transpose. A word holds two halves.
extern "C" __global__ void matmul_tensor(int n, const unsigned *a, const unsigned *b, float2 *c) {
    int group = threadIdx.x / 4, place = threadIdx.x % 4, words = n / 2;
    int row = 16 * blockIdx.y + group, column = 8 * blockIdx.x;
    float2 upper = {}, lower = {};
    for (int k = place; k - place < words; k += 4)
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
            " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(upper.x), "+f"(upper.y), "+f"(lower.x), "+f"(lower.y)
            : "r"(a[row * words + k]), "r"(a[(row + 8) * words + k]),
              "r"(b[(column + group) * words + k]));
    c[row * words + column / 2 + place] = upper;
    c[(row + 8) * words + column / 2 + place] = lower;
}
