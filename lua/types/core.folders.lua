---@meta core.folders

--- For the kernel's own folders, which answer at once.
local folders = {}

---@param path string
---@return string[]? names  of its subfolders, in no order
---@return string? problem
function folders.list(path) end

---@param path string
---@return number?
---@return string? problem
function folders.inode(path) end

return folders
