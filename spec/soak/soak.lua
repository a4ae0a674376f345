--- `make soak`: one agent under everything at once. Its name keeps it out of `make test`.
local mock = require("spec.support.mock")
local rig = require("spec.support.rig")
local service = require("spec.support.service")
local uv = require("luv")

local SECONDS, RELOADS = tonumber(os.getenv("SOAK_SECONDS")), tonumber(os.getenv("SOAK_RELOADS"))
local STOPPED_SECONDS, IDLE_SECONDS, SCRAPERS = SECONDS / 10, 30, 4
local MOODS = { 200, 503, 200, "reset", 200, "hang" }
local POLICY = assert(rig.read("spec/soak/policy.lua"))

--- What the last quarter may have over the second. The first is for warming up, which takes up more
--- of a short run.
local GROWTH = { rss = SECONDS < 120 and 1.3 or 1.1, descriptors = 2, threads = 1 }

local total = service.sum

local function now()
  return uv.hrtime() / 1e9
end

local function every(seconds, body)
  local timer = uv.new_timer()
  timer:start(0, seconds * 1000, body)
  rig.defer(function()
    timer:close()
  end)
end

local function footprint(pid)
  local status, descriptors = rig.read(("/proc/%d/status"):format(pid)), 0
  for _ in uv.fs_scandir_next, assert(uv.fs_scandir(("/proc/%d/fd"):format(pid))) do
    descriptors = descriptors + 1
  end
  return {
    rss = status:match("VmRSS:%s*(%d+)") / 1024,
    threads = tonumber(status:match("Threads:%s*(%d+)")),
    descriptors = descriptors,
  }
end

local function median(readings, quarter, figure)
  local values = {}
  for index = math.floor(#readings * (quarter - 1) / 4) + 1, math.floor(#readings * quarter / 4) do
    values[#values + 1] = readings[index][figure]
  end
  table.sort(values)
  return values[math.ceil(#values / 2)]
end

--- One request after another, each compared with the one before.
local function keep_scraping(port, path, tally)
  local connection, last = nil, {}
  every(0.02, function()
    if connection and not connection.ended then
      return
    elseif connection then
      tally.scrapes = tally.scrapes + 1
      if not connection.text:find("^HTTP/%S+ 200") then
        table.insert(tally.faults, ("%s gave %q"):format(path, connection.text:sub(1, 80)))
      end
      local values = service.parse(connection.text)
      for _, fall in ipairs(service.fallen_counters(last, values)) do
        table.insert(tally.faults, fall)
      end
      last = values
    end
    connection = service.connect(port, service.request(path))
  end)
end

it(("stays flat for %d s and %d reloads"):format(SECONDS, RELOADS), function()
  local receiver = mock.http()
  local storm =
    rig.start { "nice", "sh", "-c", "while :; do /bin/true; /bin/echo >/dev/null; done" }
  local function policy(version)
    local facts = "local SOAK = { storm = %d, url = %q, version = %d }\n"
    return facts:format(storm.pid, receiver.url, version) .. POLICY
  end
  local running = service.start(policy(0), { flags = { "--source", os.getenv("SOAK_SOURCE") } })
  local child, readings, tally = running.child, {}, { scrapes = 0, faults = {} }
  running:metrics()

  local mood, is_flapping = 0, true
  every(math.min(SECONDS / 25, 3), function()
    mood = mood % #MOODS + 1
    receiver.usual, receiver.requests = is_flapping and MOODS[mood] or 200, {}
  end)
  for index = 1, SCRAPERS do
    keep_scraping(running.port, index == 1 and "/v1/trees/storm/stats" or "/metrics", tally)
  end
  local idle, began, stopped_for = service.connect(running.port, ""), now(), 0

  for number = 1, RELOADS do
    if number % 10 == 0 then
      assert.matches("^reload failed", running:reload(policy(0) .. "error('broken')"))
    end
    assert.matches("^reloaded", running:reload(policy(math.floor(number / 5))))
    if number == math.floor(RELOADS * 0.6) then
      tally.lost_before_stop = running:scrape().agent_lost_records_total
      child:signal("STOP")
      rig.pause(STOPPED_SECONDS)
      child:signal("CONT")
      stopped_for = STOPPED_SECONDS
    end
    rig.pause(began + stopped_for + (SECONDS - STOPPED_SECONDS) * number / RELOADS - now())
    readings[number] = footprint(child.pid)
    assert.same({}, tally.faults)
  end

  is_flapping, receiver.usual = false, 200
  running:reload()
  running:until_metrics("the sinks to catch up", function(values)
    return total(values, "agent_sink_queued_bytes") < 2 ^ 16
  end)
  local values = running:metrics()
  print(
    ("\n%s source, %.0f s, of which %.0f s stopped"):format(
      child.stderr:match("with the (%w+) source"),
      now() - began,
      stopped_for
    )
  )
  for _, line in ipairs {
    { "samples", total(values, "agent_samples_total") },
    { "reloads", total(values, 'agent_reloads_total.*"ok"') },
    { "reloads of a broken policy", total(values, 'agent_reloads_total.*"failed"') },
    { "scrapes", tally.scrapes },
    { "failed scrapes and fallen counters", #tally.faults },
    { "processes counted in the storm", total(values, 'agent_tree_exited_total.*"storm"') },
    { "records that the source lost", total(values, "agent_lost_records_total") },
    { "  before the agent was stopped", tally.lost_before_stop },
    { "points delivered", total(values, "agent_sink_sent_total") },
    { "deliveries tried again", total(values, "agent_sink_retries_total") },
    { "points dropped", total(values, "agent_sink_dropped_total") },
  } do
    print(("%-36s %9d"):format(line[1], line[2]))
  end
  local medians = {}
  for _, figure in ipairs { "rss", "descriptors", "threads" } do
    medians[figure] = {}
    for quarter = 1, 4 do
      medians[figure][quarter] = median(readings, quarter, figure)
    end
    local title = (figure == "rss" and "MiB of RSS" or figure) .. ", by quarter"
    print(("%-36s %9.4g %6.4g %6.4g %6.4g"):format(title, unpack(medians[figure])))
  end

  assert.same({}, tally.faults)
  assert.is_true(medians.rss[4] <= medians.rss[2] * GROWTH.rss, "RSS grew")
  for _, figure in ipairs { "descriptors", "threads" } do
    assert.is_true(medians[figure][4] <= medians[figure][2] + GROWTH[figure], figure .. " grew")
  end
  assert.equal(0, total(values, "agent_sink_dropped_total"))
  assert.is_true(total(values, "agent_sink_retries_total") > 0, "the receiver never failed")
  assert.equal(0, total(values, 'agent_tree_restarts_total.*"steady"'))
  assert.equal(total(values, 'agent_errors_total.*"a timer"'), total(values, "agent_errors_total"))
  assert.not_matches("internal error", child.stderr)
  assert.is_true(idle.ended or SECONDS < 2 * IDLE_SECONDS, "an idle connection was kept")
  idle.close()
  running:stop()
end)
