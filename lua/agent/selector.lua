--- Selectors: which processes a script means.
local errors = require("agent.errors")
local options = require("agent.options")

local selector = {}

local MAX_DEPTH = 16

--- A selector. All its keys must hold, a list as a value means any of them, and `{}` is every process.
---@class agent.SelectorKeys
---@field pid? integer|integer[]
---@field pidfile? string|string[]  a file that starts with a pid
---@field name? string|string[]  the whole name, as `process.name` has it
---@field exe? string|string[]  the path of its program
---@field user? string|integer|(string|integer)[]  a name or a uid
---@field port? integer|integer[]  it listens there, on TCP or UDP
---@field cgroup? string|string[]  that path, or below
---@field unit? string|string[]  a systemd unit
---@field container? string|string[]  an id, or its start
---@field cmdline_contains? string|string[]  plain text; never matches the agent itself
---@field lua_pattern? string|string[]  on the command line; never matches the agent itself
---@field parent? agent.SelectorKeys|agent.SelectorKeys[]  its parent matches this
---@field where? fun(process: agent.Process): any  gives a true value; it may not wait
---@field except? agent.SelectorKeys|agent.SelectorKeys[]  not these; in a tree, nor their descendants

--- What a selector needs from whoever applies it.
---@class agent.Setting
---@field everyone fun(): core.Rows  where to look for parents
---@field call fun(body: function, argument: any): any  calls a script's function

---@alias agent.Filter fun(rows: core.Rows, setting: agent.Setting): core.Rows

---@class agent.Selector
---@field filter agent.Filter  all its keys but `except`
---@field scope core.Scope  whom a tree must show it again
---@field except agent.Selector?
local Selector = {}
Selector.__index = Selector

local WIDTHS = { new = 1, due = 2, active = 3, all = 4 }

---@param a core.Scope
---@param b core.Scope
---@return core.Scope
function selector.wider(a, b)
  return WIDTHS[a] > WIDTHS[b] and a or b
end

---@param rows core.Rows
---@param setting agent.Setting
---@return core.Rows
function Selector:select(rows, setting)
  rows = self.filter(rows, setting)
  return self.except and #rows > 0 and rows:except(self.except:select(rows, setting)) or rows
end

---@param filters agent.Filter[]
---@return agent.Filter
local function any_of(filters)
  return #filters == 1 and filters[1]
    or function(rows, setting)
      local rest = rows
      for _, filter in ipairs(filters) do
        rest = rest:except(filter(rest, setting))
      end
      return rows:except(rest)
    end
end

---@param filters agent.Filter[]
---@return agent.Filter
local function all_of(filters)
  return function(rows, setting)
    for _, filter in ipairs(filters) do
      rows = #rows > 0 and filter(rows, setting) or rows
    end
    return rows
  end
end

---@param field string
---@param values any[]
---@param test string?
---@return agent.Filter
local function with(field, values, test)
  return function(rows)
    return rows:filter(field, values, test)
  end
end

