--- What the push sinks cost: the time to encode a large sample, and the memory for a long outage.
local kit = require("bench.kit")
local programs = require("bench.programs")
local report = require("bench.report")
local uv = require("luv")

local ENCODE_MS, OUTAGE_MB = 20, 16
--- Ten minutes at 5 s. The samples are taken faster, which changes nothing in the queue.
local OUTAGE_SAMPLES, WARM_SAMPLES = 120, 30
local KINDS = { "remote_write", "otlp", "influx", "statsd" }

local function encoding()
  local agent = programs.run { kit.build .. "/agent", "eval", "-f", "bench/policies/encode.lua" }
  assert(agent.status == 0, agent.stderr)
  local rows = { { "Format", "First sample, ms", "Later samples, ms", "Bytes a series", "Target" } }
  for kind, first, later, bytes in agent.stdout:gmatch("(%S+) (%S+) (%S+) (%S+)\n") do
    local target = report.target(("under %d ms"):format(ENCODE_MS), tonumber(later) < ENCODE_MS)
    table.insert(rows, { kind, first, later, bytes, target })
  end
  report.heading("Encoding 10,000 series")
  report.table(rows)
end

--- Takes anything. It answers an HTTP request once that is whole. Gives a function that closes it.
local function receive(port)
  local server = uv.new_tcp()
  local handles = { [server] = true }
  assert(server:bind("127.0.0.1", port))
  assert(server:listen(128, function()
    local client, missing = uv.new_tcp(), nil
    handles[client] = true
    server:accept(client)
    client:read_start(function(_, data)
      if not data then
        handles[client] = nil
        return client:close()
      end
      local length, body = data:match("^POST .-Content%-Length: (%d+).-\r\n\r\n(.*)")
      missing = length and length - #body or missing and missing - #data
      if missing == 0 then
        missing = nil
        client:write("HTTP/1.1 204 No Content\r\n\r\n")
      end
    end)
  end))
  local function close()
    for handle in pairs(handles) do
      handle:close()
    end
    handles = {}
  end
  kit.defer(close)
  return close
end

---@return string[] row
local function outage(kind)
  local address, now = kit.free_address(), { samples = 0 }
  local port = tonumber(address:match("%d+$"))
  local argv = { kit.build .. "/agent", "run", "bench/policies/outage.lua", "--", kind, address }
  local close, agent = receive(port), nil
  agent = programs.start(argv, {
    on_line = function(line)
      local queued, dropped = line:match("(%d+) (%d+)")
      now.samples, now.queued, now.dropped = now.samples + 1, tonumber(queued), tonumber(dropped)
      now.rss = math.max(now.rss or 0, agent:rss())
    end,
  })
  local function await_samples(count)
    local last = now.samples + count
    kit.await("samples", function()
      return now.samples >= last
    end)
  end
  await_samples(WARM_SAMPLES)
  local before = now.rss
  close()
  await_samples(OUTAGE_SAMPLES + 1)
  local queued = now.queued
  receive(port)
  kit.await("the queue to empty", function()
    return agent.stderr:find("again") and now.queued < queued / 20
  end)
  local growth = (now.rss - before) / 1e6
  return {
    kind,
    ("%.1f"):format(queued / 1e6),
    ("%.1f"):format(before / 1e6),
    ("%.1f"):format(growth),
    tostring(now.dropped),
    report.target(
      ("none dropped, under %d MB"):format(OUTAGE_MB),
      now.dropped == 0 and growth < OUTAGE_MB
    ),
  }
end

return function()
  encoding()
  local rows =
    { { "Sink", "Queued, MB", "RSS before, MB", "Growth of RSS, MB", "Dropped", "Target" } }
  for _, kind in ipairs(KINDS) do
    report.progress("an outage of %s", kind)
    table.insert(rows, kit.scope(outage, kind))
  end
  report.heading("A ten-minute outage, with 1,000 series every 5 s")
  report.table(rows)
end
