-- Prints the seconds that it takes to make and fill a table, and then a typed array.
--   warplift lua bench/lua_fills.lua SIZE REPEAT
local gpu = require "warplift"
local size, rounds = tonumber(arg[1]), tonumber(arg[2])
local side = math.floor(math.sqrt(size))

local function floats(t) for i = 1, size do t[i] = i * 0.5 end end
local function random(t) for i = 1, size do t[i] = math.random() end end
local function integers(t) for i = 1, size do t[i] = i % 1000 end end
local function records(t) for i = 1, size // 4 do t[i] = { x = i * 0.5, y = i * 0.25 } end end
local function image(t)
  for y = 1, side do
    t[y] = t[y] or {}
    for x = 1, side do t[y][x] = (x + y) % 256 end
  end
end

local function seconds(fill, make, ...)
  collectgarbage()
  local start = os.clock()
  fill(make(...))
  return os.clock() - start
end

local function compare(name, fill, ...)
  local plain, typed = math.huge, math.huge
  for _ = 1, rounds do
    plain = math.min(plain, seconds(fill, function() return {} end))
    typed = math.min(typed, seconds(fill, gpu.array, ...))
  end
  print(name, plain, typed)
end

compare("f32", floats, "f32", size)
compare("random f64", random, "f64", size)
compare("i32", integers, "i32", size)
compare("u8 image", image, "u8", side, side)
compare("records", records, { x = "f32", y = "f32" }, size // 4)
