-- Checks reads and writes of single elements, and the passing of plain tables of awkward builds.
local gpu, checks = require "warplift", require "checks"
local same, list, fails = checks.same, checks.list, checks.fails

for _, name in ipairs { "i8", "i16", "i32", "u8", "u16", "u32" } do
  local bits = tonumber(name:sub(2))
  local least = name:sub(1, 1) == "i" and -(1 << bits - 1) or 0
  local most = least + (1 << bits) - 1
  local a, records = gpu.array(name, { least, most + 0.0, 1 }), gpu.array({ a = "i8", z = name }, 1)
  for _, x in ipairs { least - 1, most + 1, most + 1.0, 0.5, 0 / 0, math.huge } do
    fails("does not fit " .. name, function() a[3] = x end)
    fails("does not fit " .. name, function() records[1] = { a = 1, z = x } end)
    fails("does not fit " .. name, gpu.array, name, gpu.array("f64", { 0, x }))
  end
  for _, x in ipairs { "1", true, {} } do fails("only numbers", function() a[3] = x end) end
  for _, i in ipairs { 0, 4, -1, 1.5, "1", true, math.mininteger } do
    assert(a[i] == nil and records[i] == nil)
    fails("cannot grow", function() a[i] = 1 end)
  end
  a[3.0] = a[3.0] + 1
  same({ a[1], a[2], a[3], records:totable() }, { least, most, 2, { { a = 0, z = 0 } } })
  same({ gpu[name](most + 1), gpu[name](most + 1.5), gpu[name](least - 1.5) }, { least, most, least })
end

local flags = gpu.array("boolean", { true, false })
fails("only booleans", function() flags[1] = 1 end)
same({ flags[1], flags[2], type(flags), next(flags) }, { true, false, "table" })

do -- what is held keeps its values, and its memory, when its slot is given another
  local cube = gpu.array({ x = "i32" }, { { { x = 1 }, { x = 2 } }, { { x = 3 }, { x = 4 } } })
  local first, last, row = cube[1][1], cube[2][2], cube[2]
  cube[1][1] = { x = 5 }
  cube[2] = cube[1]
  same(cube:totable(), { { { x = 5 }, { x = 2 } }, { { x = 5 }, { x = 2 } } })
  cube = nil
  collectgarbage()
  same({ first.x, last.x, row[1].x, row[2] == last }, { 1, 4, 3, true })
  fails("cannot change", function() row[1] = { x = 0 } end)
  fails("cannot change", function() last.x = 0 end)
end

do -- an array lasts as long as a finalizer can reach it
  local saved
  local holder = setmetatable({}, { __gc = function(self) saved = self.array end })
  holder.array = gpu.array("u8", 1 << 26)
  holder.array[1], holder = 7, nil
  for _ = 1, 4 do collectgarbage() end
  same(saved[1], 7)
end

do -- a list's elements may lie in either part of its table
  local function double(x) return 2 * x end
  local backward, shrunk, named = {}, list(100, double), { 1, 2, 3, scale = 5 }
  for n = 50, 1, -1 do backward[n] = 2 * n end
  for n = 51, 100 do shrunk[n] = nil end
  for _, values in ipairs { backward, shrunk } do
    same(coroutine.wrap(gpu.map)(double, values), list(50, function(n) return 4 * n end))
  end
  same(gpu.map(function(i) return named[i] * named.scale end, { 3 }), { 15 })

  local records = { { x = 1 }, { x = 2, y = 0.5 }, { y = 1, x = 3 }, { x = 4, y = 1 }, { x = 5, z = 9 } }
  records[4].y = nil
  same(gpu.map(function(p) return p.x + (p.y or p.z or 0) end, records), { 1, 2.5, 4, 4, 14 })
end
