--- `agent.sink.custom`: records to a function of the policy. They wait as bytes, so the queue's size
--- is exact, and each attempt gets a copy of its own.
local buffer = require("string.buffer")
local options = require("agent.options")
local outgoing = require("agent.formats.outgoing")
local push = require("agent.push")

---@param body string
---@return table[]
local function deserialize(body)
  local source, records = buffer.new():set(body), {}
  while #source > 0 do
    records[#records + 1] = source:decode()
  end
  return records
end

---@type agent.SinkKind
return {
  options = push.options { write = options.callback },
  required = { "write" },
  new = function(runtime, given)
    ---@type agent.Route
    local route = {
      where = "its write function",
      key = "",
      runs_policy = true,
      transmit = function(body)
        local ok, problem = given.write(deserialize(body))
        if ok == false or not ok and problem ~= nil then
          return { problem = tostring(problem or "it returned false"), retry = true }
        end
      end,
    }
    return push.sink(runtime, given, route, {
      pack = function(records)
        local parts = {}
        for index, record in ipairs(records) do
          parts[index] = buffer.encode(outgoing.labelled(record, runtime.labels))
        end
        return { #parts > 0 and { body = table.concat(parts), count = #parts } or nil }
      end,
    })
  end,
}
