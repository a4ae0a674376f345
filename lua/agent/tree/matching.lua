--- A tree's membership by selector: what matches is in for life, and its descendants with it.
local matching = {}

--- How a tree comes by its members.
---@class agent.Membership
---@field prepare fun(self: any, shared: table)  before the scan; `shared` lasts for one update
---@field judge fun(self: any, tree: agent.Tree, update: agent.Update)
---@field amend fun(self: any, figures: table, update: agent.Update)  after the ledger's figures
---@field is_listed boolean?  it matches every live member, so none is one by descent alone
---@field resume (fun(self: any, figures: table))?  if it keeps counters: starts them anew from these

---@class agent.Matching: agent.Membership
---@field selector agent.Selector?  nil admits nothing more
---@field call fun(body: function, argument: any): any
local Matching = {}
Matching.__index = Matching

function Matching.prepare() end
function Matching.amend() end

---@param tree agent.Tree
---@param update agent.Update
function Matching:judge(tree, update)
  local selector = self.selector
  if not selector then
    return
  end
  -- Most selectors look only at new processes, and on a quiet host there are none.
  local wants_new = selector.scope == "new" and not selector.except and not tree.is_new
  if not wants_new or #update.candidates("new") > 0 then
    self:apply(selector, tree, update)
  end
end

---@private
---@param selector agent.Selector
---@param tree agent.Tree
---@param update agent.Update
function Matching:apply(selector, tree, update)
  local books = tree.books
  local function candidates(scope)
    -- While it is down, a late match matters more than the cost of looking.
    scope = scope == "due" and not rawget(tree.view, "up") and "active" or scope
    return update.candidates(tree.is_new and "all" or scope)
  end
  local setting = {
    call = self.call,
    everyone = function()
      return update.candidates("all")
    end,
  }
  if selector.except then
    local rows = candidates(selector.except.scope)
    local excluded = selector.except:select(rows, setting)
    books:judge("allow", rows:except(excluded))
    books:judge("exclude", excluded)
  end
  books:judge("match", selector.filter(candidates(selector.scope), setting))
end

---@param runtime agent.Runtime
---@param name string  the tree's
---@param selector agent.Selector?
---@return agent.Matching
function matching.new(runtime, name, selector)
  local what = ('the selector of tree "%s"'):format(name)
  local function call(body, argument)
    local ok, result = runtime:call(what, body, argument)
    return ok and result
  end
  return setmetatable({ selector = selector, call = call }, Matching)
end

return matching
