--- `agent run`: a policy, until it is stopped.
local live = require("agent.world.live")
local options = require("agent.options")
local runtimes = require("agent.runtime")
local script = require("agent.script")
local stopping = require("agent.commands.stopping")

--- Turns one of the checks of `options` into a converter for argparse.
---@param flag string
---@param check agent.Check
---@return fun(text: string): any, string?
local function converter(flag, check)
  return function(text)
    local value, expected = check(tonumber(text) or text)
    return value, not value and ('%s must be %s, not "%s"'):format(flag, expected, text) or nil
  end
end

local function declare(command)
  command:argument("policy", "A Lua file."):argname("POLICY")
  command:argument("arguments", 'For the policy, as "arg".'):argname("ARGS"):args("*")
  command
    :option("--interval", "Time between samples, whatever the policy says.")
    :argname("DURATION")
    :convert(converter("--interval", options.period))
  command
    :option("--samples", "Stop after this many.")
    :argname("N")
    :convert(converter("--samples", options.count))
  command:flag("--dry-run", "Log actions, and do none.")
  if package.preload["core.peer"] then
    command:option("--socket", 'Listen here for "repl --attach".'):argname("PATH")
  end
  command:flag("--init-mounts", "Report the mounts that init sees, from inside a sandbox.")
end

---@param runtime agent.Runtime
---@param given table
---@return true?
---@return string? problem
local function begin(runtime, given)
  local ok, problem = runtime:load(given.policy)
  if not ok then
    return nil, problem
  end
  local sampler = runtime.sampler
  if runtime.sinks:is_empty() and sampler.handlers:is_empty() then
    runtime.api.sink.console()
  end
  function sampler.after_sample()
    if sampler.count == given.samples then
      sampler:stop()
      runtime:request_stop(0)
    end
  end
  return runtime:start()
end

local function run(given, settings)
  settings.rehearse = given.dry_run
    and function(action)
      settings.log:info("dry run: would %s", action.text)
    end
  local world, problem = live.open(settings)
  if not world then
    return nil, problem
  end
  given.arguments[0] = given.policy
  local runtime = runtimes.new(world, {
    folder = script.folder_of(given.policy),
    arguments = given.arguments,
    interval = given.interval,
  })
  stopping.on_signals(runtime)
  local socket
  if given.socket then
    socket, problem = require("agent.repl.socket").open(given.socket, world.log, function()
      return runtime
    end)
    if not socket then
      return nil, problem
    end
  end
  local ok
  ok, problem = begin(runtime, given)
  if ok then
    world.log:info("running %s, with the %s source", given.policy, world.source:name())
    stopping.await_request(runtime)
  end
  if socket then
    socket:close()
  end
  runtime:stop()
  return ok and runtime.exit_status, problem
end

---@type agent.Command
return { summary = "Run a policy until it is stopped.", declare = declare, run = run }
