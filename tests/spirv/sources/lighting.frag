#version 450
layout(binding = 0) uniform sampler2D albedo;
layout(binding = 1) uniform sampler2DShadow shadows;
layout(binding = 2, rgba8) uniform writeonly image2D seen;
layout(location = 0) in vec2 place;
layout(location = 1) centroid in vec3 normal;
layout(location = 0) out vec4 colour;

// "Größe" and \ are here for the copy of this text in the module.
void main() {
  vec4 base = textureGradOffset(albedo, place, dFdx(place), dFdy(place), ivec2(1, -1));
  if (base.a < 0.5) discard;
  float lit = texture(shadows, vec3(place, gl_FragCoord.z), 0.25);
  colour = base * max(dot(normalize(normal), vec3(0.6, 0.8, 0)), lit);
  imageStore(seen, ivec2(gl_FragCoord.xy), colour);
}
