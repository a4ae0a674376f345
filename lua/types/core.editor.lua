---@meta core.editor

--- The line editor on stdin and stdout. There is one, and libedit is loaded when it opens.
local editor = {}

--- From now on, the terminal's settings are restored however the process ends, short of SIGKILL.
---@return true?
---@return string? problem
function editor.open() end

--- Lets a line be typed, and gives it with its newline. Nothing at the end of input.
---@param label string  the prompt
---@param next_byte fun(): string?  waits for one; nothing at the end of input
---@param complete fun(): string  what Tab inserts
---@return string?
function editor.read(label, next_byte, complete) end

---@return string
function editor.before_cursor() end

--- Draws the prompt and the line again, from where the cursor is.
function editor.redraw() end

function editor.resize() end

---@param is_raw boolean
function editor.set_raw(is_raw) end

---@param entry string
---@return boolean is_new  it differs from the entry before
function editor.remember(entry) end

function editor.close() end

return editor
