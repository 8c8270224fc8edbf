-- Whole programs that map over plain tables 20 times. Each gives a sum of its last results.
--   warplift lua bench/lua_programs.lua NAME SIZE kernels
-- With `loops` in place of `kernels`, it is plain Lua.
local name, size, way = ...
size = tonumber(size)

local function list(make)
  local made = {}
  for i = 1, size do made[i] = make(i) end
  return made
end

local function wave(i) return i * 0.618 % 1 end

local function map(f, xs, ys)
  local out = {}
  if ys then
    for i = 1, #xs do out[i] = f(xs[i], ys[i]) end
  else
    for i = 1, #xs do out[i] = f(xs[i]) end
  end
  return out
end
if way == "kernels" then map = require("warplift").map end

local programs = {}

-- One multiplication and one addition for each element: the least that a kernel can be given.
function programs.saxpy()
  local xs, ys = list(wave), list(wave)
  for step = 1, 20 do ys = map(function(x, y) return x / step + y end, xs, ys) end
  return ys
end

function programs.polynomial()
  local xs = list(wave)
  for _ = 1, 20 do xs = map(function(x) return ((0.25 * x - 0.5) * x + 0.75) * x + 0.125 end, xs) end
  return xs
end

function programs.signal()
  local xs = list(wave)
  for step = 1, 20 do
    local phase = step / 10
    xs = map(function(x) return math.sin(x + phase) * math.exp(-x * x) + math.sqrt(x * x + 1) end, xs)
  end
  return xs
end

function programs.collatz()
  local ns = list(function(i) return i end)
  local function step(n) return n % 2 == 0 and n // 2 or 3 * n + 1 end
  for _ = 1, 20 do ns = map(step, ns) end
  return ns
end

-- Records: the distance from each point to the nearest of eight centres, which move.
function programs.nearest()
  size = size // 5
  local points, distances = list(function(i) return { x = wave(i), y = wave(i * i) } end), nil
  for step = 1, 20 do
    local centres = {}
    for k = 1, 8 do centres[k] = { x = wave(k + step), y = wave(k * step) } end
    distances = map(function(p)
      local best = math.huge
      for _, c in ipairs(centres) do best = math.min(best, (p.x - c.x) ^ 2 + (p.y - c.y) ^ 2) end
      return math.sqrt(best)
    end, points)
  end
  return distances
end

local sum = 0
for _, x in ipairs(programs[name]()) do sum = sum + x end
print(sum)
