-- Pushes 1,000 series that all change at every sample, and prints the queue's size and its drops.
local kind, address = arg[1], arg[2]
local queued

agent.configure { interval = "50ms" }

agent.on("sample", function()
  for index = 1, 1000 do
    local labels = { service = ("worker-%d.service"):format(index % 100), team = "edge" }
    agent.gauge(("service_figure_%d_seconds"):format(index / 100), math.random() * 1e4, labels)
  end
end)

local function report(record)
  if record.name == "agent_sink_dropped_total" then
    print(("%d %d"):format(queued or 0, record.value))
    io.stdout:flush()
  elseif record.name == "agent_sink_queued_bytes" then
    queued = record.value
  end
  return record.type == "metric"
end

agent.sink[kind] {
  address = kind == "statsd" and "tcp://" .. address or nil,
  url = kind ~= "statsd" and ("http://%s/write"):format(address) or nil,
  filter = report,
}
