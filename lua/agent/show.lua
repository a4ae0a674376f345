--- Values as people read them.
local human = require("agent.human")
local text = require("core.text")

local show = {}

local MAX_DEPTH = 8
local LINE_WIDTH = 80

---@type agent.Column[]
local PROCESS_COLUMNS = {
  { title = "PID", key = "pid", align = "right" },
  { title = "USER", key = "user" },
  { title = "CPU", key = "cpu_percent", format = human.percent, align = "right" },
  { title = "RSS", key = "rss", format = human.bytes, align = "right" },
  { title = "NAME", key = "name" },
}

local function is_before(a, b)
  if type(a) ~= type(b) then
    return type(a) < type(b)
  end
  return type(a) == "number" and a < b or type(a) ~= "number" and tostring(a) < tostring(b)
end

---@param value any
---@param indent string
---@param open table<table, true>  the tables that it is inside
---@return string
local function literal(value, indent, open)
  if type(value) == "string" then
    return '"' .. text.printable((value:gsub('["\\]', "\\%0"))) .. '"'
  elseif type(value) ~= "table" then
    return text.printable(tostring(value))
  elseif open[value] or #indent >= 2 * MAX_DEPTH then
    return "{...}"
  end
  local keys, items = {}, {}
  for key in pairs(value) do
    keys[#keys + 1] = key
  end
  table.sort(keys, is_before)
  open[value] = true
  for index, key in ipairs(keys) do
    local is_name = type(key) == "string" and key:find("^[%a_][%w_]*$")
    local label = key == index and ""
      or (is_name and key or "[" .. literal(key, indent, open) .. "]") .. " = "
    items[index] = label .. literal(rawget(value, key), indent .. "  ", open)
  end
  open[value] = nil
  local line = #items == 0 and "{}" or "{ " .. table.concat(items, ", ") .. " }"
  if #indent + #line <= LINE_WIDTH then
    return line
  end
  return ("{\n  %s%s,\n%s}"):format(indent, table.concat(items, ",\n  " .. indent), indent)
end

--- With no newline at its end.
---@param value any
---@return string
function show.value(value)
  local metatable = getmetatable(value)
  if type(value) == "string" then
    return (value:gsub("[^\n\t]+", text.printable))
  elseif type(metatable) == "table" and metatable.__name == "list" and #value > 0 then
    return human.table(PROCESS_COLUMNS, value):sub(1, -2)
  end
  return literal(value, "", {})
end

return show
