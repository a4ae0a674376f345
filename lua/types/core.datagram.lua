---@meta core.datagram

--- Messages to a Unix datagram socket.
local datagram = {}

--- Gives a descriptor to send from, which lasts as long as the process.
---@return integer?
---@return string? problem
function datagram.open() end

--- Never waits.
---@param sender integer
---@param path string  with "@" in front, an abstract name
---@param text string
---@return true?
---@return string? problem
function datagram.send(sender, path, text) end

return datagram
