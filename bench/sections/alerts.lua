--- What alerts, simulations and queues cost.
local cjson = require("cjson")
local kit = require("bench.kit")
local programs = require("bench.programs")
local report = require("bench.report")

local MOST_MS, MOST_SECONDS = 2, 2

--- Runs one measurement, in an agent of its own.
local function measure(name)
  report.progress("measuring %s", name)
  local child = programs.run {
    kit.build .. "/agent",
    "eval",
    "--json",
    "-f",
    "bench/policies/alerts.lua",
    name,
    kit.folder(),
  }
  assert(child.status == 0, child.stderr)
  return cjson.decode(child.stdout)
end

local function timed(what, name, unit, most)
  local value = report.quantile({ measure(name), measure(name), measure(name) }, 0.5)
  local target = report.target(("under %g %s"):format(most, unit), value < most)
  return { what, ("%.2f %s"):format(value, unit), target }
end

return function()
  local held = measure("queue")
  local rows = {
    { "What", "Measured", "Target" },
    timed("CPU that 1,000 firing instances add to a sample", "plain", "ms", MOST_MS),
    timed("The same, each with a window of 10 minutes", "windowed", "ms", MOST_MS),
    timed("CPU for a simulated day at 5 s: 10 trees, each with an alert", "day", "s", MOST_SECONDS),
    timed("The same, each with a window of 5 minutes", "windowed_day", "s", MOST_SECONDS),
    {
      "A queue's memory after 1,000,000 adds over 100 keys",
      ("%d bytes"):format(held.many),
      report.target(("at most the %d of 100 adds"):format(held.few), held.many <= held.few),
    },
  }
  report.heading("Alerts")
  report.table(rows)
end
