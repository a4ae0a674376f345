---@meta core.cpuset

--- Sets of logical CPUs.
local cpuset = {}

--- Immutable. Also has `==`, and `tostring` gives the kernel's list.
---@class agent.Cpuset
---@operator add(agent.Cpuset): agent.Cpuset
---@operator sub(agent.Cpuset): agent.Cpuset
---@operator mul(agent.Cpuset): agent.Cpuset
---@operator len: integer
local Cpuset = {}

---@param cpu integer
---@return boolean
function Cpuset:has(cpu) end

---@return integer[] cpus  in ascending order
function Cpuset:list() end

---@param text string  such as "0-3,8"
---@param last integer?  what N stands for; without it, N and all are refused
---@return agent.Cpuset?
---@return string? problem
function cpuset.parse(text, last) end

---@param value any
---@return boolean
function cpuset.is_set(value) end

return cpuset
