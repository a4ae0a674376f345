-- What the soak runs, with a little of everything. It writes `SOAK` above these lines.
-- luacheck: read globals SOAK
agent.configure { interval = "100ms" }

local storm = agent.track("storm", { pid = SOAK.storm }, {
  by = "name",
  top = 2,
  aggregate = { largest = { "max", "rss" } },
})
agent.track("edited", { pid = SOAK.storm, except = { name = "version-" .. SOAK.version } })
agent.track("users", {}, { by = "user" })
agent.spawn("steady", { "sleep", "1000000" })
agent.spawn("replaced", { "sleep", 1000000 + SOAK.version })
assert(storm.up)

local exits = 0
storm:on("exit", function()
  exits = exits + 1
end)
agent.on("sample", function()
  agent.gauge("soak_exits", exits)
  agent.gauge("soak_cpu", storm:over("5s"):avg("cpu_percent"))
end)
agent.every("300ms", function()
  agent.emit { processes = #agent.snapshot() }
  error("a mistake, on purpose")
end)
agent.alert("flapping", {
  when = function(sample)
    return sample.time % 2 < 1
  end,
  on_fire = function()
    agent.exec { "true" }
  end,
})

agent.sink.jsonl { path = "/dev/null" }
agent.sink.remote_write { url = SOAK.url, timeout = "1s" }
agent.sink.otlp { url = SOAK.url, timeout = "1s" }
agent.sink.webhook { url = SOAK.url, timeout = "1s" }
