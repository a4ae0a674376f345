--- Starts the commands of `agent.spawn`.
local uv = require("luv")

local child = {}

local STDOUT, STDERR = 1, 2
local FILE_MODE = tonumber("640", 8)
-- Without O_NONBLOCK, opening a named pipe waits until it has a reader.
local FILE_FLAGS = uv.constants.O_WRONLY
  + uv.constants.O_APPEND
  + uv.constants.O_CREAT
  + (uv.constants.O_NONBLOCK or 0)

---@class agent.ChildOptions
---@field cwd string?
---@field env table<string, string|false>?  over the agent's own; false removes one
---@field output string|false|nil  a file to append to; false discards; nil is the agent's own

--- The agent's environment with some changes, as libuv takes it.
---@param changes table<string, string|false>?
---@return string[]?
function child.environment(changes)
  if not changes then
    return nil
  end
  local values, list = uv.os_environ(), {}
  for name, value in pairs(changes) do
    values[name] = value or nil
  end
  for name, value in pairs(values) do
    list[#list + 1] = name .. "=" .. value
  end
  return list
end

---@param message string  libuv's, such as "ENOENT: no such file or directory: /x"
---@return string
function child.reason(message)
  return message:match("^%w+: ([^:]*)") or message
end

---@param argv string[]
---@param options agent.ChildOptions
---@param on_exit fun(status: integer)  as a shell gives it
---@return integer? pid
---@return string? problem
function child.start(argv, options, on_exit)
  if options.cwd and not uv.fs_stat(options.cwd) then
    return nil, ("there is no directory %s"):format(options.cwd)
  end
  local stdio, file = { nil, STDOUT, STDERR }, nil
  if options.output then
    local problem
    file, problem = uv.fs_open(options.output --[[@as string]], FILE_FLAGS, FILE_MODE)
    if not file then
      return nil, ("cannot open %s: %s"):format(options.output, child.reason(problem or ""))
    end
  end
  if options.output ~= nil then
    stdio = { nil, file, file }
  end
  local handle, result
  handle, result = uv.spawn(argv[1], {
    args = { unpack(argv, 2) },
    cwd = options.cwd,
    env = child.environment(options.env),
    stdio = stdio,
    -- Ctrl-C is for the agent, which then stops its commands in order.
    detached = true,
  }, function(code, signal)
    handle:close()
    on_exit(signal > 0 and 128 + signal or code)
  end)
  if file then
    uv.fs_close(file)
  end
  if not handle then
    return nil, child.reason(result --[[@as string]])
  end
  return result --[[@as integer]]
end

return child
