-- Checks scan, sort, filter and map2d against plain loops and table.sort. With `all`, on more types.
local gpu, checks = require "warplift", require "checks"
local same, list, fails = checks.same, checks.list, checks.fails
local all = ... == "all"

local function scattered(n) return n * 7919 % 1009 - 500 end
local function copy(values) return table.move(values, 1, #values, 1, {}) end

local function scanned(f, values, total)
  return list(#values, function(n)
    if total == nil then total = values[n] else total = f(total, values[n]) end
    return total
  end)
end

local function filtered(f, values)
  local kept = {}
  for _, x in ipairs(values) do kept[#kept + 1] = f(x) and x or nil end
  return kept
end

local function add(a, b) return a + b end
local function is_even(x) return x % 2 == 0 end

for _, count in ipairs { 0, 1, 2, 3, 63, 64, 65, 129, 1000, 4097 } do
  local values, sorted = list(count, scattered), list(count, scattered)
  table.sort(sorted)
  same(gpu.scan(add, values), scanned(add, values))
  same(gpu.filter(is_even, values), filtered(is_even, values))
  if all then
    same(gpu.scan(add, gpu.array("i16", values), 5):totable(), scanned(add, values, 5))
    same(gpu.filter(is_even, gpu.array("i16", values)):totable(), filtered(is_even, values))
    same(gpu.sort(gpu.array("i16", values)):totable(), sorted)
  end
  assert(gpu.sort(values) == values)
  same(values, sorted)
end

do -- records keep their identities and their strings, and equals their order
  local people = list(200, function(n) return { age = n * 31 % 7, name = "p" .. n, at = n } end)
  local found, expected = copy(people), copy(people)
  table.sort(expected, function(a, b) return a.age > b.age or (a.age == b.age and a.at < b.at) end)
  gpu.sort(found, function(a, b) return a.age > b.age end)
  for n = 1, #people do assert(found[n] == expected[n]) end
  if all then
    local function older(a, b) return b.age > a.age and b or a end
    found, expected = gpu.scan(older, people), scanned(older, people)
    for n = 1, #people do assert(found[n] == expected[n]) end
    assert(gpu.filter(function(p) return p.at == 9 end, people)[1] == people[9])
    local typed = gpu.array({ age = "u8", at = "i32" }, people)
    same(gpu.sort(function(a, b) return a.at > b.at end, typed)[1].at, 200)
    fails("needs a function to compare", gpu.sort, people)
  end
end

do -- NaN goes last, whichever way the rest goes
  local values = gpu.array("f32", { 1, 0 / 0, -0.0, math.huge, 0, 0 / 0, -3 })
  gpu.sort(values, function(a, b) return a > b end)
  same({ values[1], values[2], 1 / values[3], 1 / values[4], values[5] }, { 1 / 0, 1.0, -1 / 0, 1 / 0, -3.0 })
  assert(values[6] ~= values[6] and values[7] ~= values[7])
end

do -- two dimensions
  local grid = list(9, function(y) return list(35, function(x) return scattered(35 * y + x) end) end)
  local function slope(y, x, scale) return scale * (grid[y][x] - (grid[y][x - 1] or 0)) end
  local slopes = gpu.map2d(slope, 9, 35, 2)
  same(slopes:totable(), list(9, function(y) return list(35, function(x) return slope(y, x, 2) end) end))
  local most = list(9, function(y) return list(35, function(x) return math.max(grid[y][x], slopes[y][x]) end) end)
  same(gpu.map2d(math.max, grid, slopes), most)
  same({ gpu.map2d(add, {}), gpu.map2d(add, { {}, {} }), #gpu.map2d(add, 3, 0) }, { {}, { {}, {} }, 3 })
  fails("one length", gpu.map2d, add, { { 1 }, { 1, 2 } })
  fails("one shape", gpu.map2d, add, grid, { { 1 } })
  fails("rows and columns", gpu.map2d, add, gpu.array("u8", 4))
end

do -- lists, as results
  local function pixel(value, y, x) return { value / 2, y, x } end
  same(gpu.map2d(pixel, { { 1, 2 } }), { { { 0.5, 1, 1 }, { 1.0, 1, 2 } } })
end

if all then
  local function add_rows(a, b) return { a[1] + b[1], a[2] + b[2] } end
  local rows = list(129, function(n) return { n, n / 4 } end)
  same(gpu.scan(add_rows, rows, { 1, 0 }), scanned(add_rows, rows, { 1, 0 }))
  same(gpu.reduce(add_rows, gpu.array("f32", rows)), { 129 * 65.0, 129 * 65 / 4 })
  local function nested(x) return { { { a = x }, { a = -x } }, { { a = 0 }, { a = 1 } } } end
  local function inside(x) return { id = x, at = { x + 1, x + 2 } } end
  for _, f in ipairs { nested, inside } do
    same(gpu.map(f, { 3, 4 }), { f(3), f(4) })
    same(gpu.map(f, gpu.array("u8", { 3, 4 })):totable(), { f(3), f(4) })
  end
  local black = { 0, 0, name = "black" }
  fails("always a list", gpu.map, function(x) return x > 1 and { x, x } or black end, { 1, 2 })
  fails("length", gpu.map, function(x) return x > 1 and { x, x } or { x } end, { 1, 2 })
  fails("always", gpu.map, function(x) return x > 1 and { x } or { a = x } end, { 1, 2 })
end

if all then
  -- Composing x -> a x + b is associative, but not commutative.
  local function compose(f, g) return { a = f.a * g.a, b = g.a * f.b + g.b } end
  local maps = list(5000, function(n) return { a = scattered(n) | 1, b = n } end)
  same(gpu.scan(compose, maps), scanned(compose, maps))
  same(gpu.scan(compose, gpu.array({ a = "i32", b = "i32" }, maps)):totable(), scanned(compose, maps))
  fails("changes the values", gpu.scan, function(p, q) p.a = p.a + q.a; return p end, maps)

  same(gpu.sort { 2 ^ 53, 3, (1 << 53) + 1, 2.5, (1 << 53) - 1 }, { 2.5, 3, (1 << 53) - 1, 2 ^ 53, (1 << 53) + 1 })
  local rows = gpu.array("u8", { { 3, 1 }, { 1, 2 }, { 2, 3 } })
  same(gpu.sort(rows, function(a, b) return a[1] < b[1] end):totable(), { { 1, 2 }, { 2, 3 }, { 3, 1 } })
  same(gpu.filter(function(row, limit) return row[2] > limit end, rows, 2):totable(), { { 2, 3 } })

  local values = list(1000, scattered)
  fails("invalid order function", gpu.sort, values, function(a, b) return (a * 31 + b * 17) % 5 < 2 end)
  same(values, list(1000, scattered))
  same(gpu.map2d(function(y, x) return y + x end, 600000, 1)[600000][1], 600001)
end

print "fine"
