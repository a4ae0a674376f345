--- What the specs of the packaging share.
local json = require("cjson")
local rig = require("spec.support.rig")
local uv = require("luv")

local support = {}

support.BUILD = rig.agent:match("^(.*)/")

--- Runs `argv`, which must succeed, and gives its output.
function support.must(argv, options)
  local child = rig.run(argv, options)
  local account = ("%s ended with %d:\n%s%s"):format(
    argv[1],
    child.status,
    child.stdout,
    child.stderr
  )
  assert(child.status == 0, account)
  return child.stdout
end

--- As a user runs it: the make that started these specs passes nothing on.
function support.make(arguments, folder)
  local env = { MAKEFLAGS = false, MAKELEVEL = false, MFLAGS = false }
  local argv = { "make", "--silent", unpack(arguments) }
  argv[#argv + 1] = not folder and "BUILD=" .. support.BUILD or nil
  return rig.run(argv, { cwd = folder, env = env, timeout = 240 })
end

function support.must_make(arguments, folder)
  local make = support.make(arguments, folder)
  assert(make.status == 0, make.stdout .. make.stderr)
  return make.stdout
end

--- Installs under a new prefix, and gives that.
function support.install()
  local prefix = rig.folder()
  support.must_make { "install", "PREFIX=" .. prefix }
  return prefix
end

--- The last record of the tree `name` among lines of JSON.
function support.tree_in(lines, name)
  local found
  for line in lines:gmatch("[^\n]+") do
    local record = json.decode(line)
    found = record.type == "tree" and record.name == name and record or found
  end
  return found
end

--- Adds the specs that show `program()` to need neither its sources nor any one folder.
function support.it_runs_a_policy(it, pending, program)
  local function run_as(uid)
    local home = rig.folder()
    rig.write(home .. "/my policies/wanted.lua", "return { pid = tonumber(arg[1]) }")
    local source = 'agent.track("t", require("wanted"))\nagent.sink.jsonl {}'
    rig.write(home .. "/my policies/policy.lua", source)
    local pid = tostring(rig.start({ "sleep", "600" }).pid)
    local argv = { program(), "run", "--samples", "1", "my policies/policy.lua", pid }
    local output = support.must(argv, { cwd = home, uid = uid })
    assert(support.tree_in(output, "t").processes == 1, output)
  end

  it("runs a policy from another folder as root", function()
    if not rig.is_root then
      return pending("needs root")
    end
    run_as(0)
  end)

  it("runs a policy from another folder as an ordinary user", function()
    run_as(rig.is_root and rig.NOBODY or nil)
  end)
end

function support.exists(path)
  return uv.fs_lstat(path) ~= nil
end

return support
