-- c = a * b, through tiles in shared memory. Blocks are of 16 by 16 threads.
local gpu = require "warplift"
local TILE = 16

local function matmul(a, b, c)
  local a_tile, b_tile = gpu.shared(a, TILE, TILE), gpu.shared(b, TILE, TILE)
  local x, y = gpu.thread_id("x"), gpu.thread_id("y")
  local column, row = gpu.global_id("x"), gpu.global_id("y")
  local sum = 0
  for start = 0, #b - 1, TILE do
    -- As in any table, what lies beyond the end is nil.
    a_tile[y][x] = a[row] and a[row][start + x] or 0
    b_tile[y][x] = b[start + y] and b[start + y][column] or 0
    gpu.barrier()
    for k = 1, TILE do sum = sum + a_tile[y][k] * b_tile[k][x] end
    gpu.barrier()
  end
  if row <= #c and column <= #c[row] then c[row][column] = sum end
end

if arg then
  local a = gpu.array("f32", { { 1, 2, 3 }, { 4, 5, 6 } })
  local b = gpu.array("f32", { { 7, 8 }, { 9, 10 }, { 11, 12 } })
  local c = gpu.array("f32", #a, #b[1])
  gpu.launch(matmul, { #c[1], #c, block = { TILE, TILE } }, a, b, c)
  for _, row in ipairs(c) do print(table.unpack(row:totable())) end
end

return { matmul = matmul }