---@param list_of fun(rows: core.Rows): any[]
---@param test fun(value: any): any
---@return agent.Filter
local function passing(list_of, test)
  return function(rows, setting)
    local values, indexes = list_of(rows), {}
    for index = 1, #rows do
      if values[index] and setting.call(test, values[index]) then
        indexes[#indexes + 1] = index
      end
    end
    return rows:pick(indexes)
  end
end

--- The agent's own command line may quote the very text that it is looking for.
---@param world agent.World
---@param filter agent.Filter
---@return agent.Filter
local function without_the_agent(world, filter)
  return function(rows, setting)
    rows = filter(rows, setting)
    return rows:except(rows:filter("pid", { world.source:own_pid() }))
  end
end

---@param values any[]
---@param convert fun(value: any): any
---@return any[]
local function map(values, convert)
  local converted = {}
  for _, value in ipairs(values) do
    converted[#converted + 1] = convert(value)
  end
  return converted
end

---@type agent.Check
local function whole_number(value)
  local number = tonumber(value)
  return number and number >= 0 and number % 1 == 0 and number or nil, "a whole number"
end

---@type agent.Check
local function name_or_number(value)
  return whole_number(value) or options.name(value), "a name or a uid"
end

---@type agent.Check
local function full_path(value)
  return type(value) == "string" and value:find("[/\\]") and value or nil,
    'a path such as "/usr/sbin/nginx" (a bare name goes under "name")'
end

---@type agent.Check
local function pattern(value)
  local valid = type(value) == "string" and pcall(string.find, value, value)
  return valid and value or nil, "a Lua pattern"
end

---@class agent.SelectorKey
---@field name string
---@field check agent.Check  for each of its values
---@field scope core.Scope
---@field nested_scope core.Scope?  under `except` and `parent`, where nothing narrows it first
---@field make fun(values: any[], world: agent.World, depth: integer): agent.Filter

--- The cheapest first, so that the others read less.
---@type agent.SelectorKey[]
selector.KEYS = {}
---@type table<string, any>
local KNOWN = { except = true }

--- No error on Windows, so that one policy can offer each system its own alternative.
---@param name string
---@param make function
---@return function
local function needing_cgroups(name, make)
  return function(values, world)
    if world.source:name() ~= "windows" then
      return make(values)
    end
    world.log:problem(name, 'the selector key "%s" needs Linux, and matches nothing here', name)
    return with("pid", {})
  end
end

local function define(name, check, scope, make)
  -- A process can be moved to another cgroup without running.
  local is_moved = scope == "moved"
  KNOWN[name] = true
  table.insert(selector.KEYS, {
    name = name,
    check = check,
    scope = is_moved and "all" or scope,
    nested_scope = is_moved and "due" or nil,
    make = is_moved and needing_cgroups(name, make) or make,
  })
end

define("pid", whole_number, "new", function(pids)
  return with("pid", pids)
end)

define("pidfile", options.name, "all", function(paths, world)
  return function(rows)
    local pids = map(paths, function(path)
      local content, problem = world.read(path)
      local pid = content and content:gsub("^\239\187\191", ""):match("^%s*(%d+)%f[%s%z]")
      -- It is absent or empty while its service is down.
      if
        not pid and (content and content:find("%S") or problem and not problem:find("^no such"))
      then
        world.log:problem(path, "pidfile %s: %s", path, problem or "it does not start with a pid")
      end
      return tonumber(pid)
    end)
    return rows:filter("pid", pids)
  end
end)

define("name", options.text, "new", function(names)
  return with("name", names)
end)

define("parent", options.table, "due", function(specs, world, depth)
  local parent = selector.compile(specs, world, depth + 1)
  return function(rows, setting)
    local parents = setting.everyone():filter("pid", rows:column("ppid"))
    return rows:filter("ppid", parent:select(parents, setting):column("pid"))
  end
end)

define("user", name_or_number, "due", function(users)
  return any_of(map(users, function(user)
    return with(type(user) == "number" and "uid" or "user", { user })
  end))
end)

define("exe", full_path, "new", function(paths, world)
  -- The kernel gives the path with its links followed.
  local followed = map(paths, world.realpath)
  return with("exe", table.move(paths, 1, #paths, #followed + 1, followed))
end)

define("cgroup", options.name, "moved", function(paths)
  local bare = map(paths, function(path)
    return (("/" .. path):gsub("/+", "/"):gsub("/$", ""))
  end)
  return with("cgroup", bare, "at_or_below")
end)

define("unit", options.name, "moved", function(units)
  return with("unit", map(units, require("agent.cgroup.unit_name")))
end)

define("container", options.name, "moved", function(prefixes)
  return with("container", prefixes, "starts_with")
end)

define("cmdline_contains", options.name, "due", function(texts, world)
  return without_the_agent(world, with("cmdline", texts, "contains"))
end)

define("lua_pattern", pattern, "due", function(patterns, world)
  local function command_lines(rows)
    return rows:column("cmdline")
  end
  local filters = map(patterns, function(wanted)
    return passing(command_lines, function(cmdline)
      return cmdline:find(wanted)
    end)
  end)
  return without_the_agent(world, any_of(filters))
end)

define("port", whole_number, "due", function(ports)
  return with("ports", ports)
end)

define("where", options.callback, "all", function(tests)
  local function processes(rows)
    return rows:list()
  end
  return any_of(map(tests, function(test)
    return passing(processes, test)
  end))
end)

--- A key's value or values, as a checked list.
---@param key agent.SelectorKey
---@param given any
---@return any[]
local function values_of(key, given)
  local is_list = type(given) == "table"
    and (given[1] ~= nil or key.check ~= options.table and not next(given))
  return map(is_list and given or { given }, function(value)
    return options.argument(('selector key "%s"'):format(key.name), value, key.check)
  end)
end

---@param specs table[]
---@param world agent.World
---@param depth integer
---@return agent.Selector
local function compile_alternatives(specs, world, depth)
  local scope = "new"
  local filters = map(specs, function(spec)
    local one = selector.compile(spec, world, depth + 1)
    scope = selector.wider(scope, one.scope)
    scope = selector.wider(scope, one.except and one.except.scope or scope)
    return function(rows, setting)
      return one:select(rows, setting)
    end
  end)
  return setmetatable({ filter = any_of(filters), scope = scope }, Selector)
end

--- Throws for a mistake in it. A list of selectors means any of them.
---@param spec any
---@param world agent.World
---@param depth integer?
---@return agent.Selector
function selector.compile(spec, world, depth)
  depth = depth or 0
  if type(spec) ~= "table" or spec[1] ~= nil and type(spec[1]) ~= "table" then
    local shown = errors.show(type(spec) == "table" and spec[1] or spec)
    errors.misuse('a selector must be a table such as { name = "nginx" }, not %s', shown)
  elseif depth > MAX_DEPTH then
    errors.misuse("selectors may be nested %d deep at most", MAX_DEPTH)
  end
  for name in pairs(spec) do
    if spec[1] and type(name) ~= "number" then
      errors.misuse("a list of selectors cannot also have the key %s", errors.show(name))
    elseif not spec[1] and not KNOWN[name] then
      errors.unknown("selector key", name, KNOWN)
    end
  end
  if spec[1] then
    return compile_alternatives(spec, world, depth)
  end
  local filters, scope = {}, "new"
  for _, key in ipairs(selector.KEYS) do
    if spec[key.name] ~= nil then
      filters[#filters + 1] = key.make(values_of(key, spec[key.name]), world, depth)
      scope = selector.wider(scope, depth > 0 and key.nested_scope or key.scope)
    end
  end
  local except = spec.except ~= nil and selector.compile(spec.except, world, depth + 1) or nil
  return setmetatable({ filter = all_of(filters), scope = scope, except = except }, Selector)
end

return selector
