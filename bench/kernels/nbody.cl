// A body is its position in x, y and z, and its mass in w.
__kernel void nbody(int n, float softening, __global const float4 *bodies,
                    __global float4 *accelerations) {
    int i = get_global_id(0);
    if (i >= n) return;
    float4 self = bodies[i];
    float ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (int j = 0; j < n; j++) {
        float4 other = bodies[j];
        float dx = other.x - self.x;
        float dy = other.y - self.y;
        float dz = other.z - self.z;
        float inverse = rsqrt(dx * dx + dy * dy + dz * dz + softening);
        float pull = other.w * inverse * inverse * inverse;
        ax += pull * dx;
        ay += pull * dy;
        az += pull * dz;
    }
    accelerations[i] = (float4)(ax, ay, az, 0.0f);
}
