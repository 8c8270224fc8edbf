// A CRC of each message, a byte at a time, from a table.
__kernel void checksum(int n, int length, __global const uint *table, __global const uchar *bytes,
                       __global uint *sums) {
    size_t i = get_global_id(0);
    if (i >= n) return;
    uint sum = ~0u;
    for (int j = 0; j < length; j++) sum = table[(sum ^ bytes[i * length + j]) & 255] ^ sum >> 8;
    sums[i] = ~sum;
}
