-- Draws the Mandelbrot set:
--   warplift lua examples/mandelbrot.lua mandelbrot.ppm
local gpu = require "warplift"

local function escape_time(c_real, c_imag, limit)
  local real, imag, count = 0.0, 0.0, 0
  while count < limit and real * real + imag * imag <= 4 do
    real, imag = real * real - imag * imag + c_real, 2 * real * imag + c_imag
    count = count + 1
  end
  return count
end

local function mandelbrot(left, top, step, limit, counts)
  local x, y = gpu.global_id("x"), gpu.global_id("y")
  if y <= #counts and x <= #counts[y] then
    counts[y][x] = escape_time(left + (x - 1) * step, top + (y - 1) * step, limit)
  end
end

if arg then
  local path, width, height, limit = arg[1] or "mandelbrot.ppm", 960, 720, 200
  local counts = gpu.array("i32", height, width)
  gpu.launch(mandelbrot, { width, height }, -2.2, -1.2, 3.2 / width, limit, counts)

  local colours = { [limit] = "\0\0\0" }
  for count = 0, limit - 1 do
    local heat = math.sqrt(count / limit)
    local function level(share) return math.floor(255 * math.min(share, 1)) end
    colours[count] = string.char(level(2.5 * heat ^ 2), level(1.6 * heat), level(0.3 + heat))
  end
  local file = assert(io.open(path, "wb"))
  file:write(("P6 %d %d 255\n"):format(width, height))
  for _, row in ipairs(counts:totable()) do
    for x, count in ipairs(row) do row[x] = colours[count] end
    file:write(table.concat(row))
  end
  assert(file:close())
  print("Wrote " .. path)
end

return { mandelbrot = mandelbrot }
