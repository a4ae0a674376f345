--- Records as they leave the agent. Sinks share the originals, so these give copies.
local merged = require("agent.merged")

local outgoing = {}

--- With the global labels under its own, and no `labels` if there are none.
---@param record table
---@param global table<string, string>?
---@return table
function outgoing.labelled(record, global)
  local copy = merged(record)
  -- An event's keys are the policy's own, so its `labels` may be anything.
  if record.labels == nil or type(record.labels) == "table" then
    local labels = merged(global, record.labels)
    copy.labels = next(labels) and labels or nil
  end
  return copy
end

return outgoing
