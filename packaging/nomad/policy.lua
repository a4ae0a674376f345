-- One group for each task of Nomad, named ALLOCATION.TASK, and one for each container.
agent.configure { interval = "5s", labels = { datacenter = os.getenv("NOMAD_DC") } }

agent.track("tasks", {
  where = function(process)
    return process.container ~= nil
  end,
}, { by = "container", top = 200 })

agent.sink.prometheus { listen = os.getenv("NOMAD_ADDR_metrics") or "127.0.0.1:9741" }
