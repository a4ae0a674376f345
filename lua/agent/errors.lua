--- Error messages that point at the policy, never into the runtime.
local errors = {}

local BUILT_IN = "^@<builtin>"

--- The file and line of the innermost call in a script.
---@param thread thread?
---@return string?
local function script_position(thread)
  for level = 0, 200 do
    local frame = thread and debug.getinfo(thread, level, "Sl")
      or not thread and debug.getinfo(level, "Sl")
    if not frame then
      return nil
    end
    if frame.currentline > 0 and not frame.source:find(BUILT_IN) then
      return ("%s:%d"):format(frame.source:match("^@(.*)") or frame.short_src, frame.currentline)
    end
  end
end

--- Whether a function is the runtime's own, and no script's.
---@param body function
---@return boolean
function errors.is_built_in(body)
  local info = debug.getinfo(body, "S")
  return info.what == "C" or info.source:find(BUILT_IN) ~= nil
end

---@param a string
---@param b string
---@return integer edits  a swap of neighbours counts as one
local function distance(a, b)
  local above, row = {}, {}
  for j = 0, #b do
    row[j] = j
  end
  for i = 1, #a do
    local before = above
    above, row = row, { [0] = i }
    for j = 1, #b do
      local cost = a:byte(i) == b:byte(j) and 0 or 1
      row[j] = math.min(above[j] + 1, row[j - 1] + 1, above[j - 1] + cost)
      if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
        row[j] = math.min(row[j], before[j - 2] + 1)
      end
    end
  end
  return row[#b]
end

---@param word string
---@param names string[]
---@return string?
local function nearest(word, names)
  local best, best_distance = nil, math.max(2, #word / 3) + 1
  for _, name in ipairs(names) do
    local edits = distance(word:sub(1, 64):lower(), name:lower())
    if #word >= 3 and name:find(word, 1, true) == 1 then
      edits = math.min(edits, 2)
    end
    if edits < best_distance then
      best, best_distance = name, edits
    end
  end
  return best
end

--- Throws for a script's mistake, with that script's file and line.
---@param format string
---@param ... any
function errors.misuse(format, ...)
  local position = script_position()
  error((position and position .. ": " or "") .. format:format(...), 0)
end

--- A value as a message shows it.
---@param value any
---@return string
function errors.show(value)
  local kind = type(value)
  if kind == "string" then
    return '"' .. value .. '"'
  end
  return (kind == "number" or kind == "boolean" or kind == "nil") and tostring(value)
    or "a " .. kind
end

--- A slip in a `where` comes up again for each process, and a search takes a millisecond.
local last = {}

---@param name any
---@param names string[]
---@return string
local function hint_for(name, names)
  local listed = table.concat(names, ", ")
  if name ~= last.name or listed ~= last.listed then
    local guess = type(name) == "string" and nearest(name, names)
    local hint = guess and (' (did you mean "%s"?)'):format(guess)
      or #names > 0 and (" (known: %s)"):format(listed)
    last = { name = name, listed = listed, hint = hint or "" }
  end
  return last.hint
end

--- Throws for a name that is not among the keys of `known`, and offers the nearest that is.
---@param what string  such as "selector key"
---@param name any
---@param known table<string, any>
function errors.unknown(what, name, known)
  local names = {}
  for key in pairs(known) do
    names[#names + 1] = type(key) == "string" and key or nil
  end
  table.sort(names)
  errors.misuse("unknown %s %s%s", what, errors.show(name), hint_for(name, names))
end

--- Each coroutine.wrap that an error passes through puts its own position in front.
---@param message string
---@return string
local function without_echo(message)
  local position, from = message:match("^[^\n]-:%d+: "), 1
  while position and message:sub(from + #position, from + 2 * #position - 1) == position do
    from = from + #position
  end
  return message:sub(from)
end

--- What was thrown, as text that starts with a script's file and line where there is one. Call it
--- as the handler of xpcall, or with the coroutine that failed.
---@param thrown any
---@param thread thread?
---@return string
function errors.describe(thrown, thread)
  local printable, message = pcall(tostring, thrown)
  message = printable and type(message) == "string" and message or "an error with no text"
  local position = script_position(thread)
  if not position then
    return message
  end
  message = without_echo(message):gsub("^<builtin>[^:]*:%d+: ", "")
  return message:find("^[^\n]-:%d+: ") and message or position .. ": " .. message
end

return errors
