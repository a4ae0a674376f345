--- The collectors that need no memory of an earlier read: name, uptime, memory, load and pressure.
local files = require("core.files")
local kernel = require("agent.host.linux.kernel")

local amount = kernel.amount

local system = {}

---@class agent.HostMemory
---@field total number
---@field available number?  what programs can still take without swapping
---@field free number?
---@field used number?  total less available
---@field swap_total number?
---@field swap_free number?
---@field swap_used number?

---@class agent.HostPressure
---@field avg10 number?  percent of the time that tasks were stalled
---@field avg60 number?
---@field avg300 number?
---@field total number?  seconds

---@param whole number?
---@param part number?
---@return number?
local function remainder(whole, part)
  return whole and part and math.max(whole - part, 0)
end

---@param options agent.HostOptions
---@return agent.Collector
function system.name(options)
  local path = options.procfs .. "/sys/kernel/hostname"
  return function()
    return kernel.expect(kernel.read(path):match("^[^\r\n]+"), "name", path)
  end
end

--- The file and not the boot clock, since LXC puts the container's own uptime there.
---@param options agent.HostOptions
---@return agent.Collector
function system.uptime(options)
  local path = options.procfs .. "/uptime"
  return function()
    return kernel.expect(amount(kernel.read(path):match("%S+")), "uptime", path)
  end
end

---@param options agent.HostOptions
---@return agent.Collector
function system.memory(options)
  local path = options.procfs .. "/meminfo"
  return function()
    local text = "\n" .. kernel.read(path)
    local function bytes(key)
      local _, last = text:find("\n" .. key .. ":", 1, true)
      return last and amount(text:match("^[ \t]*(%S+)", last + 1), 1024)
    end
    local total = kernel.expect(bytes("MemTotal"), "MemTotal", path)
    local available = bytes("MemAvailable")
    local swap_total, swap_free = bytes("SwapTotal"), bytes("SwapFree")
    return {
      total = total,
      available = available,
      free = bytes("MemFree"),
      used = remainder(total, available),
      swap_total = swap_total,
      swap_free = swap_free,
      swap_used = remainder(swap_total, swap_free),
    }
  end
end

---@param options agent.HostOptions
---@return agent.Collector
function system.load(options)
  local path = options.procfs .. "/loadavg"
  return function()
    local one, five, fifteen = kernel.read(path):match("(%S+) +(%S+) +(%S+)")
    local load = { one = amount(one), five = amount(five), fifteen = amount(fifteen) }
    return kernel.expect(next(load) and load, "load average", path)
  end
end

---@param text string
---@return table<string, agent.HostPressure>?
local function parse_pressure(text)
  local kinds = {}
  for kind, avg10, avg60, avg300, total in
    text:gmatch("(%a+) avg10=(%S+) avg60=(%S+) avg300=(%S+) total=(%S+)")
  do
    local microseconds = amount(total)
    kinds[kind] = {
      avg10 = amount(avg10),
      avg60 = amount(avg60),
      avg300 = amount(avg300),
      total = microseconds and microseconds / 1e6,
    }
  end
  return next(kinds) and kinds
end

---@param options agent.HostOptions
---@return agent.Collector
function system.pressure(options)
  return function()
    local pressure, missing = {}, nil
    for _, resource in ipairs { "cpu", "memory", "io" } do
      local path = options.procfs .. "/pressure/" .. resource
      local text, problem = files.read(path)
      pressure[resource] = text and parse_pressure(text)
      if not pressure[resource] then
        missing = missing or ("cannot read %s: %s"):format(path, problem or "it holds no figures")
      end
    end
    if not next(pressure) then
      error(missing .. " (it needs a kernel with pressure stall information turned on)", 0)
    end
    return pressure, missing
  end
end

return system
