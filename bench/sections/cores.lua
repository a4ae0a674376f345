--- What it takes to clear one core of shared tasks and to give it back.
local ffi = require("ffi")
local kit = require("bench.kit")
local programs = require("bench.programs")
local report = require("bench.report")
local uv = require("luv")

ffi.cdef([[
  int sched_getaffinity(int pid, size_t size, unsigned char *mask);
  int sched_setaffinity(int pid, size_t size, const unsigned char *mask);
]])

local CROWDS = { 4, 4000 }
local ROUNDS = 21
local MASK_BYTES = 1024

-- Writes are counted by the kernel, as system calls.
local POLICY = [[
local name, root, rounds = arg[1], tonumber(arg[2]), tonumber(arg[3])
local cores, problem = agent.partition(name)
if problem then
  return print("obstacle " .. problem)
end
agent.on("stop", function()
  assert(cores:destroy())
end)
local crowd = agent.track("crowd", { parent = { pid = root } })
assert(cores:assign(crowd, "shared", { move = true }))
for _, member in ipairs(crowd:members()) do
  print("task " .. member.pid)
end
assert(cores:reserve("db", 1) and cores:release("db"))

local function writes()
  local file = assert(io.open("/proc/thread-self/io"))
  local count = file:read("*a"):match("syscw: (%d+)")
  file:close()
  return count
end
for _ = 1, rounds do
  for _, method in ipairs { "reserve", "release" } do
    local before, began = writes(), agent.now()
    assert(cores[method](cores, "db", 1))
    print(("%s %f %d"):format(method, (agent.now() - began) * 1000, writes() - before))
  end
end
]]

--- The same change with one call for each task, whose ids are known already.
---@param pids integer[]
---@return number ms
local function time_affinity(pids)
  local all, fewer = ffi.new("char[?]", MASK_BYTES), ffi.new("char[?]", MASK_BYTES)
  assert(ffi.C.sched_getaffinity(pids[1], MASK_BYTES, all) == 0)
  ffi.copy(fewer, all, MASK_BYTES)
  local first = ffi.string(all, MASK_BYTES):find("%Z") - 1
  fewer[first] = bit.band(fewer[first], fewer[first] - 1)
  local times = {}
  for round = 1, 2 * ROUNDS do
    local mask, began = round % 2 == 1 and fewer or all, kit.now()
    for _, pid in ipairs(pids) do
      assert(ffi.C.sched_setaffinity(pid, MASK_BYTES, mask) == 0)
    end
    times[round] = (kit.now() - began) * 1000
  end
  return report.quantile(times, 0.5)
end

---@param tasks integer
---@return string[]|string row  or why there is none
local function measure(tasks)
  local crowd = programs.start { kit.workload("crowd"), 1, tasks, 1, 0 }
  crowd:await("ready")
  local policy, name = kit.file("cores.lua", POLICY), "agentbench" .. uv.os_getpid()
  -- stylua: ignore
  local agent = programs.run {
    kit.build .. "/agent", "eval", "--log-level", "error", "-f", policy, name, crowd.pid, ROUNDS,
  }
  local obstacle = agent.stdout:match("^obstacle ([^\n]*)")
  if obstacle then
    return obstacle
  end
  assert(agent.status == 0, agent.stderr)

  local row, pids = { tostring(tasks) }, {}
  for _, method in ipairs { "reserve", "release" } do
    local times, most_writes = {}, 0
    for ms, writes in agent.stdout:gmatch(method .. " (%S+) (%d+)") do
      times[#times + 1], most_writes = tonumber(ms), math.max(most_writes, tonumber(writes))
    end
    table.insert(row, tostring(most_writes))
    table.insert(row, ("%.2f"):format(report.quantile(times, 0.5)))
  end
  for pid in agent.stdout:gmatch("task (%d+)") do
    pids[#pids + 1] = tonumber(pid)
  end
  assert(#pids == tasks, "the pool did not have every task")
  table.insert(row, ("%.2f"):format(time_affinity(pids)))
  return row
end

return function()
  report.heading("Reserving a core")
  local rows = {
    {
      "Shared tasks",
      "Reserve: writes",
      "ms",
      "Release: writes",
      "ms",
      "Each task's affinity: ms",
    },
  }
  for _, tasks in ipairs(CROWDS) do
    local row = kit.scope(measure, tasks)
    if type(row) == "string" then
      return report.paragraph("NOT MEASURED: %s", row)
    end
    table.insert(rows, row)
  end
  report.table(rows)
  local few, many = rows[2], rows[3]
  local is_met = few[2] == many[2] and few[4] == many[4]
  report.paragraph("%s.", report.target("The same writes for both crowds", is_met))
end
