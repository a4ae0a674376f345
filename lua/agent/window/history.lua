--- The recent figures of one subject, as plain data of a bounded size.
---
--- Samples go into a ring of slots. Where there are more samples than slots, neighbours share one,
--- which keeps the first of them and their sum, count, lowest and highest.
local history = {}

local MAX_SLOTS = 250

--- One field. False stands for unknown.
---@class agent.FieldHistory
---@field since number  when it was first known
---@field values (number|false)[]  the first in each slot
---@field latest number|false
---@field shared { sums: number[], counts: integer[], lows: number[], highs: number[] }?

---@class agent.History
---@field span number
---@field columns table<string, agent.FieldHistory>
---@field capacity integer?  from the first sample on
---@field times number[]  when each slot began
---@field oldest integer  the newest slot that began by `edge`, or else the first; counted from 0
---@field newest integer
---@field now number  the time of the last sample
---@field edge number  samples after this are in the window
---@field unused_since number?  when it was handed over, until the new policy asks for it

---@param span number
---@return agent.History
function history.new(span)
  return { span = span, columns = {}, times = {}, oldest = 0, newest = -1, now = 0, edge = 0 }
end

---@param value any
---@return number|false
local function figure(value)
  if type(value) == "number" then
    return value - value == 0 and value
  end
  return value == true and 1 or value == false and 0
end

---@param shared table
---@param slot integer
---@param value number|false
local function begin_shared(shared, slot, value)
  shared.sums[slot], shared.counts[slot] = value or 0, value and 1 or 0
  shared.lows[slot], shared.highs[slot] = value or math.huge, value or -math.huge
end

---@param column agent.FieldHistory
---@param slot integer
---@param value number
local function share_slot(column, slot, value)
  local shared = column.shared
  if not shared then
    shared = { sums = {}, counts = {}, lows = {}, highs = {} }
    column.shared = shared
    for index, first in ipairs(column.values) do
      begin_shared(shared, index, first)
    end
  end
  column.values[slot] = column.values[slot] or value
  shared.sums[slot], shared.counts[slot] = shared.sums[slot] + value, shared.counts[slot] + 1
  shared.lows[slot] = math.min(shared.lows[slot], value)
  shared.highs[slot] = math.max(shared.highs[slot], value)
end

--- Starts to keep a field, from the last sample on, unless its value is unknown.
---@param self agent.History
---@param field string
---@param value any
function history.keep(self, field, value)
  value = figure(value)
  if value and self.capacity then
    local values = {}
    for slot = 1, self.capacity do
      values[slot] = false
    end
    values[self.newest % self.capacity + 1] = value
    self.columns[field] = { since = self.now, values = values, latest = value }
  end
end

--- Adds a sample to the fields that it keeps.
---@param self agent.History
---@param figures table
---@param now number
---@param interval number
function history.add(self, figures, now, interval)
  -- Samples are half an interval apart at least. Two more slots hold the window's ends.
  self.capacity = self.capacity or math.min(math.ceil(2 * self.span / interval), MAX_SLOTS) + 2
  local capacity, times = self.capacity, self.times
  local slot = self.newest % capacity + 1
  local begins_slot = self.newest < 0 or now - times[slot] >= self.span / (capacity - 2)
  if begins_slot then
    self.newest, slot = self.newest + 1, slot % capacity + 1
    times[slot] = now
  end
  -- Timers are a little off, and that must not decide whether the sample at the edge counts.
  self.now, self.edge = now, now - self.span + math.min(interval, self.span) / 10
  self.oldest = math.max(self.oldest, self.newest - capacity + 1)
  while self.oldest < self.newest and times[(self.oldest + 1) % capacity + 1] <= self.edge do
    self.oldest = self.oldest + 1
  end

  for field, column in pairs(self.columns) do
    local value = figure(rawget(figures, field))
    column.latest = value
    if begins_slot then
      column.values[slot] = value
      if column.shared then
        begin_shared(column.shared, slot, value)
      end
    elseif value then
      share_slot(column, slot, value)
    end
  end
end

--- The first slot that is inside the window.
---@param self agent.History
---@return integer
local function first_inside(self)
  local is_outside = self.times[self.oldest % self.capacity + 1] <= self.edge
  return is_outside and math.min(self.oldest + 1, self.newest) or self.oldest
end

---@param self agent.History
---@param column agent.FieldHistory
---@return number?
function history.avg(self, column)
  local shared, capacity, sum, count = column.shared, self.capacity, 0, 0
  local sums = shared and shared.sums or column.values
  for position = first_inside(self), self.newest do
    local slot = position % capacity + 1
    if sums[slot] then
      sum, count = sum + sums[slot], count + (shared and shared.counts[slot] or 1)
    end
  end
  return count > 0 and sum / count or nil
end

---@param self agent.History
---@param values (number|false)[]
---@param sign 1|-1
---@return number?
local function extreme(self, values, sign)
  local capacity, best = self.capacity, -math.huge
  for position = first_inside(self), self.newest do
    local value = values[position % capacity + 1]
    if value then
      best = math.max(best, sign * value)
    end
  end
  return best > -math.huge and sign * best or nil
end

---@param self agent.History
---@param column agent.FieldHistory
---@return number?
function history.min(self, column)
  return extreme(self, column.shared and column.shared.lows or column.values, -1)
end

---@param self agent.History
---@param column agent.FieldHistory
---@return number?
function history.max(self, column)
  return extreme(self, column.shared and column.shared.highs or column.values, 1)
end

--- By nearest rank, as the reducers' percentiles.
---@param self agent.History
---@param column agent.FieldHistory
---@param q number
---@return number?
function history.quantile(self, column, q)
  local sorted = {}
  for position = first_inside(self), self.newest do
    sorted[#sorted + 1] = column.values[position % self.capacity + 1] or nil
  end
  table.sort(sorted)
  return sorted[math.max(math.ceil(q * #sorted - 1e-9), 1)]
end

--- From the first known value.
---@param self agent.History
---@param column agent.FieldHistory
---@return number?
function history.delta(self, column)
  if column.since > self.edge or not column.latest then
    return nil
  end
  for position = self.oldest, self.newest do
    local slot = position % self.capacity + 1
    if column.values[slot] and self.times[slot] < self.now then
      return column.latest - column.values[slot]
    end
  end
end

--- By least squares. Both axes are measured from the last sample, which keeps the sums small.
---@param self agent.History
---@param column agent.FieldHistory
---@return number?
function history.slope(self, column)
  local latest, now, capacity = column.latest, self.now, self.capacity
  if column.since > self.edge or not latest then
    return nil
  end
  local values, times = column.values, self.times
  local count, sum_x, sum_y, sum_xx, sum_xy = 1, 0, 0, 0, 0
  for position = self.oldest, self.newest do
    local slot = position % capacity + 1
    if values[slot] and times[slot] < now then
      local x, y = times[slot] - now, values[slot] - latest
      count, sum_x, sum_y = count + 1, sum_x + x, sum_y + y
      sum_xx, sum_xy = sum_xx + x * x, sum_xy + x * y
    end
  end
  return count > 1 and (count * sum_xy - sum_x * sum_y) / (count * sum_xx - sum_x * sum_x) or nil
end

return history
