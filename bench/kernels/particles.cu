typedef struct {
    float x, y, z, vx, vy, vz;
} Particle;

extern "C" __global__ void particles(int n, float step, Particle *all) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    all[i].vy -= 9.8f * step;
    all[i].x += all[i].vx * step;
    all[i].y += all[i].vy * step;
    all[i].z += all[i].vz * step;
}
