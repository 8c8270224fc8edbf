-- The Lua side of files that a program has opened. A failure gives a message.
local type, pcall, stdout = io.type, pcall, io.stdout
local read, write, flush = stdout.read, stdout.write, stdout.flush
local files = {}

function files.is_open(value) return type(value) == "file" end

function files.read(file, size)
  local content, problem = read(file, size)
  return content, problem
end

function files.write(file, content)
  local _, problem = write(file, content)
  return problem
end

-- As `print` does, it flushes, and takes no notice of a failure.
function files.print(text)
  pcall(write, stdout, text)
  pcall(flush, stdout)
end

return files
