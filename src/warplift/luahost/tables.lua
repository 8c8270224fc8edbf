-- The Lua side of tables.py: loops over many plain tables.
local native = ...
local has_more, next_unlike, read, list = native.has_more, native.next_unlike, native.read, native.list
local load, next, rawlen, rawset, type = load, next, rawlen, rawset, type
local concat, move = table.concat, table.move
local tables = {}

-- A nil among them is left for `read` to find.
function tables.have_length(lists, length)
  for n = 1, #lists do
    if rawlen(lists[n]) ~= length or has_more(lists[n], length) then return false end
  end
  return true
end

function tables.read(lists, length, tags, bits)
  for n = 0, #lists - 1 do read(lists[n + 1], length, tags + n * length, bits + 8 * n * length) end
end

function tables.names(records)
  local keys, n = {}, 1
  while n do
    for key in next, records[n] do
      if type(key) == "string" then keys[key] = true end
    end
    n = next_unlike(records, n, #records)
  end
  return keys
end

function tables.rows(rows, length, tags, bits)
  local made = {}
  for n = 0, rows - 1 do made[n + 1] = list(length, tags + n * length, bits + 8 * n * length) end
  return made
end

function tables.split(flat, rows, length)
  local made = {}
  for n = 1, rows do made[n] = move(flat, (n - 1) * length + 1, n * length, 1, {}) end
  return made
end

function tables.remember(known, identities, found)
  for n = 1, #identities do known[identities[n]] = found[n] end
end

-- A constructor makes a table of the right size at once, where stores would grow it by steps.
local function constructor(keys, columns)
  local fields = {}
  for n = 1, #keys do fields[n] = "[keys[" .. n .. "]] = columns[" .. n .. "][row]" end
  local text = "local keys, columns = ... return function(row) return {" .. concat(fields, ",") .. "} end"
  return load(text)(keys, columns)
end

-- The columns have a row for each record that is not `known`. Those that one launch has `made` have
-- negative identities, or 0 for none.
function tables.records(length, keys, columns, identities, known, made)
  local records, row, construct = {}, 0, constructor(keys, columns)
  for n = 1, length do
    local identity = identities and identities[n] or 0
    if identity > 0 then
      records[n] = known[identity]
    else
      row = row + 1
      local record = made[-identity] or construct(row)
      if identity < 0 then made[-identity] = record end
      records[n] = record
    end
  end
  return records
end

-- Positions count from 0 through the holders, each of which has the one key, or else is a list.
function tables.scatter(holders, key, length, positions, values)
  for n = 1, #positions do
    local position = positions[n]
    rawset(holders[position // length + 1], key or position % length + 1, values[n])
  end
end

function tables.take(values, indices)
  local taken = {}
  for n = 1, #indices do taken[n] = values[indices[n]] end
  return taken
end

function tables.assign(target, values) move(values, 1, #values, 1, target) end

-- Gives the length that all the rows of a grid have, if they are tables and have one.
function tables.width(grid)
  local width = type(grid[1]) == "table" and #grid[1] or 0
  for n = 1, #grid do
    if type(grid[n]) ~= "table" or #grid[n] ~= width then return nil end
  end
  return width
end

return tables
