--- Arrays that are replaced and never changed, so that a loop over one survives a script that adds
--- or closes an item meanwhile.
local roster = {}

---@generic T
---@param items T[]
---@param item T
---@return T[]
function roster.with(items, item)
  local longer = table.move(items, 1, #items, 1, {})
  longer[#longer + 1] = item
  return longer
end

---@generic T
---@param items T[]
---@param item T
---@return T[]
function roster.without(items, item)
  local rest = {}
  for _, other in ipairs(items) do
    rest[#rest + 1] = other ~= item and other or nil
  end
  return rest
end

return roster
