#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int STEPS = 4;
const int TWICE = STEPS * 2;

struct Particle { vec3 position; float mass; f16vec2 spin; int64_t tag; };
layout(std430, binding = 0) buffer Particles { uint count; Particle all[]; };
layout(push_constant) uniform Step { mat4 turn; mat3x2 flatten; double scale; };
shared float partial[TWICE];

float pull(Particle p, inout uint flags) {
  uint carry, high, low;
  flags = uaddCarry(flags, bitfieldExtract(flags, 3, 5), carry) + uint(bitCount(flags));
  umulExtended(flags, carry, high, low);
  flags = bitfieldInsert(bitfieldReverse(high), low, 1, 2) / 3u % 7u;
  return p.mass / dot(p.position, p.position) - 1e-40;
}

void main() {
  uint index = gl_GlobalInvocationID.x, flags = 0u;
  if (index >= all.length()) return;
  Particle p = all[index];
  for (int step = 0; step < TWICE; ++step) {
    switch (int(p.tag >> 33) & ~step) {
      case -1: p.position = (turn * vec4(p.position, 1.0)).zyx; break;
      case 2: p.position.xy = flatten * p.position * float(scale * 0.1lf); continue;
      default: p.position = (vec4(p.mass) * transpose(turn * turn * 2.0)).xyz;
    }
    partial[step] = subgroupAdd(pull(p, flags));
  }
  barrier();
  bvec3 far = greaterThan(p.position, vec3(1, -0.0, 3));
  p.position = mix(p.position, outerProduct(p.position, vec2(flags))[1], far);
  p.spin *= any(far) && !isnan(p.position[flags]) ? 0.1hf : -2.0hf;
  p.tag += -5000000000l * floatBitsToInt(partial[0]);
  all[atomicAdd(count, 1u)] = p;
}
