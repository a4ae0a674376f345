--- `agent run` in a process of its own, seen from outside: by its log and its metrics.
local rig = require("spec.support.rig")
local uv = require("luv")

local service = {}

--- Sends `request` to a port on loopback. The connection's `text` gathers the answer, and `ended` is
--- set when the server closes it.
function service.connect(port, request)
  local socket, connection = uv.new_tcp(), { text = "" }
  function connection.close()
    connection.ended = true
    if not socket:is_closing() then
      socket:close()
    end
  end
  socket:connect("127.0.0.1", port, function(problem)
    if problem then
      return connection.close()
    end
    socket:write(request)
    socket:read_start(function(_, data)
      connection.text = connection.text .. (data or "")
      return data or connection.close()
    end)
  end)
  return connection
end

function service.request(path)
  return ("GET %s HTTP/1.0\r\n\r\n"):format(path)
end

--- The values of a page of metrics, by series.
function service.parse(page)
  local values = {}
  for series, value in page:gmatch("\n([%a_][^\r\n]*) ([%d.e+-]+)%f[\n]") do
    values[series] = tonumber(value)
  end
  return values
end

--- A line for each counter that fell. One whose series has ended did not.
function service.fallen_counters(before, after)
  local falls = {}
  for series, value in pairs(before) do
    if series:find("^[%w_]+_total") and (after[series] or value) < value then
      falls[#falls + 1] = ("%s fell from %.17g to %.17g"):format(series, value, after[series])
    end
  end
  return falls
end

--- The sum of the series that match `pattern`.
function service.sum(values, pattern)
  local sum = 0
  for series, value in pairs(values) do
    sum = sum + (series:find("^" .. pattern) and value or 0)
  end
  return sum
end

local Service = {}
Service.__index = Service

--- Gives the status and the whole answer.
function Service:get(path)
  local connection = service.connect(self.port, service.request(path))
  rig.eventually("an answer for " .. path, function()
    return connection.ended
  end)
  return tonumber(connection.text:match("^HTTP/%S+ (%d+)")), connection.text
end

function Service:scrape()
  local status, page = self:get("/metrics")
  assert(status == 200, ("a scrape got %s; the log:\n%s"):format(status, self.child.stderr))
  return service.parse(page)
end

--- The metrics of a sample that began after this call.
function Service:metrics()
  local before = self:scrape().agent_samples_total
  return self:until_metrics("a new sample", function(values)
    return values.agent_samples_total >= before + 2
  end)
end

--- As rig.eventually, with the end of the log in its error.
function Service:eventually(what, condition)
  local ok, result = pcall(rig.eventually, what, condition)
  return ok and result
    or error(("%s; the log:\n%s"):format(result, self.child.stderr:sub(-3000)), 3)
end

function Service:until_metrics(what, condition)
  return self:eventually(what, function()
    local values = self:scrape()
    return condition(values) and values or rig.pause(0.01)
  end)
end

--- How often `pattern` is in its log and output.
function Service:count(pattern)
  return select(2, (self.child.stderr .. self.child.stdout):gsub(pattern, ""))
end

--- The first line of `source` is the first of the file.
function Service:write(source)
  local prelude =
    'agent.configure { interval = 0.03 } agent.sink.prometheus { listen = "127.0.0.1:%d" } '
  rig.write(self.policy .. ".new", prelude:format(self.port) .. source)
  assert(uv.fs_rename(self.policy .. ".new", self.policy))
end

--- Signals it, and gives the line in which it tells the outcome.
function Service:reload(source)
  local child, from = self.child, #self.child.stderr
  if source then
    self:write(source)
  end
  child:signal("HUP")
  return self:eventually("a reload", function()
    assert(not child.status, "it has ended")
    return child.stderr:match("reloaded [^\n]*\n", from)
      or child.stderr:match("reload failed[^\n]*\n", from)
  end)
end

--- Stops it, which must go well.
function Service:stop()
  self.child:signal("TERM")
  assert(self.child:wait().status == 0, self.child.stderr)
end

--- Takes the options of rig.start, `flags`, `agent` (the program) and `wrapper` (words before it).
function service.start(source, options)
  options = options or {}
  local folder = rig.folder()
  local self = setmetatable({ folder = folder, policy = folder .. "/policy.lua" }, Service)
  self.port = rig.free_port()
  self:write(source)
  local argv = { unpack(options.wrapper or {}) }
  for _, word in ipairs {
    options.agent or rig.agent,
    "run",
    self.policy,
    unpack(options.flags or {}),
  } do
    argv[#argv + 1] = word
  end
  self.child = rig.start(argv, options)
  rig.defer(function()
    -- Unlike KILL, this ends the commands that it has spawned.
    if not self.child.status then
      self.child:signal("TERM")
      pcall(self.child.wait, self.child, 10)
    end
  end)
  self.child:await("running /")
  return self
end

return service
