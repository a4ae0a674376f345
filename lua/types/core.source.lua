---@meta core.source

local source = {}

--- This system's kinds of source, the best first.
---@type string[]
source.KINDS = {}

---@class core.Source
local Source = {}

---@param kind string
---@param procfs string?
---@return core.Source?
---@return string? problem
function source.open(kind, procfs) end

--- The source that a snapshot or a process came from.
---@param object agent.Snapshot|agent.Process
---@return core.Source
function source.of(object) end

--- Nanoseconds since 1970, which no Lua number can hold.
---@return string
function source.wall_clock_text() end

---@param previous agent.Snapshot?  gives it rates
---@param least_span number?  rates over less than this are made up from those of `previous`
---@return agent.Snapshot?
---@return string? problem
function Source:scan(previous, least_span) end

---@param process agent.Process
---@param number integer
---@return true?
---@return string? problem
function Source:signal(process, number) end

---@return string
function Source:name() end

--- The agent's pid as this source numbers it, or 0.
---@return integer
function Source:own_pid() end

--- How many reads were refused for lack of privilege, since the last call.
---@return integer
function Source:take_denied() end

return source
