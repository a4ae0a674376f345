--- The CPU collector: time by mode, each core's load, and the clock.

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

--- A system's way to its counts.
---@class agent.CpuReader
---@field ticks fun(): agent.Ticks, table<integer, agent.Ticks>  of the host and of each core; may throw
---@field per_second number  ticks
---@field mhz fun(cores: table<integer, any>): number?

local MODES = { "user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal" }
local CLOCK_LIFETIME = 300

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

---@param reader agent.CpuReader
---@param options agent.HostOptions
---@return agent.Collector
local function collector(reader, options)
  local last = { host = {}, totals = {}, cores = {}, loads = {} }
  local clock = {}

  return function(advance)
    local host, cores = reader.ticks()
    local cpu, totals, loads = { count = 0, seconds = {}, cores = {} }, {}, {}

    for _, mode in ipairs(MODES) do
      local total = last.totals[mode]
      totals[mode] = total and total + growth(last.host, host, mode) or host[mode]
      cpu.seconds[mode] = totals[mode] and totals[mode] / reader.per_second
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
      clock = { mhz = reader.mhz(cores), count = cpu.count, expires = now + CLOCK_LIFETIME }
    end
    cpu.mhz = clock.mhz

    if advance then
      last = { host = host, totals = totals, cores = cores, loads = loads }
    end
    return cpu
  end
end

return { MODES = MODES, collector = collector }
