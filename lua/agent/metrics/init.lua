--- Turns records into metric families, for any wire format to encode.
local clear = require("table.clear")
local host = require("agent.metrics.host")
local labels = require("agent.metrics.labels")
local trees = require("agent.metrics.trees")

local metrics = {}

--- The label cache is dropped once it is twice what one sample needed, and this much more.
local CACHE_SLACK = 1000
--- In one sample. The first keeps a runaway metric from crowding out the others.
local MAX_SERIES_OF_METRIC, MAX_SERIES = 25000, 100000

---@class agent.Metric
---@field name string
---@field kind "gauge"|"counter"
---@field help string?

--- A metric's series in one sample: `values[i]` belongs to `labels[i]`, up to `count`, and no label
--- set comes twice.
---@class agent.Family: agent.Metric
---@field count integer
---@field labels agent.LabelSet[]
---@field values number[]
---@field package positions table<agent.LabelSet, integer>
---@field package from_records boolean  it was made by records of type "metric"

---@class agent.MetricCollector
---@field private log agent.Log
---@field private root agent.LabelSet
---@field private cache_limit integer?
---@field private count integer  of series
---@field private left_out table<string, true>  names of the metrics that ran into a limit
---@field private families agent.Family[]
---@field private by_name table<string, agent.Family>
---@field private spare table<string, agent.Family>  those of the last sample, to be used again
local Collector = {}
Collector.__index = Collector

---@private
---@param metric agent.Metric
---@return agent.Family
function Collector:begin_family(metric)
  local family = self.spare[metric.name]
    or { name = metric.name, labels = {}, values = {}, positions = {} }
  clear(family.labels)
  clear(family.positions)
  family.kind, family.help, family.count, family.from_records = metric.kind, metric.help, 0, false
  self.by_name[metric.name], self.families[#self.families + 1] = family, family
  return family
end

--- Adds a series, unless its value is unknown. Given twice, it takes the later value.
---@param metric agent.Metric
---@param set agent.LabelSet
---@param value number|boolean|nil
function Collector:add(metric, set, value)
  if value == nil then
    return
  end
  local family = self.by_name[metric.name] or self:begin_family(metric)
  local position = family.positions[set]
  if not position then
    if family.count >= MAX_SERIES_OF_METRIC or self.count >= MAX_SERIES then
      self.left_out[metric.name] = true
      return
    end
    position, self.count = family.count + 1, self.count + 1
    family.count, family.positions[set], family.labels[position] = position, position, set
  end
  family.values[position] = type(value) == "number" and value or value and 1 or 0
end

---@private
---@param record table
---@param base agent.LabelSet
function Collector:add_record(record, base)
  local family = self.by_name[record.name]
  if not family then
    family = self:begin_family(record)
    family.from_records = true
  end
  if family.from_records and family.kind == record.kind then
    family.help = family.help or record.help
    self:add(record, base:with_all(record.labels), record.value)
  else
    self.log:problem(
      "metric " .. record.name,
      'leaving out the %s "%s": there is a %s of that name; give it another',
      record.kind,
      record.name,
      family.from_records and family.kind or "built-in metric"
    )
  end
end

--- Names the largest metric of those that lost series, and of all if the total was reached.
---@private
function Collector:report_limits()
  if not next(self.left_out) then
    return self.log:recovered(self, "all series are within the limits again")
  end
  local is_total, largest = self.count >= MAX_SERIES, nil
  for _, family in ipairs(self.families) do
    if
      (is_total or self.left_out[family.name]) and (not largest or family.count > largest.count)
    then
      largest = family
    end
  end
  local format = is_total and 'there are more than %d series, and "%s" has the most; '
    or 'more than %d series in the metric "%s"; '
  local advice = "leaving out the rest: give its labels fewer values, or its tree a top"
  self.log:problem(
    self,
    format .. advice,
    is_total and MAX_SERIES or MAX_SERIES_OF_METRIC,
    assert(largest).name
  )
end

--- The families are valid until the next call. Label sets stay valid, and are the same objects from
--- one call to the next until the cache is dropped: a format may cache by them, with weak keys.
---@param records table[]
---@param global table<string, string>?  labels for every series
---@return agent.Family[]
function Collector:collect(records, global)
  if self.cache_limit and self.root.cache.size > self.cache_limit then
    self.root, self.cache_limit = labels.root(), nil
  end
  clear(self.spare)
  self.families, self.by_name, self.spare = {}, self.spare, self.by_name
  self.count, self.left_out = 0, {}
  local base = self.root:with_all(global)
  for _, record in ipairs(records) do
    if record.type == "tree" then
      trees.collect(self, record, base)
    elseif record.type == "host" then
      host.collect(self, record, base)
    end
  end
  -- Last, so that a built-in metric keeps its name.
  for _, record in ipairs(records) do
    if record.type == "metric" and record.value ~= nil then
      self:add_record(record, base)
    end
  end
  self:report_limits()
  self.cache_limit = self.cache_limit or 2 * self.root.cache.size + CACHE_SLACK
  return self.families
end

---@param log agent.Log
---@return agent.MetricCollector
function metrics.collector(log)
  return setmetatable({ log = log, root = labels.root(), by_name = {}, spare = {} }, Collector)
end

return metrics
