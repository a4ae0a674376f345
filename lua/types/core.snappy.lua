---@meta core.snappy

--- Snappy's block format. Each function fails only if the library cannot be loaded.
local snappy = {}

---@param bytes string
---@return string? packed
---@return string? problem
function snappy.compress(bytes) end

--- Throws for what `compress` did not make.
---@param packed string
---@return string? bytes
---@return string? problem
function snappy.uncompress(packed) end

return snappy
