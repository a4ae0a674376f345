---@meta core.snapshot

local snapshot = {}

---@type table
snapshot.metatable = {}

---@param snap agent.Snapshot
---@return core.Rows
function snapshot.rows(snap) end

---@param snap agent.Snapshot
---@param pid integer
---@return agent.Process?
function snapshot.get(snap, pid) end

---@param snap agent.Snapshot
---@param pid integer
---@return core.Rows
function snapshot.children(snap, pid) end

---@param snap agent.Snapshot
---@param pid integer
---@return core.Rows
---@return integer[] depths
function snapshot.subtree(snap, pid) end

--- The memory that it holds outside Lua's heap.
---@param snap agent.Snapshot
---@return integer
function snapshot.bytes(snap) end

---@param snap agent.Snapshot
---@return boolean
function snapshot.has_rates(snap) end

--- Frees it now. Only for one that no script has seen, and whose rows nobody holds.
---@param snap agent.Snapshot
function snapshot.release(snap) end

return snapshot
