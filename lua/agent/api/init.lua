--- The table `agent`. Each file in this folder adds a part of it.
local errors = require("agent.errors")

local api = {}

---@alias agent.ApiPart fun(agent: table, runtime: agent.Runtime)

---@param runtime agent.Runtime
---@return table
function api.new(runtime)
  local agent, parts = { sink = runtime.sinks.api, version = require("agent.version") }, {}
  for module in pairs(package.preload) do
    parts[#parts + 1] = module:match("^agent%.api%.[%w_]+$")
  end
  table.sort(parts)
  for _, part in ipairs(parts) do
    require(part)(agent, runtime)
  end
  return setmetatable(agent, {
    __name = "agent",
    __index = function(_, name)
      errors.unknown("field of agent", name, agent)
    end,
  })
end

return api
