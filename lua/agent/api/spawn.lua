--- `agent.spawn`: a command as a tree, which lives no longer than the agent.
local matching = require("agent.tree.matching")
local options = require("agent.options")
local selector = require("agent.selector")
local tree = require("agent.tree")

local DEFAULT_STOP_TIMEOUT, LONGEST_STOP_TIMEOUT = 5, 50
local POLL_SECONDS = 0.05
--- A tree that forks while it is being killed needs more than one.
local KILL_ROUNDS = 20

---@type table<string, agent.Check>
local OPTIONS = {
  cwd = options.name,
  env = options.environment,
  output = function(value)
    if value == false then
      return false
    end
    return (options.name(value)), "the path of a file, or false"
  end,
  stop_timeout = function(value)
    local seconds, expected = options.duration(value)
    return seconds and seconds <= LONGEST_STOP_TIMEOUT and seconds or nil,
      expected or ("%ds at most"):format(LONGEST_STOP_TIMEOUT)
  end,
}
for name, check in pairs(tree.OPTIONS) do
  OPTIONS[name] = check
end

--- Waits until the tree is empty, or `seconds` have passed.
---@param spawned agent.Tree
---@param seconds number
---@return boolean is_empty
local function await_end(spawned, seconds)
  local runtime = spawned.runtime
  local deadline = runtime.world.monotonic() + seconds
  repeat
    runtime:sleep(POLL_SECONDS)
    runtime.tracker:update(false)
  until spawned.view.processes == 0 or runtime.world.monotonic() >= deadline
  return spawned.view.processes == 0
end

---@param spawned agent.Tree
---@param timeout number
local function terminate(spawned, timeout)
  spawned.runtime.tracker:update(false)
  if spawned.view:signal("TERM") == 0 or await_end(spawned, timeout) then
    return
  end
  spawned.runtime.log:warn('tree "%s" outlived TERM by %gs; killing it', spawned.name, timeout)
  for _ = 1, KILL_ROUNDS do
    spawned.view:signal("KILL")
    if await_end(spawned, 0) then
      return
    end
  end
end

---@param spawned agent.Tree
---@param argv string[]
---@param given table
---@return string? problem
local function launch(spawned, argv, given)
  local runtime, world = spawned.runtime, spawned.runtime.world
  local membership = spawned.membership --[[@as agent.Matching]]
  -- Its baseline comes first, so that all its CPU counts and its start is an event.
  spawned:ensure_baseline()
  local pid, problem = world.spawn(argv, given, function(status)
    spawned.view.status = status
    runtime.tracker:update(false)
    -- Its pid is free for another now.
    membership.selector = nil
  end)
  if not pid then
    return ('cannot start %s for tree "%s": %s'):format(argv[1], spawned.name, problem)
  end
  spawned.view.pid, membership.selector = pid, selector.compile({ pid = pid }, world)

  local timeout = given.stop_timeout or DEFAULT_STOP_TIMEOUT
  local at_stop = runtime:when_stopping("cleanup", "stopping a command", function()
    terminate(spawned, timeout)
  end)
  function spawned.wind_down(finish)
    runtime:spawn("stopping a command", function()
      terminate(spawned, timeout)
      at_stop:close()
      finish()
    end)
  end
  runtime.tracker:update(false, true)
end

---@type agent.ApiPart
return function(agent, runtime)
  --- Starts a command, with no shell, and tracks it. In a policy's top level it starts with the
  --- agent. Closing the tree or stopping the agent ends it: TERM, then KILL.
  ---@param name string
  ---@param argv string[]
  ---@param given table?  a tree's options, and `cwd`, `env`, `output` and `stop_timeout`
  ---@return agent.TreeView?
  ---@return string? problem
  function agent.spawn(name, argv, given)
    options.argument("a tree's name", name, options.name)
    argv = options.argument("the command", argv, options.command)
    local checked = options.check("spawn", given, OPTIONS)
    local spawned = tree.new(runtime, name, matching.new(runtime, name), checked)
    local rehearse, problem = runtime.world.rehearse, nil
    if rehearse then
      local text = ('start %s as tree "%s"'):format(table.concat(argv, " "), name)
      rehearse { kind = "spawn", text = text, name = name, argv = argv }
    elseif runtime.state == "loading" then
      runtime:when_started(function()
        problem = not spawned.is_closed and launch(spawned, argv, checked)
        if problem then
          runtime.log:error(problem)
        end
      end)
    else
      problem = launch(spawned, argv, checked)
    end
    if problem then
      spawned:close()
      return nil, problem
    end
    return spawned.view
  end
end
