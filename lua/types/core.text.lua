---@meta core.text

--- Arbitrary bytes as text that is safe to send or show.
local text = {}

--- Valid UTF-8: each bad byte becomes U+FFFD.
---@param bytes string
---@return string
function text.valid(bytes) end

--- Valid UTF-8 for names, where different bytes must stay different: each bad byte becomes U+FFFD
--- and its two hex digits, and a real U+FFFD is doubled.
---@param bytes string
---@return string
function text.distinct(bytes) end

--- One line that cannot steer a terminal. Bad bytes, control characters and those that change the
--- direction of text are shown as `\n`, `\x1b` or `\u{202e}`.
---@param bytes string
---@return string
function text.printable(bytes) end

--- The columns that printable text takes on a terminal.
---@param printable string
---@return integer
function text.width(printable) end

--- At most `width` columns of printable text, ending in an ellipsis if any was left out.
---@param printable string
---@param width number
---@return string
function text.cut(printable, width) end

return text
