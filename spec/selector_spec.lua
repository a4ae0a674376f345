local simulated = require("spec.support.simulated")
local watch = require("spec.support.watch")

local function track(selector, options)
  return simulated.policy(('tree = agent.track("t", %s, %s)'):format(selector, options or "{}"))
end

local function members(sim)
  sim:advance(5)
  return watch.pids(sim.globals.tree:members())
end

describe("a tree's selector", function()
  it("looks at idle processes again for a pidfile, however deep it lies", function()
    for _, selector in ipairs {
      '{ parent = { pidfile = "/run/a.pid" } }',
      '{ parent = { name = "a", except = { except = { pidfile = "/run/a.pid" } } } }',
    } do
      local sim = track(selector)
      sim:process { pid = 100, name = "a" }
      sim:process { pid = 101, ppid = 100, name = "b" }
      sim:advance("5m")
      sim:file("/run/a.pid", 100)
      assert.same({ 101 }, members(sim))
    end
  end)
end)
