--- The CPU's counts and clock, from /proc and /sys.
local cpu = require("agent.host.cpu")
local files = require("core.files")
local kernel = require("agent.host.linux.kernel")

local TICKS_PER_SECOND = 100

---@param text string  of /proc/stat
---@return agent.Ticks? host
---@return table<integer, agent.Ticks> cores
local function parse(text)
  local host, cores, position = nil, {}, 1
  while true do
    local id, columns, after = text:match("^%s*cpu(%d*)([^\n]*)()", position)
    if not id then
      return host, cores
    end
    local ticks, next_word = {}, columns:gmatch("%S+")
    for _, mode in ipairs(cpu.MODES) do
      -- No true count comes near 2^53: it is one that a hypervisor wrapped below zero.
      local count = kernel.amount(next_word())
      ticks[mode] = count and count < 2 ^ 53 and count or nil
    end
    if id == "" then
      host = ticks
    else
      cores[tonumber(id)] = ticks
    end
    position = after
  end
end

--- The rated clock where cpufreq knows it, since the present one changes by the millisecond.
---@param options agent.HostOptions
---@param cores table<integer, any>
---@return number?
local function mean_mhz(options, cores)
  local sum, count = 0, 0
  local function add(mhz)
    if mhz and mhz > 0 then
      sum, count = sum + mhz, count + 1
    end
  end
  for id in pairs(cores) do
    local folder = ("%s/devices/system/cpu/cpu%d/cpufreq/"):format(options.sysfs, id)
    local khz = files.read(folder .. "base_frequency") or files.read(folder .. "cpuinfo_max_freq")
    add(kernel.amount(khz, 0.001))
  end
  if count == 0 then
    for mhz in (files.read(options.procfs .. "/cpuinfo") or ""):gmatch("cpu MHz%s*: *(%S+)") do
      add(kernel.amount(mhz))
    end
  end
  return count > 0 and sum / count or nil
end

---@param options agent.HostOptions
---@return agent.Collector
return function(options)
  local path = options.procfs .. "/stat"
  return cpu.collector({
    per_second = TICKS_PER_SECOND,
    ticks = function()
      local host, cores = parse(kernel.read(path))
      return kernel.expect(next(cores) and host, "CPU times", path), cores
    end,
    mhz = function(cores)
      return mean_mhz(options, cores)
    end,
  }, options)
end
