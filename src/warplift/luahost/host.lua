-- The functions of the `warplift` module that a program calls, and how their errors read.
-- This file runs without its line numbers, so any frame that has a line is the program's.
local native, tools, services, kinds, kernels_file = ...
local gpu, wrap, load, store = tools.gpu, native.wrap, native.load, native.store
local error, next, pcall, tostring, type = error, next, pcall, tostring, type
local getinfo, traceback, gsub, sub = debug.getinfo, debug.traceback, string.gsub, string.sub
local resume, running, status, yield = coroutine.resume, coroutine.running, coroutine.status, coroutine.yield
local math_type, modf = math.type, math.modf

local function caller()
  for level = 2, 1000 do
    local info = getinfo(level, "Sl")
    if not info then break end
    if info.currentline > 0 then return info.short_src .. ":" .. info.currentline end
  end
  return "warplift"
end

-- Raises an error at the program's line, which also stands in for any line of kernels.lua.
local function fail(message)
  local place, line = caller(), kernels_file .. ":%d+"
  local function here() return place end
  message = gsub(message, " %(it is declared at " .. line .. "%)", "")
  message = gsub(gsub(message, line .. " `[^`]*`", here), line, here)
  if sub(message, 1, #place + 1) ~= place .. ":" then message = place .. ": " .. message end
  error(message, 0)
end

-- lupa ties the values that Python keeps to the calling coroutine, and crashes if that dies first. So
-- other coroutines' calls are made by one that lasts, and any that calls while it is busy is kept.
local function serve(service, ...) return serve(yield(pcall(service, ...))) end
local server, kept = coroutine.create(serve), {}

local function served(resumed, fine, ...)
  if not (resumed and fine) then error(resumed and (...) or fine, 0) end
  return ...
end

local function call(service, ...)
  local thread, is_main = running()
  if not is_main and status(server) == "suspended" then return served(resume(server, service, ...)) end
  kept[thread] = true
  return service(...)
end

-- Python gives whether it succeeded, and then its results or a message.
local function checked(fine, ...)
  if not fine then fail((...)) end
  return ...
end

local python, methods, has_ended = {}, {}, false
for name, service in next, services do
  python[name] = function(...)
    if has_ended then fail("warplift has stopped, as the program has ended") end -- in a finalizer
    return checked(call(service, ...))
  end
end

local function export(name, f) gpu[name] = tools.stand_in("gpu." .. name, wrap(f)) end

for name in next, gpu do
  export(name, function() fail("gpu." .. name .. " works only inside a kernel") end)
end
for name in ("launch map map2d reduce scan sort filter device frombytes fromfile load save"):gmatch("%S+") do
  export(name, python[name])
end
for name in ("totable tobytes tofile"):gmatch("%S+") do methods[name] = wrap(python[name]) end

-- Outside a kernel a conversion means the same, so that a function can be tried in plain Lua.
-- A store and a load do it, but for what must be held to its range or is refused.
local buffer, cell = native.buffer(8)
for name, kind in next, kinds do
  local function convert(x)
    local stored
    if kind >= kinds.f16 then
      stored = store(cell, kind, x)
    elseif type(x) == "number" then
      stored = store(cell, math_type(x) == "integer" and kinds.i64 or kind, (modf(x)))
    end
    return stored and load(cell, kind) or python.convert(name, x)
  end
  if name ~= "boolean" then export(name, convert) end
end

local host = { export = export, python = python, fail = fail, methods = methods, buffer = buffer }

function host.finish() has_ended = true end

function host.prepare(folder, words)
  package.path = folder .. "/?.lua;" .. folder .. "/?/init.lua;" .. package.path
  arg = words
end

-- Gives the message of an error that ends the program, with the program's calls that led to it.
function host.report(problem)
  local calls = gsub(traceback("", 2), "\n\t%[C%]: in function 'xpcall'$", "")
  return tostring(problem) .. gsub(calls, "\n\t%?: in [^\n]*", "")
end

return host
