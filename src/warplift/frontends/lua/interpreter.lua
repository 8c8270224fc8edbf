-- The Lua side of interpreter.py. It takes what it needs now, before a user's code can change it.
local getinfo, getupvalue, getmeta = debug.getinfo, debug.getupvalue, debug.getmetatable
local sethook, clock, stderr = debug.sethook, os.clock, io.stderr
local dump, format, match = string.dump, string.format, string.match
local gsub, move = string.gsub, table.move
local load, next, pcall, error, type = load, next, pcall, error, type
local rawget, tostring, setmetatable, select = rawget, tostring, setmetatable, select
local rawlen, math_type = rawlen, math.type
local create, resume = coroutine.create, coroutine.resume

local kernel_functions = ...
local tools = { rawget = rawget, rawlen = rawlen, type = type, pack = table.pack, gpu = {} }

python, package.loaded.python = nil, nil

-- The compiler knows library functions by their values, whatever a program calls them.
local names = {}
function tools.name(value) return names[value] end

-- A function that only the compiler knows the meaning of, unless it also has one outside kernels.
function tools.stand_in(name, outside)
  local stand_in = outside or function() error(format("%s works only inside a kernel", name), 2) end
  names[stand_in] = name
  return stand_in
end

for _, name in ipairs(kernel_functions) do tools.gpu[name] = tools.stand_in("gpu." .. name) end
package.loaded.warplift = tools.gpu

local libraries = { "coroutine", "debug", "io", "math", "os", "string", "table", "utf8" }
for name, value in next, _G do
  if type(value) == "function" then names[value] = name end
end
for _, library in ipairs(libraries) do
  for name, value in next, _G[library] do
    if type(value) == "function" then names[value] = library .. "." .. name end
  end
end

function tools.address(value) return format("%p", value) end
function tools.has_metatable(value) return getmeta(value) ~= nil end
function tools.length(value) return #value end
function tools.parameters(f) return getinfo(f, "u").nparams end
function tools.dump(f) return dump(f, true) end

function tools.origin(f)
  local info = getinfo(f, "S")
  return info.what, info.source, info.lastlinedefined
end

function tools.upvalue(f, wanted)
  for n = 1, 255 do
    local name, value = getupvalue(f, n)
    if name == wanted or not name then return name ~= nil, value end
  end
end

-- Its address, and the flags of its identity: 2 if it has a metatable, and 1 more if that has __eq.
function tools.identify(table)
  local meta = getmeta(table)
  return format("%p", table), not meta and 0 or rawget(meta, "__eq") == nil and 2 or 3
end

-- Loops over lists of tables, for packing.py.

-- Whether a metatable may give one of the lists another length, or more elements.
function tools.are_extended(lists)
  for n = 1, #lists do
    local meta = getmeta(lists[n]) or {}
    local index = rawget(meta, "__index")
    if rawget(meta, "__len") or rawget(meta, "__pairs") then return true end
    if index ~= nil and (type(index) ~= "table" or rawlen(index) > 0) then return true end
  end
  return false
end

function tools.have_entries(tables, wanted)
  for n = 1, #tables do
    local count = 0
    for key in next, tables[n] do
      if math_type(key) ~= "integer" or key < 1 or key > wanted then return false end
      count = count + 1
    end
    if count ~= wanted then return false end
  end
  return true
end

-- The lists have all their elements, so no metamethod is called.
function tools.flatten(lists, length)
  local flat = {}
  for n = 1, #lists do move(lists[n], 1, length, (n - 1) * length + 1, flat) end
  return flat
end

function tools.column(records, key)
  local values = {}
  for n = 1, #records do values[n] = rawget(records[n], key) end
  return values
end

-- Gives a function, or else nil and a message.
function tools.compile(text, name)
  local chunk, message = load(text, name, "t")
  return chunk, message
end

-- What a file that is loaded for its kernels may use.
local function sandbox(guard)
  local env = { _VERSION = _VERSION }
  for name in ("assert error getmetatable ipairs next pairs pcall rawequal rawget rawlen rawset "
    .. "select tonumber tostring type"):gmatch("%S+") do
    env[name] = _G[name]
  end
  env._G, env.math, env.string, env.table, env.utf8 = env, math, string, table, utf8
  env.coroutine = coroutine

  local function replace(library, name, replacement)
    local original = (library == env and _G or library)[name]
    library[name] = replacement(original)
    names[library[name]] = names[original]
  end
  -- Hooks are not inherited by coroutines, and are off in finalizers and after a hook's own error.
  for _, name in ipairs { "create", "wrap" } do
    replace(coroutine, name, function(original)
      return function(body)
        return original(function(...) guard() return body(...) end)
      end
    end)
  end
  replace(env, "setmetatable", function()
    return function(table, metatable)
      if type(metatable) == "table" and rawget(metatable, "__gc") ~= nil then
        error("a file of kernels cannot have finalizers", 2)
      end
      return setmetatable(table, metatable)
    end
  end)
  replace(env, "xpcall", function()
    local function finish(handler, fine, ...)
      if fine then return true, ... end
      return false, (select(2, pcall(handler, ...)))
    end
    return function(body, handler, ...) return finish(handler, pcall(body, ...)) end
  end)
  replace(env, "load", function()
    return function(text, name, _, own) return load(text, name, "t", own or env) end
  end)
  replace(env, "require", function()
    return function(name)
      if name == "warplift" then return tools.gpu end
      if type(name) == "string" and type(env[name]) == "table" then return env[name] end
      error(format("a file of kernels can require only warplift, not '%s'", name), 2)
    end
  end)
  replace(env, "print", function() -- standard output is for results
    return function(...)
      for n = 1, select("#", ...) do stderr:write(n > 1 and "\t" or "", tostring((select(n, ...)))) end
      stderr:write("\n")
    end
  end)
  return env
end

-- Gives whether it ran to its end, and then its result or a message.
function tools.run_sandboxed(text, name, seconds)
  local deadline = clock() + seconds
  local function watch()
    if clock() > deadline then
      sethook(watch, "", 1) -- so that no pcall can outlast it
      error(format("it is still running after %g s: does it loop for ever?", seconds), 0)
    end
  end
  local function guard() sethook(watch, "", 10000) end

  local chunk, message = load(text, name, "t", sandbox(guard))
  if not chunk then return false, message end
  local thread = create(function()
    guard()
    local result = chunk()
    return true, result
  end)
  local _, finished, result = resume(thread)
  if finished == true then return true, result end
  message = type(finished) == "string" and finished or "it raised an error that is not a string"
  message = gsub(message, "%?:[-?]1?: ", "") -- a place in this file
  for level = 0, 3 do
    local info = getinfo(thread, level, "Sl")
    if info and info.source == name and not match(message, "^[^\n]-:%d+:") then
      message = format("%s:%d: %s", info.short_src, info.currentline, message)
    end
  end
  return false, message
end

return tools
