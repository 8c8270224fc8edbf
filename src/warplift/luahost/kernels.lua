-- The kernels behind gpu.map and its kin. Each thread writes only its own elements, of an array that
-- no thread reads. Messages quote the names here, so they are chosen to make sense to a program.
local gpu = ...
local error, select, type, min, max = error, select, type, math.min, math.max
local global_id, global_size = gpu.global_id, gpu.global_size
local kernels = {}

local function elements(i, list, ...)
  if type(list) == "table" then list = list[i] end
  if select("#", ...) == 0 then return list end
  return list, elements(i, ...)
end

function kernels.map(f, results, ...)
  local i = global_id()
  results[i] = f(elements(i, ...))
end

function kernels.filter(f, kept, ...)
  local i = global_id()
  kept[i] = f(elements(i, ...)) and true or false
end

-- A grid has few blocks along y, so the rows go on along z.
local function position()
  return (global_id("z") - 1) * global_size("y") + global_id("y"), global_id("x")
end

local function cells(y, x, grid, ...)
  if type(grid) == "table" then grid = grid[y][x] end
  if select("#", ...) == 0 then return grid end
  return grid, cells(y, x, ...)
end

function kernels.map2d(f, results, ...)
  local y, x = position()
  if y <= #results then results[y][x] = f(cells(y, x, ...)) end
end

local function cells_and_indices(y, x, ...)
  if select("#", ...) == 0 then return y, x end
  return cells(y, x, (...)), cells_and_indices(y, x, select(2, ...))
end

function kernels.map2d_both(f, results, ...)
  local y, x = position()
  if y <= #results then results[y][x] = f(cells_and_indices(y, x, ...)) end
end

function kernels.map2d_indices(f, results, ...)
  local y, x = position()
  if y <= #results then results[y][x] = f(y, x, ...) end
end

-- Each thread folds a run of neighbours, so `f` need not be commutative.
function kernels.reduce(f, results, list, run, initial)
  local i = global_id()
  local first = (i - 1) * run + 1
  local total = list[first]
  if initial ~= nil and i == 1 then total = f(initial, total) end
  for j = first + 1, min(i * run, #list) do total = f(total, list[j]) end
  results[i] = total
end

-- `totals` has the result at the end of each run.
function kernels.scan(f, results, list, totals, run, initial)
  local thread = global_id()
  local first = (thread - 1) * run + 1
  local total = list[first]
  if totals and thread > 1 then
    total = f(totals[thread - 1], total)
  elseif initial ~= nil then
    total = f(initial, total)
  end
  results[first] = total
  for i = first + 1, min(thread * run, #list) do
    total = f(total, list[i])
    results[i] = total
  end
end

-- A NaN goes last unless `less` places it, as it would otherwise upset the order of all the rest.
local function precedes(less, a, b)
  local are_numbers = type(a) == "number" and type(b) == "number"
  if not less then
    if not are_numbers then error("gpu.sort needs a function to compare anything but numbers") end
    return a < b or (b ~= b and a == a)
  end
  return less(a, b) or (are_numbers and b ~= b and a == a and not less(b, a))
end

-- One pass of a merge sort of indices. `order` is sorted in pieces of `width`, a power of two, and
-- each thread writes a `run` of the merge of two of those. Of equals, the left goes first.
function kernels.sort(less, merged, list, order, width, run)
  local skipped = (global_id() - 1) * run
  local start = skipped & -(2 * width)
  local middle, last = min(start + width, #order), min(start + 2 * width, #order)
  local done = skipped - start

  -- Finds how many of the earlier threads' elements come from the left piece.
  local low, high = max(0, done - (last - middle)), min(done, middle - start)
  while low < high do
    local half = (low + high) >> 1
    local right, left = order[middle + done - half], order[start + half + 1]
    if precedes(less, list[right], list[left]) then high = half else low = half + 1 end
  end

  local left, right = start + low + 1, middle + done - low + 1
  for i = skipped + 1, min(skipped + run, last) do
    if left > middle or (right <= last and precedes(less, list[order[right]], list[order[left]])) then
      merged[i], right = order[right], right + 1
    else
      merged[i], left = order[left], left + 1
    end
  end
end

return kernels
