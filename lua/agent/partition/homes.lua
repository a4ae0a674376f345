--- The cgroups that processes were taken from. They are noted in an attribute of the partition's
--- cgroup, so that an agent that starts later can still put them back.
local cgroupfs = require("core.cgroupfs")

local homes = {}

local ATTRIBUTE = "user.agent.homes"
homes.MAX_BYTES = 65536
local MAX_ANCESTORS = 1000

--- A line is a cgroup's path, a tab, and identities with a space after each.
---@param site agent.PartitionSite
---@return table<string, string> identities  by path
local function read(site)
  local by_path = {}
  local text = cgroupfs.get_attribute(site.folder, ATTRIBUTE) or ""
  for path, identities in text:gmatch("([^\n]*)\t([^\n]*)\n") do
    by_path[path] = identities
  end
  return by_path
end

---@param by_path table<string, string>
---@return string
local function format(by_path)
  local lines = {}
  for path, identities in pairs(by_path) do
    lines[#lines + 1] = identities ~= "" and ("%s\t%s\n"):format(path, identities) or nil
  end
  return table.concat(lines)
end

--- Drops processes that have gone. Children can go too, at the price of a wrong home for an orphan.
---@param site agent.PartitionSite
---@param by_path table<string, string>
---@param keeps_children boolean  those with the same home as their parent
local function prune(site, by_path, keeps_children)
  for path, identities in pairs(by_path) do
    local alive, kept = {}, {}
    for noted, pid in identities:gmatch("((%d+):%d+) ") do
      local identity, ppid = site.kernel:identify(pid)
      if identity == noted then
        alive[tonumber(pid)] = { identity = identity, ppid = ppid }
      end
    end
    for _, process in pairs(alive) do
      kept[#kept + 1] = (keeps_children or not alive[process.ppid]) and process.identity .. " "
        or nil
    end
    by_path[path] = table.concat(kept)
  end
end

---@param site agent.PartitionSite
---@param pids_by_path table<string, integer[]>  where they are now
---@return true?
---@return string? problem
function homes.note(site, pids_by_path)
  local by_path = read(site)
  for path, pids in pairs(pids_by_path) do
    local identities = {}
    for _, pid in ipairs(pids) do
      local identity = site.kernel:identify(pid)
      identities[#identities + 1] = identity and identity .. " "
    end
    by_path[path] = (by_path[path] or "") .. table.concat(identities)
  end
  local text = format(by_path)
  for _, keeps_children in ipairs { true, false } do
    if #text > homes.MAX_BYTES then
      prune(site, by_path, keeps_children)
      text = format(by_path)
    end
  end
  return cgroupfs.set_attribute(site.folder, ATTRIBUTE, text)
end

--- Gives a function that finds the home of a process, or else that of its nearest ancestor.
---@param site agent.PartitionSite
---@return fun(pid: integer): string?
function homes.finder(site)
  local by_identity = {}
  for path, identities in pairs(read(site)) do
    for identity in identities:gmatch("%S+") do
      by_identity[identity] = path
    end
  end
  return function(pid)
    for _ = 1, MAX_ANCESTORS do
      local identity, ppid = site.kernel:identify(pid)
      if not ppid or by_identity[identity] then
        return by_identity[identity]
      end
      pid = ppid
    end
  end
end

return homes
