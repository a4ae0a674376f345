--- The parcels that a sink has yet to deliver, oldest first, in a bounded number of bytes.
local snappy = require("core.snappy")

local backlog = {}

--- What a parcel costs besides its body.
local OVERHEAD_BYTES = 256

--- One request's worth.
---@class agent.Parcel
---@field body string
---@field count integer  the points, records or alerts in it
---@field round integer?  the same for all that were added together
---@field is_packed boolean?

---@class agent.Backlog
---@field bytes integer
---@field private parcels table<integer, agent.Parcel>
---@field private head integer
---@field private tail integer
---@field private round integer
local Backlog = {}
Backlog.__index = Backlog

---@return agent.Parcel?
function Backlog:first()
  return self.parcels[self.head]
end

---@return agent.Parcel?
function Backlog:take()
  local parcel = self:first()
  if parcel then
    self.parcels[self.head], self.head = nil, self.head + 1
    self.bytes = self.bytes - #parcel.body - OVERHEAD_BYTES
  end
  return parcel
end

---@param parcel agent.Parcel  the one that was taken last
function Backlog:put_back(parcel)
  self.head = self.head - 1
  self.parcels[self.head] = parcel
  self.bytes = self.bytes + #parcel.body + OVERHEAD_BYTES
end

--- Adds parcels, and drops older ones until all fit in `limit` bytes. Those that have to wait behind
--- others are compressed, so a sink that keeps up pays nothing for it.
---@param parcels agent.Parcel[]
---@param limit number
---@return integer dropped  the sum of their counts
function Backlog:add(parcels, limit)
  local must_wait, dropped = self:first() ~= nil, 0
  self.round = self.round + 1
  for _, parcel in ipairs(parcels) do
    local packed = must_wait and snappy.compress(parcel.body)
    if packed then
      parcel.body, parcel.is_packed = packed, true
    end
    parcel.round, self.tail = self.round, self.tail + 1
    self.parcels[self.tail] = parcel
    self.bytes = self.bytes + #parcel.body + OVERHEAD_BYTES
  end
  while self.bytes > limit and self:first().round < self.round do
    dropped = dropped + self:take().count
  end
  return dropped
end

---@param parcel agent.Parcel
---@return string body  as it was added
function backlog.body_of(parcel)
  return parcel.is_packed and assert(snappy.uncompress(parcel.body)) or parcel.body
end

---@return agent.Backlog
function backlog.new()
  return setmetatable({ parcels = {}, head = 1, tail = 0, round = 0, bytes = 0 }, Backlog)
end

return backlog
