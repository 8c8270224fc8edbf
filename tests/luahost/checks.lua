-- What the tests' programs check their results with.

local function same(found, expected)
  assert(type(found) == type(expected), "another type")
  if type(expected) ~= "table" then
    assert(found == expected and math.type(found) == math.type(expected), tostring(found))
    return
  end
  assert(#found == #expected, "another length")
  for key, value in pairs(expected) do same(found[key], value) end
end

local function list(count, make)
  local made = {}
  for n = 1, count do made[n] = make(n) end
  return made
end

local function fails(pattern, ...)
  local fine, message = pcall(...)
  assert(not fine and message:find(pattern), message)
end

return { same = same, list = list, fails = fails }
