--- The counters of disks and network interfaces.
local files = require("core.files")
local kernel = require("agent.host.linux.kernel")

local amount = kernel.amount

local devices = {}

---@class agent.HostDisk
---@field read_bytes number?
---@field write_bytes number?
---@field reads number?
---@field writes number?
---@field busy_time number?  seconds with a request in flight

---@class agent.HostInterface
---@field receive_bytes number?
---@field transmit_bytes number?
---@field receive_packets number?
---@field transmit_packets number?
---@field receive_errors number?
---@field transmit_errors number?
---@field receive_drops number?
---@field transmit_drops number?

-- diskstats counts in these whatever the disk's own sector size.
local SECTOR = 512

local TAKE, SKIP = " +(%S+)", " +%S+"
local DISK_LINE = "^ *%d+ +%d+" .. TAKE .. (TAKE .. SKIP):rep(4) .. SKIP .. TAKE
local INTERFACE_LINE = "^ *([^%s:]+): *(%S+)" .. TAKE:rep(3) .. SKIP:rep(4) .. TAKE:rep(4)

---@param options agent.HostOptions
---@return agent.Collector
function devices.disks(options)
  local path = options.procfs .. "/diskstats"
  return function()
    local disks = {}
    for line in kernel.read(path):gmatch("[^\n]+") do
      local name, reads, sectors_read, writes, sectors_written, busy = line:match(DISK_LINE)
      -- Most hosts have a row of loop and RAM devices that nothing has ever used.
      if name and (reads ~= "0" or writes ~= "0") then
        local milliseconds = amount(busy)
        disks[name] = {
          read_bytes = amount(sectors_read, SECTOR),
          write_bytes = amount(sectors_written, SECTOR),
          reads = amount(reads),
          writes = amount(writes),
          busy_time = milliseconds and milliseconds / 1000,
        }
      end
    end
    return disks
  end
end

---@param options agent.HostOptions
---@return agent.Collector
function devices.network(options)
  local procfs = options.procfs
  return function()
    -- net/ is the reader's own namespace wherever procfs is mounted; the host's is that of init.
    local text = procfs ~= "/proc" and files.read(procfs .. "/1/net/dev")
      or kernel.read(procfs .. "/net/dev")
    local interfaces = {}
    for line in text:gmatch("[^\n]+") do
      local name, bytes_in, packets_in, errors_in, drops_in, bytes_out, packets_out, errors_out, drops_out =
        line:match(INTERFACE_LINE)
      if name then
        interfaces[name] = {
          receive_bytes = amount(bytes_in),
          transmit_bytes = amount(bytes_out),
          receive_packets = amount(packets_in),
          transmit_packets = amount(packets_out),
          receive_errors = amount(errors_in),
          transmit_errors = amount(errors_out),
          receive_drops = amount(drops_in),
          transmit_drops = amount(drops_out),
        }
      end
    end
    return interfaces
  end
end

return devices
