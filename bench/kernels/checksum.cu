// A CRC of each message, a byte at a time, from a table.
extern "C" __global__ void checksum(int n, int length, const unsigned *table,
                                    const unsigned char *bytes, unsigned *sums) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned sum = ~0u;
    for (int j = 0; j < length; j++) sum = table[(sum ^ bytes[i * length + j]) & 255] ^ sum >> 8;
    sums[i] = ~sum;
}
