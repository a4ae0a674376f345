local actor = require("spec.support.actor")
local ffi = require("ffi")
local rig = require("spec.support.rig")
local windows = require("spec.support.windows")

local MIB = 2 ^ 20

ffi.cdef("int probe_scans, probe_opens, probe_fails;")
local probe = ffi.load(rig.workload("scan_probe.dll"))

describe("a tree on Windows", function()
  local agent, sample, log

  before_each(function()
    agent, sample, log = windows.runtime()
    probe.probe_fails = 0
  end)

  it("counts three generations, with their CPU and memory", function()
    local program, name = actor.copy()
    local go, give_go = actor.cue()
    local stop = actor.cue()
    local work = ("until %s burn 300 touch 30 say done until %s"):format(go, stop)
    local child = actor.start(program, "start 24 start 12 say ready %s %s %s", work, work, work)
    local tree = agent.track("family", { pid = child.pid })
    local by_name = agent.track("by name", { name = name:upper() })
    sample()
    local idle_rss = tree.rss
    give_go()
    child:await("done%s+done%s+done")
    sample()
    assert.same({ 3, 3, true }, { tree.processes, tree.threads, tree.up })
    assert.is_true(tree.cpu_time >= 0.85 and tree.cpu_time < 1.5, tostring(tree.cpu_time))
    assert.is_true(tree.cpu_percent > 0)
    assert.near(90 * MIB, tree.rss - idle_rss, 5 * MIB)
    assert.is_nil(tree.swap)
    assert.same({ 3, 1 }, { by_name.processes, #by_name:roots() })

    local depths = {}
    for _, depth in agent.snapshot({ over = 0 }):walk(child.pid) do
      depths[#depths + 1] = depth
    end
    assert.same({ 0, 1, 2 }, depths)
  end)

  it("keeps a child after its parent exits", function()
    local leave, let_leave = actor.cue()
    local script = "start 8 say ready until %s burn 300 until %s until %s"
    local parent = actor.start(actor.copy(), script, leave, actor.cue(), leave)
    local tree = agent.track("family", { pid = parent.pid })
    sample()
    assert.equal(2, tree.processes)
    let_leave()
    rig.eventually("the parent to go and the child to work", function()
      sample()
      return tree.processes == 1 and tree.cpu_time >= 0.28
    end)
    local orphan = tree:members()[1]
    assert.is_true(orphan.pid ~= parent.pid)
    assert.same({ 0, false, 1 }, { orphan.ppid, tree.up, tree.exited_total })
  end)

  it("shares one system call with 99 others, and opens no process", function()
    local program, name = actor.copy()
    actor.start(program, "say ready until %s", (actor.cue()))
    for index = 1, 100 do
      agent.track(
        "tree " .. index,
        { name = name },
        { aggregate = { io = { "sum", "read_bytes" } } }
      )
    end
    local scans, opens = probe.probe_scans, probe.probe_opens
    for _ = 1, 5 do
      sample()
    end
    assert.same({ 5, 0 }, { probe.probe_scans - scans, probe.probe_opens - opens })
    assert.same({ 1, 0 }, { agent.trees["tree 100"].processes, agent.trees["tree 100"].io })
    assert.is_string(agent.trees["tree 1"]:members()[1].exe)
    assert.is_true(probe.probe_opens > opens)
  end)

  it("keeps its roots while scans fail, and says that it is stale", function()
    local child = actor.start(actor.copy(), "say ready until %s", (actor.cue()))
    local tree = agent.track("one", { pid = child.pid })
    sample()
    probe.probe_fails = 1
    sample()
    assert.same({ true, true, child.pid }, { tree.stale, tree.up, tree:roots()[1].pid })
    assert.matches("cannot read the process table: not enough memory", log())
    probe.probe_fails = 0
    sample()
    assert.same({ false, 1, 0 }, { tree.stale, tree.processes, tree.restarts_total })
  end)

  it("can name a unit for Linux beside a program for Windows", function()
    local program, name = actor.copy()
    actor.start(program, "say ready until %s", (actor.cue()))
    assert.equal(1, agent.track("web", { { unit = "nginx" }, { name = name } }).processes)
    assert.equal(0, agent.track("pod", { cgroup = "/kubepods" }).processes)
    assert.matches('the selector key "unit" needs Linux, and matches nothing here', log())
  end)
end)
