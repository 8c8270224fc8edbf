-- Typed arrays, as a program sees them between launches. Reads and writes go straight to memory.
--
-- An array, a row or a record is a *view*: an empty table whose metatable is its state. That has its
-- `layout` (from views.py), its `address`, the `owner` of the memory there, and the views of its
-- parts that are still `held`.
local native, python, fail, methods = ...
local load, store, copy, wrap = native.load, native.store, native.copy, native.wrap
local getmeta, setmetatable, rawget, rawequal = debug.getmetatable, setmetatable, rawget, rawequal
local next, ipairs, select, tostring, type = next, ipairs, select, tostring, type
local collectgarbage, tointeger, unpack = collectgarbage, math.tointeger, table.unpack

local MOST_AXES = 8
local WEAK = { __mode = "v" }
local index, assign, wrapped_assign

local function length(view) return getmeta(view).layout.length end
local function describe(view) return getmeta(view).layout.name end

local function entries(view)
  local members, n = getmeta(view).layout.members, 0
  if not members then return ipairs(view) end
  return function()
    n = n + 1
    if members[n] then return members[n].name, view[members[n].name] end
  end
end

local function state_of(value)
  local state = getmeta(value)
  if state and rawget(state, "__len") == length then return state end
end

-- Python's memory is `kept` apart from its owners. If it died with them, the collector could free it
-- before it ran a program's finalizer that still had a view. A weak key outlasts all finalizers.
local owners, kept = setmetatable({}, { __mode = "k" }), {}

local function own(memory)
  local owner = { memory = memory }
  owners[owner], kept[memory] = true, true
  return owner
end

local sweeper = {}
function sweeper.__gc()
  kept = {}
  for owner in next, owners do kept[owner.memory] = true end
  setmetatable({}, sweeper)
end
setmetatable({}, sweeper)

-- Gives the layout and offset of the part that a key names, if there is one.
local function locate(layout, key)
  if layout.fields then
    local field = layout.fields[key]
    if field then return field.layout, field.offset end
  elseif type(key) == "number" and key >= 1 and key <= layout.length and key % 1 == 0 then
    return layout.inner, (tointeger(key) - 1) * layout.inner.size
  end
end

local function index_through(held, key) return index(getmeta(held).view, key) end

local function bind_vector(state)
  local layout = state.layout
  local inner = layout.inner
  local get, set = native.vector(state.address, layout.length, inner.size, inner.kind, index, assign)
  state.__index, state.__newindex = get, state.frozen and wrapped_assign or set
end

-- A view keeps its `parent`, so that whatever the program holds can be found from the top.
local function new_view(layout, owner, address, frozen, parent)
  local state = {
    __index = index, __newindex = wrapped_assign, __len = length, __pairs = entries,
    __tostring = describe, __name = "warplift.array", __metatable = "warplift.array",
    layout = layout, owner = owner, address = address, frozen = frozen, parent = parent,
  }
  local view = setmetatable({}, state)
  if layout.is_vector then
    bind_vector(state)
  elseif layout.inner then -- Lua finds a row that is held with no call at all
    state.held = setmetatable({}, { __mode = "v", __index = index_through, view = view })
    state.__index = state.held
    local inner = layout.inner
    if inner.scalars and not frozen then
      state.__newindex = native.records(address, layout.length, inner.size, 0, assign, state.held, inner.scalars)
    end
  end
  return view
end

function index(view, key)
  local state = getmeta(view)
  local part, offset = locate(state.layout, key)
  if not part then return methods[key] end
  local address = state.address + offset
  if part.kind then
    local value = load(address, part.kind)
    if value == nil then return python.read(part.type, state.owner.memory, address) end
    return value
  end
  local held = state.held or setmetatable({}, WEAK)
  local found = rawget(held, key) or new_view(part, state.owner, address, state.frozen, view)
  state.held, held[key] = held, found
  return found
end

-- Writing

local function fill(address, layout, source)
  local kind, inner, members = layout.kind, layout.inner, layout.members
  if kind then
    if not store(address, kind, source) then store(address, kind, python.storable(layout.type, source)) end
    return
  end
  local state = state_of(source)
  if state and state.layout == layout then
    copy(address, state.address, layout.size)
  elseif type(source) ~= "table" or #source ~= layout.length then
    fail("the value is no table of the shape of " .. layout.name)
  elseif members then
    for n = 1, #members do
      local field = members[n]
      fill(address + field.offset, field.layout, source[field.name])
    end
  else
    local size, scalar = inner.size, inner.kind
    for n = 1, layout.length do
      local value = source[n]
      if not (scalar and store(address, scalar, value)) then fill(address, inner, value) end
      address = address + size
    end
  end
end

local function move(state, owner, distance)
  state.owner, state.address, state.frozen = owner, state.address + distance, true
  state.__newindex = wrapped_assign
  if state.layout.is_vector then bind_vector(state) end
  for _, part in next, state.held or {} do move(getmeta(part), owner, distance) end
end

-- Before its slot is given another value, a view takes a copy for whoever holds it. That is frozen,
-- since the view may have been stored elsewhere, which would not change with it.
local function vacate(state)
  local memory, address = python.copy(state.owner.memory, state.address, state.layout.size)
  move(state, own(memory), address - state.address)
  state.parent = nil
end

function assign(view, key, value)
  local state = getmeta(view)
  local part, offset = locate(state.layout, key)
  if not part then
    fail(state.layout.name .. " has nothing at " .. tostring(key) .. ", and cannot grow")
  elseif state.frozen then
    fail("this cannot change, as its place in its array was given to another")
  elseif part.kind then
    return fill(state.address + offset, part, value)
  end
  local held = state.held or {}
  if value and rawequal(rawget(held, key), value) then return end
  local buffer <const>, address = native.buffer(part.size) -- so that a failure changes nothing
  fill(address, part, value)
  local holder = rawget(held, key)
  if holder then
    vacate(getmeta(holder))
    held[key] = nil
  end
  copy(state.address + offset, address, part.size)
end
wrapped_assign = wrap(assign)

local arrays = {}

function arrays.new(layout, memory, address)
  -- The collector cannot see the memory, so would let many dead arrays pile up.
  if layout.size >= 1024 and collectgarbage("isrunning") then collectgarbage("step", layout.size >> 10) end
  return new_view(layout, own(memory), address)
end

function arrays.memories() return kept end

function arrays.find(value)
  local state = state_of(value)
  if state then return state.layout.type, state.owner.memory, state.address end
end

function arrays.array(element, ...)
  local source = ...
  if select("#", ...) ~= 1 or type(source) ~= "table" or state_of(source) then
    return python.array(element, ...)
  end
  local sizes, part = { #source }, source[1]
  while type(part) == "table" and #part > 0 and #sizes < MOST_AXES do
    sizes[#sizes + 1], part = #part, part[1]
  end
  local made = python.array(element, unpack(sizes))
  fill(getmeta(made).address, getmeta(made).layout, source)
  return made
end

return arrays
