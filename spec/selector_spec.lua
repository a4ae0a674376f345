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

  describe("that is a list", function()
    local function family(selector, options)
      local sim = track(selector, options)
      sim:process { pid = 100, name = "a" }
      sim:process { pid = 101, ppid = 100, name = "b" }
      sim:process { pid = 102, ppid = 101, name = "a-helper" }
      sim:process { pid = 200, name = "c" }
      return members(sim)
    end
    local TWO = '{ { name = "a", except = { name = "b" } }, { name = "c" } }'

    it("prunes by its own except, or by that of its only item", function()
      assert.same({ 100 }, family('{ { name = "a", except = { name = "b" } } }'))
      assert.same(
        { 100, 200 },
        family('{ { name = "a" }, { name = "c" }, except = { name = "b" } }')
      )
    end)

    it("refuses the except of one item among several, unless descendants stay out", function()
      simulated.refuses(('agent.track("t", %s)'):format(TWO), 'put "except" beside the items')
      simulated.refuses(('agent.track("t", { %s, {} })'):format(TWO), "beside the items")
      assert.same({ 100, 200 }, family(TWO, "{ descendants = false }"))
    end)
  end)

  it("takes a slice for a unit, also beside other keys and under except", function()
    for selector, expected in pairs {
      ['{ name = "a", unit = "x.slice" }'] = { 100, 101 },
      ['{ name = "a", unit = { "x-y.slice", "db" } }'] = { 101, 102 },
      ['{ name = "a", except = { unit = "x.slice" } }'] = { 102, 103 },
    } do
      local sim = track(selector)
      sim:process { pid = 100, name = "a", cgroup = "/x.slice" }
      sim:process { pid = 101, name = "a", cgroup = "/x.slice/x-y.slice/web.service" }
      sim:process { pid = 102, name = "a", cgroup = "/ax.slice/db.service", unit = "db.service" }
      sim:process { pid = 103, name = "a", cgroup = "/user.slice/user@1.service/x.slice" }
      assert.same(expected, members(sim))
    end
  end)
end)
