--- `agent.sink.webhook`: a request for each alert that fires or resolves.
local endpoint = require("agent.push.endpoint")
local json = require("agent.json")
local options = require("agent.options")
local outgoing = require("agent.formats.outgoing")
local push = require("agent.push")
local text = require("core.text")

local MAX_TEXT_COLUMNS = 1500
local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;" }

---@type agent.Protocol
local PROTOCOL = {
  headers = {},
  default_headers = { ["content-type"] = "application/json" },
  retries = function(status)
    return status == 408 or status == 429 or status >= 500
  end,
}

--- One line for a chat, in which a process named `<!channel>` or `@everyone` calls nobody.
---@param alert table
---@param host string
---@return string
local function chat_line(alert, host)
  local line = ("%s: %s%s on %s%s"):format(
    alert.state:upper(),
    alert.name,
    alert.group and (" (%s)"):format(alert.group) or "",
    host,
    alert.summary and ": " .. alert.summary or ""
  )
  line = text.cut(text.printable(line), MAX_TEXT_COLUMNS)
  return (line:gsub("[&<>]", ENTITIES):gsub("%f[%w@]@+", "%0\u{200b}"))
end

---@param record table
---@param runtime agent.SinkRuntime
---@return table
local function alert_from(record, runtime)
  local alert, host = outgoing.for_json(record, runtime.labels), runtime.world.hostname()
  alert.labels, alert.host, alert.text = json.object(alert.labels), host, chat_line(record, host)
  return alert
end

---@param shape fun(alert: table): any
---@param alert table
---@return string?
local function body_from(shape, alert)
  local body = shape(alert)
  return type(body) == "string" and body or body and json.encode(body) or nil
end

---@type agent.SinkKind
return {
  options = push.options(endpoint.OPTIONS, { body = options.callback }),
  required = { "url" },
  new = function(runtime, given)
    local what = ("the body of the %s sink"):format(given.name)

    ---@return string?
    local function body_of(record)
      if given.body then
        local ok, body = runtime:call(what, body_from, given.body, alert_from(record, runtime))
        if ok then
          return body
        end
      end
      -- Also after a mistake in `body`, which must not cost the alert.
      return json.encode(alert_from(record, runtime))
    end

    return push.sink(runtime, given, endpoint.route(runtime, given, PROTOCOL), {
      pack = function(records)
        local parcels = {}
        for _, record in ipairs(records) do
          local body = record.type == "alert" and body_of(record)
          parcels[#parcels + 1] = body and { body = body, count = 1 } or nil
        end
        return parcels
      end,
    })
  end,
}
