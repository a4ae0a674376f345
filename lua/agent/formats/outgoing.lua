--- Records as they leave the agent. Sinks share the originals, so these give copies.
local merged = require("agent.merged")
local text = require("core.text")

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

--- As `labelled`, with names spelt as in metrics, so that records can be joined by them.
---@param record table
---@param global table<string, string>?
---@return table
function outgoing.for_json(record, global)
  local copy = outgoing.labelled(record, global)
  if record.type ~= "event" then
    copy.name = copy.name and text.distinct(copy.name)
    copy.group = copy.group and text.distinct(copy.group)
    for name, value in pairs(copy.labels or {}) do
      copy.labels[name] = text.distinct(value)
    end
  end
  return copy
end

return outgoing
