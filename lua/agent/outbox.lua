--- Records on their way to the sinks. Metrics go with a sample; the rest go as soon as they can.
local meter = require("agent.meter")

local outbox = {}

--- Of each type, so that a flood of events costs no alert.
local MAX_RECORDS = 100000

meter.describe("agent_records_refused_total", "Metrics and events over the limit for one sample.")

---@class agent.Outbox
---@field private runtime agent.Runtime
---@field private metrics table[]
---@field private urgent table[]
---@field private counts table<string, integer>  of those that wait, by type
---@field private heir agent.Outbox?
---@field private cancel_flush fun()?
local Outbox = {}
Outbox.__index = Outbox

---@param record table
function Outbox:add(record)
  if self.heir then
    return record.type ~= "metric" and self.heir:add(record)
  end
  local runtime, kind = self.runtime, record.type
  local count = self.counts[kind] or 0
  if count >= MAX_RECORDS then
    runtime.meter:add("agent_records_refused_total")
    runtime.log:problem(self, "more than %d %ss at once; leaving some out", count, kind)
    return
  end
  local waiting = kind == "metric" and self.metrics or self.urgent
  waiting[#waiting + 1], self.counts[kind] = record, count + 1
  -- Not at once: it may come from a sink's own filter, and a burst makes one write.
  if waiting == self.urgent and #waiting == 1 then
    runtime:when_started(function()
      self.cancel_flush = runtime.world.timer(0, function()
        self:flush()
      end)
    end)
  end
end

---@private
---@return table[]
function Outbox:take_urgent()
  local urgent = self.urgent
  if self.cancel_flush then
    self.cancel_flush()
  end
  self.urgent, self.counts, self.cancel_flush = {}, { metric = #self.metrics }, nil
  return urgent
end

--- Writes what does not wait for a sample.
function Outbox:flush()
  local urgent = self:take_urgent()
  if #urgent > 0 then
    self.runtime.sinks:write(urgent)
  end
end

--- For a reload. Metrics stay behind, since the new policy gives its own.
---@param heir agent.Outbox
function Outbox:forward_to(heir)
  self.heir = heir
  for _, record in ipairs(self:take_urgent()) do
    heir:add(record)
  end
end

--- Moves all that is waiting into a sample's records.
---@param records table[]
---@param time number
function Outbox:empty_into(records, time)
  for _, metric in ipairs(self.metrics) do
    metric.time, records[#records + 1] = time, metric
  end
  self.metrics = {}
  local urgent = self:take_urgent()
  table.move(urgent, 1, #urgent, #records + 1, records)
end

---@param runtime agent.Runtime
---@return agent.Outbox
function outbox.new(runtime)
  return setmetatable({ runtime = runtime, metrics = {}, urgent = {}, counts = {} }, Outbox)
end

return outbox
