// MurmurHash3's finaliser, applied `rounds` times with the round's number mixed in.
extern "C" __global__ void murmur_hash(int n, int rounds, const unsigned *keys, unsigned *hashes) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned h = keys[i];
    for (int r = 0; r < rounds; r++) {
        h += r;
        h = (h ^ (h >> 16)) * 0x85ebca6bu;
        h = (h ^ (h >> 13)) * 0xc2b2ae35u;
        h ^= h >> 16;
    }
    hashes[i] = h;
}
