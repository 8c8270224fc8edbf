-- Gravity between all pairs of bodies. A body is a record with x, y, z and mass.
local gpu = require "warplift"

local function pull(body, other, softening)
  local dx, dy, dz = other.x - body.x, other.y - body.y, other.z - body.z
  local inverse = 1 / math.sqrt(dx * dx + dy * dy + dz * dz + softening)
  local strength = other.mass * inverse * inverse * inverse
  return strength * dx, strength * dy, strength * dz
end

local function nbody(softening, bodies, accelerations)
  local i = gpu.global_id()
  if i > #bodies then return end
  local x, y, z = 0, 0, 0
  for _, other in ipairs(bodies) do
    local dx, dy, dz = pull(bodies[i], other, softening)
    x, y, z = x + dx, y + dy, z + dz
  end
  accelerations[i] = { x = x, y = y, z = z }
end

if arg then
  local bodies = { { x = 0, y = 0, z = 0, mass = 100 }, { x = 3, y = 4, z = 0, mass = 1 } }
  local accelerations = gpu.array({ x = "f64", y = "f64", z = "f64" }, #bodies)
  gpu.launch(nbody, #bodies, 1e-9, bodies, accelerations)
  for _, a in ipairs(accelerations) do print(("%.3f %.3f %.3f"):format(a.x, a.y, a.z)) end
end

return { nbody = nbody }
