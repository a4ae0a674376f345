--- `agent.sink.remote_write`: metrics to Prometheus, and to the stores that speak its protocol.
local endpoint = require("agent.push.endpoint")
local format = require("agent.formats.remote_write")
local push = require("agent.push")
local series = require("agent.push.series")
local snappy = require("core.snappy")
local version = require("agent.version")

---@type agent.Protocol
local PROTOCOL = {
  default_path = "/api/v1/write",
  headers = {
    ["content-encoding"] = "snappy",
    ["content-type"] = "application/x-protobuf",
    ["user-agent"] = "agent/" .. version,
    ["x-prometheus-remote-write-version"] = "0.1.0",
  },
  prepare = function(body)
    return (assert(snappy.compress(body)))
  end,
  check = function()
    local _, problem = snappy.compress("")
    return problem and "cannot load libsnappy: " .. problem
  end,
}

---@type agent.SinkKind
return {
  options = push.options(endpoint.OPTIONS),
  required = { "url" },
  metrics_only = true,
  new = function(runtime, given)
    local route = endpoint.route(runtime, given, PROTOCOL)
    return push.sink(runtime, given, route, series.packer(runtime, format))
  end,
}
