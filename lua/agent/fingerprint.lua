--- Text that is equal for equal definitions, also from two loads of a policy.
local errors = require("agent.errors")

local MAX_DEPTH = 32

local describe

---@param entries table
---@param seen table<any, true>
---@param depth integer
---@return string
local function describe_entries(entries, seen, depth)
  local keys, names = {}, {}
  for key in next, entries do
    keys[#keys + 1], names[key] = key, describe(key, {}, MAX_DEPTH)
  end
  table.sort(keys, function(a, b)
    return names[a] < names[b]
  end)
  for index, key in ipairs(keys) do
    keys[index] = names[key] .. "=" .. describe(rawget(entries, key), seen, depth + 1)
  end
  return "{" .. table.concat(keys, ",") .. "}"
end

--- Its code without line numbers, and the values that the code may read.
---@param body function
---@return table
local function parts_of(body)
  local code, parts = string.dump(body, true), {}
  for index = 1, debug.getinfo(body, "u").nups do
    parts[index] = select(2, debug.getupvalue(body, index))
  end
  for name, value in next, getfenv(body) do
    if type(name) == "string" and code:find(name, 1, true) then
      parts[name] = value
    end
  end
  parts[0] = code
  return parts
end

---@param value any
---@param seen table<any, true>
---@param depth integer
---@return string
function describe(value, seen, depth)
  local kind = type(value)
  if kind == "string" then
    return #value .. ":" .. value
  elseif kind == "number" or kind == "boolean" then
    return tostring(value)
  elseif depth >= MAX_DEPTH or value == nil or seen[value] then
    return kind
  end
  seen[value] = true
  -- The agent's own objects, such as trees, hold figures and no definitions.
  if kind == "table" and not (debug.getmetatable(value) or {}).__name then
    return describe_entries(value, seen, depth)
  elseif kind == "function" and not errors.is_built_in(value) then
    return describe_entries(parts_of(value), seen, depth)
  end
  return kind
end

---@param value any
---@return string
return function(value)
  return describe(value, {}, 0)
end
