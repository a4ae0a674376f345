-- Syslog (RFC 5424) as a custom sink: alerts and events, each as one message that holds its JSON.
--
--   agent run syslog.lua -- tcp://logs:514
local address = arg[1] or "udp://127.0.0.1:514"
local host = agent.host().name:gsub("[^!-~]", "_")

local DAEMON, WARNING, NOTICE = 3, 4, 5

-- Something to report: each process that uses more than a second of CPU, as it ends.
agent.track("all", {}, { export = false }):on("exit", function(process)
  if process.cpu_time > 1 then
    agent.emit { what = "exit", pid = process.pid, name = process.name, cpu_time = process.cpu_time }
  end
end)

local function message(record)
  local priority = DAEMON * 8 + (record.state == "firing" and WARNING or NOTICE)
  local time = os.date("!%Y-%m-%dT%H:%M:%SZ", math.floor(record.time))
  -- JSON has no line break, so no process can forge a message by its name.
  local text = agent.json.encode(record)
  return ("<%d>1 %s %s agent - %s - %s\n"):format(priority, time, host, record.type, text)
end

agent.sink.custom {
  name = "syslog",
  filter = function(record)
    return record.type == "alert" or record.type == "event"
  end,
  write = function(records)
    for _, record in ipairs(records) do
      local ok, problem = agent.send(address, message(record))
      if not ok then
        return nil, problem
      end
    end
  end,
}
