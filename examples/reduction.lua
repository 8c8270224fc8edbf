-- Sums each block's 256 values, by halving them in shared memory.
local gpu = require "warplift"
local BLOCK = 256

local function reduction(values, sums)
  local partial, own = gpu.shared(values, BLOCK), gpu.thread_id()
  partial[own] = values[gpu.global_id()] or 0
  gpu.barrier()
  local half = gpu.block_size() // 2
  while half > 0 do
    if own <= half then partial[own] = partial[own] + partial[own + half] end
    gpu.barrier()
    half = half // 2
  end
  if own == 1 then sums[gpu.block_id()] = partial[1] end
end

if arg then
  local values = {}
  for n = 1, 100000 do values[n] = n end
  local sums = gpu.array("i64", math.ceil(#values / BLOCK))
  gpu.launch(reduction, { grid = #sums, block = BLOCK }, values, sums)
  print(gpu.reduce(function(a, b) return a + b end, sums)) -- which could have done it all
end

return { reduction = reduction }
