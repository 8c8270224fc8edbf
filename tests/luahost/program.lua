-- A program that checks its launches against the same functions, called in plain Lua.
local gpu = require "warplift"
local checks = require "checks"
local same, list, fails = checks.same, checks.list, checks.fails

local numbers = list(1000, function(n) return n * 7 % 101 - 50 end)
local function add(a, b) return a + b end

do -- upvalues, as they are at each launch
  local gain, settings = 2, { bias = 1 }
  local function scaled(x) return x * gain + settings.bias end
  for _, next_gain in ipairs { 3, 4, 0.5, 5 } do
    same(gpu.map(scaled, numbers), list(#numbers, function(n) return scaled(numbers[n]) end))
    gain, settings.bias = next_gain, settings.bias + 1
  end
  local function multiplier(factor) return function(x) return x * factor end end
  same({ gpu.map(multiplier(2), { 1, 2 }), gpu.map(multiplier(3), { 1, 2 }) }, { { 2, 4 }, { 3, 6 } })
end

do -- map
  same(gpu.map(add, { 1, 2.5 }, { 10, 20 }), { 11, 22.5 })
  same(gpu.map(function(x, limit) return x > limit end, { 1, 5 }, 3), { false, true })
  same(gpu.map(math.sqrt, { 4, 9 }), { 2.0, 3.0 })
  same(gpu.map(function(p) return p.x * p.y end, { { x = 2, y = 3 } }), { 6 })
  same(gpu.map(function(row) return row[1] + #row end, { { 1, 2 }, { 3, 4 } }), { 3, 5 })
  same(gpu.map(add, {}, {}), {})
  local halves = gpu.map(function(x) return x / 2 end, gpu.array("f32", { 1, 3 }))
  same({ tostring(halves), halves:totable() }, { "f32[2]", { 0.5, 1.5 } })
  fails("one length", gpu.map, add, { 1 }, { 1, 2 })
end

do -- reduce
  local sum = 0
  for _, x in ipairs(numbers) do sum = sum + x end
  same(gpu.reduce(add, numbers), sum)
  same(gpu.reduce(add, gpu.array("i32", numbers), 0.5), sum + 0.5)
  same(gpu.reduce(math.max, numbers), 50)
  same(gpu.reduce(function(_, last) return last end, numbers), numbers[#numbers])
  same(gpu.reduce(add, {}, 7), 7)
  same(gpu.reduce(function(a, b) return a or b end, { false, true, false }), true)
end

do -- records, as results
  local function describe(x) return { value = x, half = { exact = x % 2 == 0, size = x / 2 } } end
  same(gpu.map(describe, numbers), list(#numbers, function(n) return describe(numbers[n]) end))
  local typed = gpu.map(describe, gpu.array("i32", { 3, 4 }))
  same(typed:totable(), { describe(3), describe(4) })
  typed[1].half.size = 0.25
  same(typed[1].half.size, 0.25)
  fails("cannot be a list", gpu.map, function(row) return row end, { { 1 } })
  fails("cannot grow", gpu.launch, function(t) t[1] = { x = 1 } end, 1, {})

  local places = list(#numbers, function(n) return { value = numbers[n], at = n } end)
  local function higher(a, b) return b.value > a.value and b or a end
  local function tally(a, b) return { value = a.value + b.value, at = math.max(a.at, b.at) } end
  for _, combine in ipairs { higher, tally } do
    local total = { value = 0.5, at = 0 }
    for _, place in ipairs(places) do total = combine(total, place) end
    same(gpu.reduce(combine, places, { value = 0.5, at = 0 }), total)
  end
  same(gpu.reduce(higher, {}, places[1]), places[1])
  same({ gpu.reduce(add, 7, { 1, 2 }), gpu.reduce(add, 7, {}) }, { 10, 7 })
end

do -- launch, on tables that are passed or captured
  local squares = list(300, function() return 0 end)
  gpu.launch(function() squares[gpu.global_id()] = gpu.global_id() ^ 2 end, #squares)
  same(squares, list(300, function(n) return n ^ 2 end))

  local mixed = { 1, 2, 3 }
  gpu.launch(function(t) t[2] = t[2] / 4 end, 1, mixed)
  same(mixed, { 1, 0.5, 3 })

  local grid, points = { { 0, 0, 0 }, { 0, 0, 0 } }, { { x = 1, name = "kept" }, { x = 2 } }
  local first = points[1]
  gpu.launch(function(g, p)
    local x, y = gpu.global_id("x"), gpu.global_id("y")
    g[y][x] = 10 * y + x
    if x == 1 then p[y].x = p[y].x + 0.5 end
  end, { 3, 2 }, grid, points)
  same({ grid, first }, { { { 11, 12, 13 }, { 21, 22, 23 } }, { x = 1.5, name = "kept" } })
end

do -- typed arrays
  local bytes = gpu.array("u8", 2, 3)
  bytes[2][3] = 255
  same({ #bytes, #bytes[1], bytes[2][3], bytes[3] == nil }, { 2, 3, 255, true })
  same(gpu.array(gpu.f32, bytes):totable(), { { 0.0, 0.0, 0.0 }, { 0.0, 0.0, 255.0 } })
  fails("does not fit u8", function() bytes[1][1] = 256 end)
  fails("cannot grow", function() bytes[1][4] = 1 end)
  same({ gpu.u8(257), gpu.i32(-2.9), gpu.f32(0.1) }, { 1, -2, 13421773 / 2 ^ 27 })
end

do -- errors are Lua's own
  local kept = { 1, 2 }
  fails("program.lua:%d+: .*strings", gpu.map, function(x) return x .. "!" end, { 1 })
  fails("only inside a kernel", gpu.global_id)
  fails("needs a function", gpu.launch, 5, 1)
  fails("cannot grow", gpu.launch, function(t) t[gpu.global_id()] = 1 end, 3, {})
  fails("is nil", gpu.launch, function(t) t[1] = 9; t[2] = t[3] + 1 end, 1, kept)
  same(kept, { 1, 2 })
end

do -- a typed array's rows and records, outside a kernel
  local points = gpu.array({ x = "i32" }, { { x = 3 }, { x = 1 }, { x = 2 } })
  local rows, held = gpu.array("i32", { { 1, 2 }, { 3, 4 } }), points[1]
  assert(held == points[1] and held ~= points[2])
  table.sort(points, function(p, q) return p.x < q.x end)
  rows[1], rows[2] = rows[2], rows[1]
  same({ points:totable(), held.x }, { { { x = 1 }, { x = 2 }, { x = 3 } }, 3 })
  same(rows:totable(), { { 3, 4 }, { 1, 2 } })
  fails("cannot change", function() held.x = 4 end)
  for key, value in pairs(points[2]) do held = { key, value } end
  same(held, { "x", 2 })
  fails("a part of that array", gpu.launch, function(a, first) a[1] = a[2]; a[2] = first end, 1, points, points[1])
end

do -- u64 from 2^63 up
  local wide = gpu.array("u64", { 5, -1, 2 ^ 63 })
  same(gpu.map(function(x) return x // 4 end, wide):totable(), { 1, (1 << 62) - 1, 1 << 61 })
  fails("u64 18446744073709551615", function() return wide[2] end)
  fails("u64", wide.totable, wide)
  fails("u64", gpu.reduce, math.max, wide)
end

print("fine", ...)
