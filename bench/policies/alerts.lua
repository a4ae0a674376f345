--- The measurements of the section "alerts": `agent eval --json -f alerts.lua NAME FOLDER`.
local GROUPS, SAMPLES, TREES, ROUNDS = 1000, 250, 10, 5

local function simulate(source)
  local path = arg[2] .. "/policy.lua"
  local file = assert(io.open(path, "w"))
  assert(file:write(source))
  file:close()
  return agent.simulate(path)
end

local function cpu_seconds(body)
  collectgarbage()
  local began = os.clock()
  body()
  return os.clock() - began
end

local function median(values)
  table.sort(values)
  return values[math.ceil(#values / 2)]
end

local measure = {}

local GROUPED = [[
  local tree = agent.track("workers", { name = "worker" }, { by = "root", export = false })
  local condition = %s
  if condition then
    agent.alert("large", { watch = tree, when = condition, hold = "1m", on_fire = function() end })
  end]]

--- Milliseconds that the alert adds to a sample. The two policies take turns.
local function added_by(condition)
  local with, without = simulate(GROUPED:format(condition)), simulate(GROUPED:format("nil"))
  for _, sim in ipairs { with, without } do
    for index = 1, GROUPS do
      sim:process { name = "worker", cpu_percent = 1, rss = index }
    end
    sim:advance("11m")
  end
  assert(#with.agent.alerts() == GROUPS and with:firing("large"), "not all groups fire")
  local differences = {}
  for round = 1, ROUNDS do
    local seconds = {}
    for index, sim in ipairs { with, without } do
      seconds[index] = cpu_seconds(function()
        sim:advance(5 * SAMPLES / ROUNDS)
      end)
    end
    differences[round] = (seconds[1] - seconds[2]) * 1000 / (SAMPLES / ROUNDS)
  end
  return median(differences)
end

function measure.plain()
  return added_by("function(group) return group.rss > 0 end")
end

function measure.windowed()
  return added_by('function(group) return group:over("10m"):avg("rss") > 0 end')
end

local DAY = [[
  for n = 1, %d do
    local tree = agent.track("service-" .. n, { name = "service-" .. n })
    agent.alert("hot-" .. n, {
      watch = tree,
      when = function(tree) return %s > 90 end,
      hold = "1m",
      on_fire = function() agent.exec { "restart", n } end,
    })
  end]]

--- Seconds for a day. Each tree has five processes, and a busy hour.
local function day(figure)
  return cpu_seconds(function()
    local sim = simulate(DAY:format(TREES, figure))
    for n = 1, TREES do
      sim:process { pid = n + 1, name = "service-" .. n }
      for _ = 1, 4 do
        sim:process { ppid = n + 1, cpu_percent = 5, rss = "50MiB" }
      end
    end
    for hour = 1, 24 do
      for n = 1, TREES do
        sim:process { pid = n + 1, cpu_percent = hour == n and 100 or 1 }
      end
      sim:advance("1h")
    end
    assert(#sim.actions == TREES, "not every alert has acted")
  end)
end

function measure.day()
  return day("tree.cpu_percent")
end

function measure.windowed_day()
  return day('tree:over("5m"):avg("cpu_percent")')
end

--- Bytes that a queue holds after so many adds over 100 keys, half of them delayed.
local function held_after(adds)
  local function heap()
    collectgarbage()
    collectgarbage()
    return collectgarbage("count") * 1024
  end
  local queue = agent.queue("bench", { run = function() end })
  local high, later, before = { priority = "high" }, { after = "1h" }, heap()
  for index = 1, adds do
    local key = index % 100
    queue:add(key, key % 2 == 0 and later or index % 3 == 0 and high or nil)
  end
  local held = heap() - before
  queue:close()
  agent.sleep("10ms")
  return held
end

function measure.queue()
  held_after(1000)
  held_after(1000)
  return { few = held_after(100), many = held_after(1e6) }
end

return measure[arg[1]]()
