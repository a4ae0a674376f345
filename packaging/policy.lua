-- The policy of tree-agent.service. After a change: systemctl reload tree-agent
agent.configure { interval = "10s" }

agent.track("units", {}, { by = "unit", top = 50 })

agent.sink.prometheus { listen = "127.0.0.1:9741" }
