---@meta core.machine

--- The figures of a Windows host. A call that fails gives nil and the reason.
local machine = {}

---@return string?
---@return string? problem
function machine.name() end

---@return number seconds
function machine.uptime() end

--- The seconds that each core, from 0, has spent in `user`, `system` and `idle`.
---@return table<integer, agent.Ticks>?
---@return string? problem
function machine.cores() end

---@return number?
function machine.mhz() end

---@return agent.HostMemory?
---@return string? problem
function machine.memory() end

--- The fixed drives, by names such as "C:".
---@return table<string, { type: string?, device: string?, read_only: boolean? }>
function machine.volumes() end

return machine
