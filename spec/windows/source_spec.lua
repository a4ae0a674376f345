local actor = require("spec.support.actor")
local rig = require("spec.support.rig")
local snapshots = require("core.snapshot")
local sources = require("core.source")
local uv = require("luv")

local MIB = 2 ^ 20

describe("the source of Windows", function()
  local source

  before_each(function()
    source = assert(sources.open("windows"))
  end)

  local function get(pid)
    return snapshots.get(assert(source:scan()), pid)
  end

  local function matches(pid, field, wanted)
    local one = snapshots.rows(assert(source:scan())):filter("pid", { pid })
    return #one:filter(field, { wanted }) == 1
  end

  local function idle(program)
    return actor.start(program, "say ready until %s", (actor.cue()))
  end

  it("gives a process's parent, name, start, threads, CPU and memory", function()
    local program, name = actor.copy()
    local before = uv.gettimeofday()
    local child = actor.start(program, "burn 200 touch 40 say ready until %s", (actor.cue()))
    local process = get(child.pid)
    assert.same(
      { uv.os_getpid(), name .. ".exe", 1 },
      { process.ppid, process.name, process.threads }
    )
    assert.is_true(process.started >= before - 1 and process.started <= uv.gettimeofday() + 1)
    assert.is_true(process.age >= 0.15 and process.age <= uv.gettimeofday() + 2 - before)
    assert.is_true(process.cpu_time >= 0.18 and process.cpu_time < 2)
    assert.is_true(process.rss >= 40 * MIB and process.rss < 200 * MIB)
    assert.equal(process, get(child.pid))
  end)

  it("reads the user, the path and the arguments when asked", function()
    local program = actor.copy("naïve 日本")
    local cue = actor.cue()
    local argv = { program, "say", 'a "b" c\\', "say", "", "say", "ready é😀", "until", cue }
    local child = rig.start(argv)
    child:await("ready")
    local process = get(child.pid)
    assert.same(argv, process.args)
    assert.equal(table.concat(argv, " "), process.cmdline)
    assert.equal(program:gsub("/", "\\"), process.exe)
    assert.equal(uv.os_get_passwd().username, process.user:match("^[^\\]+\\(.+)$"))
  end)

  it("leaves nil what Windows lacks", function()
    local process = get(uv.os_getpid())
    for _, field in ipairs { "uid", "swap", "cgroup", "unit", "container", "pss", "fd_limit" } do
      assert.is_nil(process[field], field)
    end
  end)

  it("matches a name in any case, with or without its .exe", function()
    local program, name = actor.copy("Émile")
    local pid = idle(program).pid
    assert.is_true(matches(pid, "name", name .. ".exe"))
    assert.is_true(matches(pid, "name", name:upper():gsub("É", "é") .. ".EXE"))
    assert.is_true(matches(pid, "name", name))
    assert.is_false(matches(pid, "name", name:sub(1, -2)))
    assert.is_false(matches(pid, "name", name .. ".ex"))
  end)

  it("matches a path with either slash, and a user with or without the domain", function()
    local program = actor.copy()
    local pid = idle(program).pid
    assert.is_true(matches(pid, "exe", program:upper()))
    assert.is_true(matches(pid, "user", get(pid).user:upper()))
    assert.is_true(matches(pid, "user", uv.os_get_passwd().username))
    assert.is_false(matches(pid, "user", "elsewhere\\" .. uv.os_get_passwd().username))
  end)

  it("completes a name that is too long for a row", function()
    local program, name = actor.copy(("long"):rep(20))
    local pid = idle(program).pid
    assert.equal(name .. ".exe", get(pid).name)
    assert.is_true(matches(pid, "name", name:upper()))
    assert.is_false(matches(pid, "name", name .. "x"))
  end)

  it("gives the ports that a process listens on", function()
    local socket = uv.new_tcp()
    rig.defer(function()
      socket:close()
    end)
    assert(socket:bind("127.0.0.1", 0))
    assert(socket:listen(1, function() end))
    local ports = get(uv.os_getpid()).ports
    if #ports == 0 and actor.is_wine then
      return pending("Wine does not say which process owns a socket")
    end
    assert.same({ socket:getsockname().port }, ports)
  end)

  it("ends a process on TERM, and refuses a signal that Windows lacks", function()
    local child = idle((actor.copy()))
    local process = get(child.pid)
    assert.same({ nil, "Windows has no such thing" }, { source:signal(process, 1) })
    assert.is_true(source:signal(process, 0))
    assert.is_true(source:signal(process, 15))
    assert.equal(128 + 15, child:wait().status)
    assert.same({ nil, "no such process" }, { source:signal(process, 15) })
  end)

  it("says that the other sources need Linux", function()
    assert.same({ nil, "that source needs Linux" }, { sources.open("bpf") })
    assert.same({ nil, "--procfs needs Linux" }, { sources.open("windows", "C:/proc") })
  end)
end)
