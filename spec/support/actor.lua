--- Starts spec/windows/workloads/actor.c, and what specs need around it.
local rig = require("spec.support.rig")

local actor = {}

actor.is_wine = os.getenv("WINEPREFIX") ~= nil

local copies = 0

--- A copy of the program under a name that no other spec uses. Gives its path and that name.
function actor.copy(name)
  copies = copies + 1
  name = ("%s-%d-%d"):format(name or "actor", require("luv").os_getpid(), copies)
  return rig.copy_program(rig.workload("actor.exe"), name .. ".exe"), name
end

--- The path of a file for `until` to wait on, and a function that makes it.
function actor.cue()
  local path = rig.folder() .. "/cue"
  return path, function()
    rig.write(path, "")
  end
end

--- The argv of `program` for a script of words, in which each %s is one of `...`.
function actor.argv(program, script, ...)
  local argv = { program }
  for word in script:format(...):gmatch("%S+") do
    argv[#argv + 1] = word
  end
  return argv
end

--- Starts a copy on a script, and waits until it has said "ready".
function actor.start(program, script, ...)
  local child = rig.start(actor.argv(program, script, ...))
  child:await("ready")
  return child
end

return actor
