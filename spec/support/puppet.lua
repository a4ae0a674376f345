--- Starts spec/workloads/puppet.c, whose head comment lists its steps.
local rig = require("spec.support.rig")
local uv = require("luv")

local puppet = {}

local names = 0

--- A process name that nothing else on the host has.
function puppet.unique_name()
  names = names + 1
  return ("p%d-%d"):format(uv.os_getpid(), names)
end

--- `steps` is a list of words, or text with spaces between them.
function puppet.argv(steps, program)
  local argv = { program or rig.workload("puppet") }
  if type(steps) == "table" then
    return table.move(steps, 1, #steps, 2, argv)
  end
  for word in steps:gmatch("%S+") do
    argv[#argv + 1] = word
  end
  return argv
end

--- Takes the options of rig.start, and `as`, a name to copy the program to. If the steps include
--- "say ready", it waits for that.
function puppet.start(steps, options)
  options = options or {}
  local program = options.as and rig.copy_program(rig.workload("puppet"), options.as)
  local argv = puppet.argv(steps, program)
  local child = rig.start(argv, options)
  child.path = argv[1]
  if table.concat(argv, " "):find("say ready") then
    child:await("ready %d+\n")
  end
  return child
end

--- The pid of whoever did the step "say WORD".
function puppet.pid_of(child, word)
  return tonumber(child:await(word .. " (%d+)\n"))
end

--- Waits until a process is in a state, as /proc spells it.
function puppet.await_state(pid, letter)
  rig.eventually(("pid %d to be in state %s"):format(pid, letter), function()
    return rig.read(("/proc/%d/stat"):format(pid)):match(".*%) (%a)") == letter
  end)
end

return puppet
