typedef struct {
    float x, y, z, vx, vy, vz;
} Particle;

__kernel void particles(int n, float step, __global Particle *all) {
    size_t i = get_global_id(0);
    if (i >= n) return;
    all[i].vy -= 9.8f * step;
    all[i].x += all[i].vx * step;
    all[i].y += all[i].vy * step;
    all[i].z += all[i].vz * step;
}
