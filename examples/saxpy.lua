-- y = a * x + y. Like each Lua example, it is both a file of kernels and a program:
--   warplift lua examples/saxpy.lua
local gpu = require "warplift"

local function saxpy(a, x, y)
  local i = gpu.global_id() -- from 1, as in Lua
  if i <= #x then y[i] = a * x[i] + y[i] end
end

if arg then -- which only a program has
  local x, y = { 1, 2, 3, 4 }, { 10, 20, 30, 40 }
  gpu.launch(saxpy, #x, 2.5, x, y)
  print(table.unpack(y))
end

return { saxpy = saxpy }
