--- The CPU collector: time by mode, each core's load, and the clock.
local files = require("core.files")
local kernel = require("agent.host.linux.kernel")

---@class agent.HostCore
---@field percent number?  all but idle
---@field user_percent number?  with nice
---@field system_percent number?  with interrupts
---@field idle_percent number?  with iowait

---@class agent.HostCpu
---@field percent number?  the sum over the cores
---@field mhz number?  the mean clock of one core
---@field count integer  of cores online
---@field seconds table<string, number>  by mode; they never fall
---@field cores table<integer, agent.HostCore>  by the kernel's number

---@alias agent.Ticks table<string, number>  by mode

local MODES = { "user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal" }
local TICKS_PER_SECOND = 100
local CLOCK_LIFETIME = 300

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
    for _, mode in ipairs(MODES) do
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

--- The kernel's idle, iowait and steal counts all step back at times.
---@param before agent.Ticks
---@param now agent.Ticks
---@param mode string
---@return number
local function growth(before, now, mode)
  return before[mode] and now[mode] and math.max(now[mode] - before[mode], 0) or 0
end

---@param before agent.Ticks
---@param now agent.Ticks
---@return agent.HostCore?  nil if no tick has passed
local function load_between(before, now)
  local user = growth(before, now, "user") + growth(before, now, "nice")
  local system = growth(before, now, "system")
    + growth(before, now, "irq")
    + growth(before, now, "softirq")
  local idle = growth(before, now, "idle") + growth(before, now, "iowait")
  local all = user + system + idle + growth(before, now, "steal")
  if all == 0 then
    return nil
  end
  return {
    percent = 100 * (all - idle) / all,
    user_percent = 100 * user / all,
    system_percent = 100 * system / all,
    idle_percent = 100 * idle / all,
  }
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
  local last = { host = {}, totals = {}, cores = {}, loads = {} }
  local clock = {}

  return function(advance)
    local host, cores = parse(kernel.read(path))
    host = kernel.expect(next(cores) and host, "CPU times", path)
    local cpu, totals, loads = { count = 0, seconds = {}, cores = {} }, {}, {}

    for _, mode in ipairs(MODES) do
      local total = last.totals[mode]
      totals[mode] = total and total + growth(last.host, host, mode) or host[mode]
      cpu.seconds[mode] = totals[mode] and totals[mode] / TICKS_PER_SECOND
    end

    for id, ticks in pairs(cores) do
      local load = last.cores[id] and load_between(last.cores[id], ticks) or last.loads[id]
      local core = {}
      for key, percent in pairs(load or core) do
        core[key] = percent
      end
      loads[id], cpu.cores[id], cpu.count = load, core, cpu.count + 1
      cpu.percent = load and (cpu.percent or 0) + load.percent or cpu.percent
    end

    local now = options.monotonic()
    if clock.count ~= cpu.count or now >= clock.expires then
      clock = { mhz = mean_mhz(options, cores), count = cpu.count, expires = now + CLOCK_LIFETIME }
    end
    cpu.mhz = clock.mhz

    if advance then
      last = { host = host, totals = totals, cores = cores, loads = loads }
    end
    return cpu
  end
end
