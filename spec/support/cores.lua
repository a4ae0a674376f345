--- A real cpuset cgroup for a spec's partitions, and the kernel's own word on where processes may run.
local cpuset = require("core.cpuset")
local files = require("core.files")
local folders = require("core.folders")
local hierarchies = require("agent.cgroup.hierarchies")
local rig = require("spec.support.rig")
local uv = require("luv")

local cores = {}

local CPUS = "/sys/devices/system/cpu"

local hierarchy = (hierarchies.find("/proc", files.read) or {}).cpuset

cores.version = hierarchy and hierarchy.version
cores.in_guest = os.getenv("AGENT_SPEC_GUEST") == "1"

function cores.set(text)
  return assert(cpuset.parse(tostring(text)))
end

function cores.write(path, value)
  local file = assert(uv.fs_open(path, "r+", 0))
  local written, problem = uv.fs_write(file, tostring(value) .. "\n")
  uv.fs_close(file)
  assert(written, path .. ": " .. tostring(problem))
end

--- The CPUs that a process may run on, as text.
function cores.allowed(pid)
  local list = rig.read(("/proc/%d/status"):format(pid)):match("\nCpus_allowed_list:%s*(%S+)")
  return tostring(cores.set(list) * cores.set(rig.read(CPUS .. "/online")))
end

--- The folder of its cpuset cgroup.
function cores.folder_of(pid)
  local text = rig.read(("/proc/%d/cgroup"):format(pid))
  local path = text:match(cores.version == 1 and ":cpuset:([^\n]*)" or "0::([^\n]*)")
  return hierarchy:folder(path)
end

function cores.await_allowed(pid, cpus)
  rig.eventually(("process %d to be on CPUs %s"):format(pid, cpus), function()
    return cores.allowed(pid) == tostring(cpus)
  end)
end

function cores.sleeper()
  return rig.start({ "sleep", "600" }).pid
end

local function remove(folder)
  for _, child in ipairs(folders.list(folder) or {}) do
    remove(folder .. "/" .. child)
  end
  rig.eventually(folder .. " to empty", function()
    for pid in (rig.read(folder .. "/cgroup.procs") or ""):gmatch("[1-9]%d*") do
      uv.kill(tonumber(pid), "sigkill")
    end
    return uv.fs_rmdir(folder) or not uv.fs_stat(folder)
  end)
end

local function effective_file(folder, what)
  return (cores.version == 1 and "%s/cpuset.effective_%s" or "%s/cpuset.%s.effective"):format(
    folder,
    what
  )
end

--- Makes a cgroup that can hold processes. It goes, with them, when the test ends.
function cores.make_cgroup(folder)
  assert(uv.fs_mkdir(folder, tonumber("755", 8)))
  rig.defer(function()
    remove(folder)
  end)
  if cores.version == 1 then
    for _, what in ipairs { "cpus", "mems" } do
      local inherited = rig.read(effective_file(folder:match("^(.*)/"), what))
      cores.write(folder .. "/cpuset." .. what, inherited:match("%S+"))
    end
  end
  return folder
end

local function switch(cpu, state)
  cores.write(("%s/cpu%d/online"):format(CPUS, cpu), state)
end

local Site = {}
Site.__index = Site

--- Takes a CPU offline, or brings it back, and waits until the cgroups know.
function Site:plug(cpu, is_online)
  assert(cores.in_guest, "only the guest's CPUs may go offline")
  switch(cpu, is_online and 1 or 0)
  self.offline[cpu] = not is_online or nil
  if cores.version == 1 and is_online then
    -- On v1 a CPU comes back to the root alone.
    cores.write(self.folder .. "/cpuset.cpus", rig.read(CPUS .. "/online"):match("%S+"))
  end
  rig.eventually("the cgroups to follow the CPU", function()
    local nearest = cores.version == 1 and self.folder or hierarchy.mount
    return cores.set(rig.read(effective_file(nearest, "cpus"))):has(cpu) == is_online
  end)
end

--- Every cgroup below it with its CPUs, to tell whether anything changed.
function Site:layout()
  local found = {}
  local function visit(folder)
    for _, child in ipairs(folders.list(self.folder .. folder)) do
      local path = folder .. "/" .. child
      found[path] = (rig.read(self.folder .. path .. "/cpuset.cpus") or ""):match("%S*")
      visit(path)
    end
  end
  visit("")
  return found
end

local function obstacle_to(needs)
  if not hierarchy or not uv.fs_access(hierarchy.mount, "w") then
    return "needs the right to make cpuset cgroups"
  elseif needs.guest and not cores.in_guest then
    return "needs the CPUs of `make test-guest`"
  elseif needs.version and needs.version ~= cores.version then
    return "needs cpuset on cgroup v" .. needs.version
  elseif #cores.set(rig.read(effective_file(hierarchy.mount, "cpus"))) < 2 then
    return "needs 2 CPUs"
  end
end

--- Makes a test of `body`, which gets a new cgroup to use as the parent: its `folder`, `all` its
--- CPUs, and the `first` and `last` of them. `needs` may name the `guest`, or a cgroup `version`.
function cores.test(needs, body)
  return function()
    local obstacle = obstacle_to(needs)
    if obstacle then
      return require("busted").pending(obstacle)
    end
    local site = setmetatable({ offline = {} }, Site)
    rig.defer(function()
      for cpu in pairs(site.offline) do
        switch(cpu, 1)
      end
    end)
    site.folder =
      cores.make_cgroup(("%s/agentspec%d-cores"):format(hierarchy.mount, uv.os_getpid()))
    site.all = cores.set(rig.read(effective_file(hierarchy.mount, "cpus")))
    local list = site.all:list()
    site.first, site.last = cores.set(list[1]), cores.set(list[#list])
    body(site)
  end
end

return cores
