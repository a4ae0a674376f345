--- `agent eval`: runs some Lua once, and prints what it returns.
local json = require("agent.json")
local guard = require("core.guard")
local live = require("agent.world.live")
local runtimes = require("agent.runtime")
local script = require("agent.script")
local show = require("agent.show")
local stopping = require("agent.commands.stopping")
local task = require("agent.task")

local INTERRUPTED, WRONG_USAGE = 130, 2

local function declare(command)
  command:argument("chunk", "An expression, or statements."):argname("CHUNK"):args("?")
  command:argument("arguments", 'For the code, as "arg".'):argname("ARGS"):args("*")
  command:option("-f --file", "Run this file instead."):argname("FILE")
  command:flag("--json", "Print one line of JSON.")
end

---@param given table
---@param globals table
---@return function?
---@return string? problem
local function compile(given, globals)
  if given.file then
    return script.compile_file(given.file, globals)
  end
  local expression = script.compile("return " .. given.chunk, "=eval", globals)
  if expression then
    return expression
  end
  return script.compile(given.chunk, "=eval", globals)
end

--- Several values make a list in JSON. Nils at the end are left out, as they mean "no problem".
local function print_values(as_json, ...)
  local values, count = { ... }, select("#", ...)
  while count > 1 and values[count] == nil do
    count = count - 1
  end
  for index = 1, count do
    if not as_json then
      values[index] = show.value(values[index])
    elseif values[index] == nil then
      values[index] = json.null
    end
  end
  if as_json then
    print(json.encode(count > 1 and values or values[1]))
  elseif count > 0 then
    print(table.concat(values, "\t"))
  end
end

local function run(given, settings)
  if given.file then
    table.insert(given.arguments, 1, given.chunk)
  elseif not given.chunk then
    return WRONG_USAGE, 'give some Lua, or a file with -f; see "agent eval --help"'
  end
  local world, problem = live.open(settings)
  if not world then
    return nil, problem
  end
  local folder = script.folder_of(given.file or "")
  local runtime =
    runtimes.new(world, { folder = folder, arguments = given.arguments, on_demand = true })
  local chunk
  chunk, problem = compile(given, runtime.globals)
  if not chunk then
    return nil, problem
  end
  stopping.on_signals(runtime, INTERRUPTED)
  guard.interrupt_on_stop()
  runtime:start()
  local evaluation
  local ok, message = task.wait(function(finish)
    stopping.on_request(runtime, function()
      finish(true)
    end)
    evaluation = task.start(function()
      print_values(given.json, chunk(unpack(given.arguments)))
    end, finish)
  end)
  evaluation:cancel()
  if not ok and message:find(": interrupted$") then
    runtime:request_stop(INTERRUPTED)
    ok, message = true, nil
  end
  runtime.tracker:report_denied_reads()
  runtime:stop()
  return ok and (runtime.exit_status or 0) or nil, message
end

---@type agent.Command
return { summary = "Run some Lua once, and print what it returns.", declare = declare, run = run }
