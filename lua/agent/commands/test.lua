--- `agent test`: busted, inside the agent.
local live = require("agent.world.live")
local runtimes = require("agent.runtime")

--- The options of every command, with how many words each takes up.
local COMMON_OPTIONS = {
  ["--source"] = 2,
  ["--procfs"] = 2,
  ["--sysfs"] = 2,
  ["--log-level"] = 2,
  ["--log-format"] = 2,
  ["--trust-files"] = 1,
}

--- Leaves the command and the common options in `argv`. The rest is for busted.
---@param argv string[]
---@return string[]
local function take_own(argv)
  local own, index = {}, 2
  while argv[index] do
    local flag, equals = argv[index]:match("^([^=]*)(=?)")
    if COMMON_OPTIONS[flag] then
      index = index + (equals == "=" and 1 or COMMON_OPTIONS[flag])
    else
      own[#own + 1] = table.remove(argv, index)
    end
  end
  return own
end

local function run(given, settings)
  local world, problem = live.open(settings)
  local has_busted, runner = pcall(require, "busted.runner")
  if not world or not has_busted then
    return nil, problem or "tests need busted; install the package lua-busted"
  end
  local runtime = runtimes.new(world, { on_demand = true })
  runtime:start()
  _G.arg, _G.agent, package.loaded.agent = given.own, runtime.api, runtime.api
  local ok, thrown = pcall(runner, { standalone = false })
  if not ok and thrown then
    io.stderr:write(tostring(thrown), "\n")
  end
  runtime:stop()
  return ok and 0 or 1
end

---@type agent.Command
return {
  summary = "Run busted specs inside the agent.",
  take_own = take_own,
  drives_loop = true,
  run = run,
}
