-- Runs the examples' kernels in Lua 5.4 or LuaJIT, with as little as can be round each thread.
local gpu, runner = {}, {}
local x, y, block_x, block_y, width, height, shared, taken

function gpu.thread_id(axis) return axis == "y" and y or x end
function gpu.block_id() return block_x end
function gpu.block_size() return width end
function gpu.global_id(axis)
  return axis == "y" and (block_y - 1) * height + y or (block_x - 1) * width + x
end
gpu.barrier = coroutine.yield

function gpu.shared(_, rows, columns)
  taken = taken + 1
  if not shared[taken] then
    shared[taken] = {}
    for row = 1, rows do shared[taken][row] = columns and {} or 0 end
  end
  return shared[taken]
end
package.loaded.warplift = gpu

local function plain_block(kernel, ...)
  for row = 1, height do
    for column = 1, width do
      x, y = column, row
      kernel(...)
    end
  end
end

-- A thread that has barriers is a coroutine, which serves one block after another.
local function waiting_blocks(kernel)
  local threads = {}
  for n = 1, width * height do
    threads[n] = coroutine.wrap(function(...)
      while true do
        taken = 0
        kernel(...)
        coroutine.yield(true)
      end
    end)
  end
  return function(_, ...)
    local finished
    repeat
      for row = 1, height do
        for column = 1, width do
          x, y = column, row
          finished = threads[(row - 1) * width + column](...)
        end
      end
    until finished
  end
end

function runner.launch(kernel, waits, grid_x, grid_y, ...)
  width, height = ...
  shared = {}
  local run_block = waits and waiting_blocks(kernel) or plain_block
  for row = 1, grid_y do
    for column = 1, grid_x do
      block_x, block_y = column, row
      run_block(kernel, select(3, ...))
    end
  end
end

-- Coroutines are slow, and a Lua programmer would not use them for these two jobs.

function runner.matmul(a, b, c)
  for row = 1, #c do
    local left, result = a[row], c[row]
    for column = 1, #result do
      local sum = 0
      for k = 1, #b do sum = sum + left[k] * b[k][column] end
      result[column] = sum
    end
  end
end

function runner.reduction(values, sums)
  for block = 1, #sums do
    local sum = 0
    for n = block * 256 - 255, math.min(block * 256, #values) do sum = sum + values[n] end
    sums[block] = sum
  end
end

return runner
