--- A made-up host: idle, with 8 cores and 8 GiB, until a test says otherwise.
local errors = require("agent.errors")
local options = require("agent.options")

local host = {}

local GIB = 2 ^ 30
local TEXTS = { name = true, device = true, type = true }

---@class agent.StagedHost
---@field figures table  replaced, never changed: samples and records hold its parts
local Host = {}
Host.__index = Host

--- False takes a part or an entry away, but is a plain value for `read_only`.
---@param old any
---@param changes table
---@return table
local function merged(old, changes)
  local new = {}
  for key, value in pairs(type(old) == "table" and old or {}) do
    new[key] = value
  end
  for key, value in pairs(changes) do
    if type(value) == "table" then
      value = merged(new[key], value)
    elseif type(value) == "string" and not TEXTS[key] then
      value = options.size(value) or options.duration(value) or value
    elseif value == false and key ~= "read_only" then
      value = nil
    end
    new[key] = value
  end
  return new
end

---@param changes table
function Host:set(changes)
  local known = { errors = true }
  for _, part in ipairs(require("agent.host").PARTS) do
    known[part] = true
  end
  for part in pairs(options.argument("the host's figures", changes, options.table)) do
    if not known[part] then
      errors.unknown("part of the host", part, known)
    end
  end
  self.figures = merged(self.figures, changes)
  self.figures.errors = self.figures.errors or {}
end

---@return agent.Host
function Host:read()
  return self.figures
end

Host.peek = Host.read

---@return agent.StagedHost
function host.new()
  local figures = {
    name = "simulated",
    cpu = { percent = 0, mhz = 2000, count = 8, cores = {} },
    memory = { total = 8 * GIB, available = 8 * GIB, swap_total = 0, swap_free = 0, swap_used = 0 },
    load = { one = 0, five = 0, fifteen = 0 },
    mounts = {},
    disks = {},
    network = {},
    errors = {},
  }
  return setmetatable({ figures = figures }, Host)
end

return host
