---@meta core.process

local process = {}

---@class core.Field
---@field name string
---@field type "number"|"boolean"|"string"|"string[]"|"integer[]"|"cpuset"
---@field unit ""|"bytes"|"seconds"|"percent"|"time"
---@field meaning string
---@field lazy boolean  read when first asked for

---@type core.Field[]
process.FIELDS = {}

--- What a process has besides its fields.
---@type table<string, function>
process.methods = {}

---@type table
process.metatable = {}

return process
