--- The space and inodes of each mounted filesystem.
local files = require("core.files")
local mountinfo = require("agent.host.linux.mountinfo")

---@class agent.HostMount
---@field device string
---@field type string
---@field size number
---@field used number
---@field available number  to an ordinary user
---@field inodes number?  nil where there is no fixed number of them
---@field inodes_free number?
---@field read_only boolean

---@param words string
---@return table<string, true>
local function set_of(words)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return set
end

-- These store nothing. Measuring autofs would also mount what it stands for.
local PSEUDO = set_of([[
  autofs binder binfmt_misc bpf cgroup cgroup2 configfs cpuset debugfs devpts devtmpfs efivarfs
  fuse.gvfsd-fuse fuse.lxcfs fuse.portal fusectl hugetlbfs mqueue nfsd nsfs proc pstore ramfs
  resctrl rootfs rpc_pipefs securityfs selinuxfs sysfs tracefs
]])

-- A host has one of these for each container or snap, and they say nothing that its disk does not.
local IMAGES = set_of("overlay squashfs")

-- Someone else's mount, or one that has just gone.
local EXPECTED = { ["permission denied"] = true, ["no such file or directory"] = true }

---@param text string  of mountinfo
---@return agent.Mount[]
local function worth_measuring(text)
  local mounts = {}
  for _, mount in ipairs(mountinfo.parse(text)) do
    if not PSEUDO[mount.type] and (mount.path == "/" or not IMAGES[mount.type]) then
      mounts[#mounts + 1] = mount
    end
  end
  return mounts
end

---@param mount agent.Mount
---@param usage core.FilesystemUsage
---@return agent.HostMount
local function describe(mount, usage)
  local has_inodes = usage.inodes > 0
  return {
    device = mount.device,
    type = mount.type,
    size = usage.size,
    used = math.max(usage.size - usage.free, 0),
    available = usage.available,
    inodes = has_inodes and usage.inodes or nil,
    inodes_free = has_inodes and usage.inodes_free or nil,
    read_only = mount.options.ro == true,
  }
end

---@param options agent.HostOptions
---@return agent.Collector
return function(options)
  local parsed_text, mounts = nil, {}
  return function()
    local text, prefix = mountinfo.read(options.procfs, files.read, options.init_mounts)
    if not text then
      error(prefix, 0)
    elseif text ~= parsed_text then
      parsed_text, mounts = text, worth_measuring(text)
    end

    local measured, problems = {}, {}
    for _, mount in ipairs(mounts) do
      local usage, problem = files.measure(prefix .. mount.path)
      if usage and usage.size > 0 then
        measured[mount.path] = describe(mount, usage)
      elseif problem and not EXPECTED[problem] then
        problems[#problems + 1] = ("left out %s: %s"):format(mount.path, problem)
      end
    end
    return measured, problems[1] and table.concat(problems, "; ")
  end
end
