--- How the cost of a sample changes with the number of processes, their threads and their activity.
local crowds = require("bench.crowds")
local kit = require("bench.kit")
local report = require("bench.report")

local SIZES = { 1000, 10000, 25000 }
local SPREAD_LIMIT = 1.5
-- Long enough for each process to run between two samples, on a host that has few cores for them.
local WAKE_MS, BUSY_INTERVAL = 800, 1

local function agents_for(sources)
  local agents = {}
  for index, source in ipairs(sources) do
    agents[index] = crowds.agent(source)
  end
  return agents
end

local function sizes(sources)
  local rows, costs = { { "CPU microseconds a process" } }, {}
  for column, size in ipairs(SIZES) do
    local agents = agents_for(sources)
    kit.scope(function()
      crowds.measure(crowds.start(size, 1), agents, 3)
    end)
    rows[1][column + 1] = tostring(size)
    for index, agent in ipairs(agents) do
      costs[index], rows[index + 1] = costs[index] or {}, rows[index + 1] or { agent.name }
      costs[index][column] = agent.ms * 1000 / size
      rows[index + 1][column + 1] = ("%.2f"):format(costs[index][column])
    end
  end
  table.insert(rows[1], "Highest to lowest")
  for index, by_size in ipairs(costs) do
    local spread = math.max(unpack(by_size)) / math.min(unpack(by_size))
    local verdict = report.target("within " .. SPREAD_LIMIT, spread <= SPREAD_LIMIT)
    table.insert(rows[index + 1], ("%.2f (%s)"):format(spread, verdict))
  end
  report.heading("More processes")
  report.table(rows)
end

local function against_top(heading, contenders, top, has_target)
  local rows =
    { { "Monitor", "CPU ms a sample", "Against top", "RSS MB", has_target and "Target" } }
  for _, contender in ipairs(contenders) do
    local row = crowds.row(contender, top)
    row[5] = has_target and contender ~= top and report.target("less", contender.ms < top.ms) or nil
    table.insert(rows, row)
  end
  report.heading(heading)
  report.table(rows)
end

local function busy(sources)
  local contenders, top = agents_for(sources), crowds.top()
  table.insert(contenders, top)
  for _, contender in ipairs(contenders) do
    contender.interval = BUSY_INTERVAL
  end
  crowds.measure(crowds.start(10000, 1, WAKE_MS), contenders, 1)
  against_top("10,000 processes that all run between samples", contenders, top, true)
end

local function threads(sources)
  local contenders, top = agents_for(sources), crowds.top()
  for _, peer in ipairs { top, unpack(crowds.slow_peers()) } do
    table.insert(contenders, peer)
  end
  crowds.measure(crowds.start(1000, 30), contenders, 3)
  against_top("1,000 idle processes with 30 threads each", contenders, top)
end

---@param sources string[]
return function(sources)
  -- One crowd at a time: pid_max is often 32768, and threads take pids too.
  sizes(sources)
  kit.scope(busy, sources)
  kit.scope(threads, sources)
end
