--- Plain files laid out like /proc, for what a real kernel will not stage.
local rig = require("spec.support.rig")
local watch = require("spec.support.watch")

local fake_proc = {}

local Fake = {}
Fake.__index = Fake

local STAT_FIELDS = { state = 3, ppid = 4, utime = 14, stime = 15, cutime = 16, cstime = 17 }
STAT_FIELDS.threads, STAT_FIELDS.start, STAT_FIELDS.vsize, STAT_FIELDS.rss = 20, 22, 23, 24

--- Adds a process, or changes one. Times are in ticks. A numeric key is a field of `stat`.
function Fake:set(pid, changes)
  local process = self.processes[pid]
    or { comm = "fake", state = "S", ppid = 1, threads = 1, start = 100, vsize = 4096, rss = 1 }
  self.processes[pid] = process
  for key, value in pairs(changes or {}) do
    process[key] = value
  end
  local words = { pid, "(" .. process.comm .. ")" }
  for number = 3, 52 do
    words[number] = process[number] or 0
  end
  for name, number in pairs(STAT_FIELDS) do
    words[number] = process[name] or 0
  end
  self:write(pid, "stat", table.concat(words, " ") .. "\n")
end

function Fake:write(pid, name, content)
  return rig.write(("%s/%d/%s"):format(self.root, pid, name), content)
end

function Fake:remove(pid)
  self.processes[pid] = nil
  rig.remove(("%s/%d"):format(self.root, pid))
end

function Fake:watch()
  return watch.open { source = "procfs", procfs = self.root }
end

function fake_proc.new()
  local root = rig.folder()
  rig.write(root .. "/uptime", "100.00 100.00\n")
  rig.write(root .. "/stat", "cpu 1 1 1 1 1 1 1 1\ncpu0 1 1 1 1 1 1 1 1\nbtime 1700000000\n")
  return setmetatable({ root = root, processes = {} }, Fake)
end

return fake_proc
