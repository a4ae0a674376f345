--- The part of the real world that requests and push sinks use. What it needs loads on first use.
local uv = require("luv")

local network = {}

---@param request core.Request
---@param header_lines string[]
---@param on_reply fun(reply: core.Reply)
---@return fun()? cancel
function network.http(request, header_lines, on_reply)
  return require("agent.world.http").request(request, header_lines, on_reply)
end

---@param target agent.Target
---@param texts string[]
---@param timeout number
---@param on_end fun(problem: string?)
---@return fun() cancel
function network.send(target, texts, timeout, on_end)
  return require("agent.world.socket").send(target, texts, timeout, on_end)
end

---@return string
function network.hostname()
  return uv.os_gethostname() or "localhost"
end

--- From 0 to 1. `math.random` is the policy's, and starts alike on every host.
---@return number
function network.random()
  return assert(uv.random(1, 0)):byte() / 255
end

return network
