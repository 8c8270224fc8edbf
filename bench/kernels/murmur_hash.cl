// MurmurHash3's finaliser, applied `rounds` times with the round's number mixed in.
__kernel void murmur_hash(int n, int rounds, __global const uint *keys,
                          __global uint *hashes) {
    size_t i = get_global_id(0);
    if (i >= n) return;
    uint h = keys[i];
    for (int r = 0; r < rounds; r++) {
        h += r;
        h = (h ^ (h >> 16)) * 0x85ebca6bu;
        h = (h ^ (h >> 13)) * 0xc2b2ae35u;
        h ^= h >> 16;
    }
    hashes[i] = h;
}
