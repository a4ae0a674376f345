---@meta core.peer

local peer = {}

--- The user at the other end of a local socket, as the kernel tells it.
---@param fd integer
---@return integer?
---@return string? problem
function peer.uid(fd) end

return peer
