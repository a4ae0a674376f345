--- What one sample costs on a crowded host, in CPU and memory.
local kit = require("bench.kit")
local monitors = require("bench.monitors")
local programs = require("bench.programs")
local report = require("bench.report")

local INTERVAL = 0.5
local BRANCHES = 100
local TIMES_LESS_THAN_TOP = { bpf = 15, procfs = 6 }
local RSS_LIMIT_MB = 20

---@alias bench.Span { warm_up: integer, samples: integer }

-- With procfs the agent re-reads every process once in 10 samples, so its spans are multiples of 10.
local AGENT_SPAN = { warm_up = 3, samples = 10 }
-- Many quick samples, so that garbage has the time to pile up.
local MEMORY_SPAN, MEMORY_INTERVAL = { warm_up = 50, samples = 50 }, 0.1

local PEERS = {
  { name = "`top -b`", start = monitors.top, warm_up = 2, samples = 6 },
  { name = "psutil", start = monitors.psutil, warm_up = 1, samples = 3 },
  { name = "collectd", start = monitors.collectd, warm_up = 1, samples = 3 },
  { name = "process-exporter", start = monitors.process_exporter, warm_up = 1, samples = 2 },
}

local ONE_TREE = 'track("crowd", { name = "bench-crowd" })'
local GROUPS = 'track("crowd", { name = "bench-crowd" }, { by = "name" })'
local MANY_TREES = ([[
for n = 1, %d do
  track("branch-" .. n, { name = "bench-tree-" .. n })
end]]):format(BRANCHES)

---@class bench.Crowd: bench.Root
---@field processes integer

---@return bench.Crowd
local function start_crowd(processes, threads)
  report.progress("starting %d processes with %d threads in all", processes, processes * threads)
  local child = programs.start { kit.workload("crowd"), BRANCHES, processes, threads }
  child:await("ready")
  return { pid = child.pid, name = "bench-crowd", processes = processes }
end

--- Runs the monitor that `start(...)` gives, alone.
---@param crowd bench.Crowd
---@param span bench.Span
---@param start fun(...): bench.Monitor
---@return { ms: number, mb: number } cost  mean CPU for a sample, and the highest RSS after one
local function measure(crowd, span, start, ...)
  return kit.scope(function(...)
    local monitor = start(...)
    monitor:await(span.warm_up)
    local first, cpu_before, rss = monitor.samples, monitor.child:cpu_time(), 0
    for sample = first + 1, first + span.samples do
      local seen = monitor:await(sample).processes
      assert(seen >= crowd.processes, ("%s saw only %d processes"):format(monitor.child.name, seen))
      rss = math.max(rss, monitor.child:rss())
    end
    local cpu = monitor.child:cpu_time() - cpu_before
    return { ms = cpu * 1000 / (monitor.samples - first), mb = rss / 1e6 }
  end, ...)
end

local function measure_agent(crowd, source, tracking)
  report.progress("agent, %s", source)
  return measure(crowd, AGENT_SPAN, monitors.agent, source, tracking, INTERVAL)
end

--- Gives the cost of the agent for each source, then that of each peer, and top's by itself.
local function measure_all(crowd, sources)
  local costs = {}
  for index, source in ipairs(sources) do
    costs[index] = measure_agent(crowd, source, ONE_TREE)
    costs[index].name, costs[index].source = "agent, " .. source, source
  end
  for _, peer in ipairs(PEERS) do
    report.progress("%s", peer.name)
    local cost = measure(crowd, peer, peer.start, crowd, INTERVAL)
    cost.name = peer.name
    table.insert(costs, cost)
  end
  return costs, costs[#sources + 1]
end

local function row_of(cost, top)
  local ratio = cost.ms < top.ms and ("%.1f times less"):format(top.ms / cost.ms)
    or cost.ms > top.ms and ("%.1f times more"):format(cost.ms / top.ms)
    or ""
  return { cost.name, ("%.1f"):format(cost.ms), ratio, ("%.1f"):format(cost.mb) }
end

local function compare_trees(crowd, sources, costs)
  local rows = { { "CPU ms a sample", "One tree", "100 trees", 'One tree, `by = "name"`' } }
  for index, source in ipairs(sources) do
    local one = costs[index].ms
    local row = { costs[index].name, ("%.1f"):format(one) }
    for _, tracking in ipairs { MANY_TREES, GROUPS } do
      local ms = measure_agent(crowd, source, tracking).ms
      table.insert(row, ("%.1f (%.2f times)"):format(ms, ms / one))
    end
    table.insert(rows, row)
  end
  report.heading("The same processes as 100 trees or 100 groups")
  report.table(rows)
end

local function many_processes(sources)
  local crowd = start_crowd(10000, 1)
  local costs, top = measure_all(crowd, sources)
  local rows =
    { { "Monitor", "CPU ms a sample", "Against top", "RSS MB", "CPU target", "RSS target" } }
  for _, cost in ipairs(costs) do
    local source = cost.source
    if source then
      report.progress("agent, %s, steady memory", source)
      local steady = measure(crowd, MEMORY_SPAN, monitors.agent, source, ONE_TREE, MEMORY_INTERVAL)
      cost.mb = math.max(cost.mb, steady.mb)
    end
    local row, times = row_of(cost, top), TIMES_LESS_THAN_TOP[source]
    if source then
      table.insert(row, report.target(times .. " times less", top.ms / cost.ms >= times))
      table.insert(row, report.target(RSS_LIMIT_MB .. " MB", cost.mb <= RSS_LIMIT_MB))
    end
    table.insert(rows, row)
  end
  report.heading("10,000 idle processes in one tree")
  report.table(rows)
  compare_trees(crowd, sources, costs)
end

local function many_threads(sources)
  local costs, top = measure_all(start_crowd(1000, 30), sources)
  local rows = { { "Monitor", "CPU ms a sample", "Against top", "RSS MB" } }
  for _, cost in ipairs(costs) do
    table.insert(rows, row_of(cost, top))
  end
  report.heading("1,000 idle processes with 30 threads each")
  report.table(rows)
end

---@param sources string[]
return function(sources)
  -- One crowd at a time: pid_max is often 32768, and threads take pids too.
  kit.scope(many_processes, sources)
  kit.scope(many_threads, sources)
end
