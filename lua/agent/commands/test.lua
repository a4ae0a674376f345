--- `agent test`: busted, inside the agent.
local live = require("agent.world.live")
local log = require("agent.log")
local loop = require("agent.world.loop")
local runtimes = require("agent.runtime")
local task = require("agent.task")

local COMMON_OPTIONS = { "source", "procfs", "sysfs", "log-level", "log-format" }

--- Takes the options of every command out of `argv`, and leaves the rest to busted.
---@param argv string[]
---@return table<string, string>
local function take_common_options(argv)
  local taken = {}
  for _, name in ipairs(COMMON_OPTIONS) do
    for index = #argv, 1, -1 do
      local flag, value = argv[index]:match("^%-%-([^=]*)=?(.*)")
      if flag == name then
        table.remove(argv, index)
        taken[name] = value ~= "" and value or table.remove(argv, index)
      end
    end
  end
  return taken
end

---@param argv string[]
---@return integer status
local function main(argv)
  local given = take_common_options(argv)
  local world, problem = live.open {
    log = log.new { level = given["log-level"], format = given["log-format"], now = live.now },
    source = given.source,
    procfs = given.procfs,
    sysfs = given.sysfs,
  }
  local has_busted, runner = pcall(require, "busted.runner")
  if not world or not has_busted then
    io.stderr:write("agent: ", problem or "tests need busted; install the package lua-busted", "\n")
    return 1
  end
  local runtime = runtimes.new(world, { on_demand = true })
  runtime:start()
  task.drive = loop.run_until
  _G.arg, _G.agent, package.loaded.agent = argv, runtime.api, runtime.api
  local ok, thrown = pcall(runner, { standalone = false })
  if not ok and thrown then
    io.stderr:write(tostring(thrown), "\n")
  end
  runtime:stop()
  return ok and 0 or 1
end

---@type agent.Command
return { summary = "Run busted specs inside the agent.", main = main }
