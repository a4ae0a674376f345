--- What the sinks that write lines have in common: one output, whose failures are logged and counted.
local sinks = require("agent.sinks")

local outlet = {}

---@class agent.Outlet: agent.Sink
---@field runtime agent.SinkRuntime
---@field name string
---@field path string?
---@field output agent.Output
---@field render fun(self: agent.Outlet, records: table[], sample: table?): string
local Outlet = {}
Outlet.__index = Outlet

---@private
function Outlet:report()
  local lost, problem = self.output:report()
  local log, target = self.runtime.log, self.path or "stdout"
  self.runtime.meter:add(sinks.DROPPED, lost, { sink = self.name })
  if problem then
    log:problem(self, "%s sink: cannot write to %s: %s; dropping lines", self.name, target, problem)
  else
    log:recovered(self, "%s sink: writing to %s again", self.name, target)
  end
end

function Outlet:describe()
  return "to " .. (self.path or "stdout")
end

function Outlet:open(has_predecessor)
  if has_predecessor then
    return true
  end
  local output, problem = self.runtime.world.open_output(self.path)
  self.output = output
  return output and true, problem
end

---@param predecessor agent.Outlet
function Outlet:adopt(predecessor)
  predecessor.runtime.log:recovered(predecessor)
  self.output = predecessor.output
end

function Outlet:write(records, sample)
  self:report()
  self.output:write(self:render(records, sample))
end

function Outlet:is_idle()
  return self.output:is_idle()
end

function Outlet:close()
  if self.output then
    self:report()
    self.runtime.log:recovered(self)
    self.output:close()
  end
end

---@param runtime agent.SinkRuntime
---@param name string  in the log and in its figures
---@param path string?  nil for stdout
---@param render fun(self: agent.Outlet, records: table[], sample: table?): string  gives whole lines
---@return agent.Sink
function outlet.new(runtime, name, path, render)
  local self = { key = path or "", runtime = runtime, name = name, path = path, render = render }
  return setmetatable(self, Outlet)
end

return outlet
