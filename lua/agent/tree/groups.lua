--- The groups of a tree with the option `by`. The ledger knows them by number.
local errors = require("agent.errors")

local groups = {}

groups.OTHER = "__other__"
local MAX_GROUPS = 10000
--- Long enough for a scrape to see an empty group's last figures.
local EXPIRY_SECONDS = 60

---@class agent.Group
---@field number integer
---@field label string
---@field view agent.TreeView
---@field is_occupied boolean?  it has had a member since its last `group_exit`
---@field empty_since number?
---@field has_been_up boolean?
---@field indexes integer[]?  of its members among the tree's
---@field root_indexes integer[]?  the same, of its roots

---@class agent.Groups
---@field views table<any, agent.TreeView>  `tree.groups`
---@field all agent.Group[]  the oldest first
---@field by_label table<string, agent.Group>
---@field private tree agent.Tree
---@field private by string|function
---@field private what string
---@field package other agent.Group
---@field private free integer[]  numbers of expired groups
---@field private highest integer
local Groups = {}
Groups.__index = Groups

---@package
---@param key any
---@param number integer
---@return agent.Group
function Groups:make(key, number)
  local tree = self.tree
  local figures = { name = tree.name, key = key, labels = tree.options.labels, restarts_total = 0 }
  return { number = number, label = tostring(key), view = setmetatable(figures, tree.metatable) }
end

---@private
---@param group agent.Group
function Groups:show(group)
  self.all[#self.all + 1], self.by_label[group.label] = group, group
  self.views[group.view.key] = group.view
end

---@private
---@param key any
---@return agent.Group
function Groups:find(key)
  local group = self.by_label[tostring(key)]
  if group or key == groups.OTHER then
    return group or self.other
  elseif #self.all >= MAX_GROUPS then
    self.tree.runtime.log:problem(
      self,
      'tree "%s" has %d groups, so further ones go to %s; group by something with fewer values',
      self.tree.name,
      MAX_GROUPS,
      groups.OTHER
    )
    return self.other
  end
  local number = table.remove(self.free)
  if not number then
    number, self.highest = self.highest + 1, self.highest + 1
  end
  group = self:make(key, number)
  self:show(group)
  return group
end

---@param by function
---@param process agent.Process
---@return any
local function key_from(by, process)
  local key = by(process)
  local kind = type(key)
  if key ~= key or key ~= nil and kind ~= "string" and kind ~= "number" and kind ~= "boolean" then
    errors.misuse("a group's key must be text or a number, not %s", errors.show(key))
  end
  return key
end

--- A hole stands for the parent's group.
---@private
---@param rows core.Rows
---@param is_root table<integer, true>
---@return any[]
function Groups:keys_of(rows, is_root)
  local by = self.by
  if type(by) == "string" and by ~= "root" then
    return rows:column(by)
  end
  local keys = by == "root" and rows:column("pid") or rows:list()
  for index = 1, #rows do
    if type(by) == "function" then
      local ok, key = self.tree.runtime:call(self.what, key_from, by, keys[index])
      keys[index] = nil
      if ok then
        keys[index] = key
      end
    elseif not is_root[index] then
      keys[index] = nil
    end
  end
  return keys
end

--- Gives a group to each member that is new, or has run exec.
function Groups:assign()
  local rows, is_root = self.tree.books:ungrouped()
  if not rows then
    return
  end
  local keys, numbers = self:keys_of(rows, is_root), {}
  for index = 1, #rows do
    numbers[index] = keys[index] ~= nil and self:find(keys[index]).number or nil
  end
  self.tree.books:assign(numbers)
end

---@private
---@param group agent.Group
---@param update agent.Update
---@return boolean has_expired
function Groups:measure_one(group, update)
  local tree, figures = self.tree, group.view
  local was_up, exited = rawget(figures, "up"), rawget(figures, "exited_total") or 0
  tree.books:read(figures, group.number)
  figures.up, figures.stale = figures.processes > 0, false
  if figures.up and not was_up and group.has_been_up then
    figures.restarts_total = figures.restarts_total + 1
  end
  group.has_been_up = group.has_been_up or figures.up

  local unfinished, links = tree.books:occupancy(group.number)
  if unfinished == 0 and (group.is_occupied or figures.exited_total > exited) then
    update.announce(tree.handlers.group_exit, figures)
  end
  group.is_occupied = unfinished > 0
  group.empty_since = links == 0 and (group.empty_since or update.time) or nil
  return links == 0 and update.time - group.empty_since >= EXPIRY_SECONDS and group ~= self.other
end

---@param update agent.Update
function Groups:measure(update)
  local books, kept = self.tree.books, {}
  if not self.by_label[groups.OTHER] and select(2, books:occupancy(0)) > 0 then
    self:show(self.other)
  end
  for _, group in ipairs(self.all) do
    group.indexes = nil
    if self:measure_one(group, update) then
      books:reset_group(group.number)
      table.insert(self.free, group.number)
      self.by_label[group.label], self.views[group.view.key] = nil, nil
    else
      kept[#kept + 1] = group
    end
  end
  self.all = kept
end

--- One pass serves all groups until the next update.
---@private
function Groups:index()
  local by_number, numbers, roots = {}, self.tree.books:places()
  for _, group in ipairs(self.all) do
    by_number[group.number], group.indexes, group.root_indexes = group, {}, {}
  end
  for index, number in ipairs(numbers) do
    if by_number[number] then
      table.insert(by_number[number].indexes, index)
    end
  end
  for _, index in ipairs(roots) do
    if by_number[numbers[index]] then
      table.insert(by_number[numbers[index]].root_indexes, index)
    end
  end
end

--- Where a group stands among the tree's members.
---@param group agent.Group
---@return integer[] members
---@return integer[] roots
function Groups:indexes_of(group)
  -- After a reload the books move on with the heir, and no update tells this tree.
  if not group.indexes or self.tree.is_closed then
    self:index()
  end
  return group.indexes, group.root_indexes
end

--- Forgets all groups, as for new books.
function Groups:clear()
  for key in pairs(self.views) do
    self.views[key] = nil
  end
  self.all, self.by_label, self.free, self.highest = {}, {}, {}, 0
  self.other = self:make(groups.OTHER, 0)
end

--- Carries on with the groups of the tree that this one replaces, under the same numbers.
---@param old agent.Groups
---@param keeps_members boolean  if not, those that get no member go at once
function Groups:succeed(old, keeps_members)
  self.free, self.highest = table.move(old.free, 1, #old.free, 1, {}), old.highest
  for _, former in ipairs(old.all) do
    local heir = former == old.other and self.other or self:make(former.view.key, former.number)
    self.tree:copy_figures(former.view, heir.view)
    heir.has_been_up, heir.is_occupied = former.has_been_up, keeps_members and former.is_occupied
    heir.empty_since = not keeps_members and -math.huge or former.empty_since
    self:show(heir)
  end
end

--- Nil once the group has expired.
---@param subject agent.TreeView
---@return agent.Group?
function Groups:of_view(subject)
  local group = self.by_label[tostring(subject.key)]
  return group and group.view == subject and group or nil
end

---@param tree agent.Tree
---@param by string|function
---@return agent.Groups
function groups.new(tree, by)
  local self = setmetatable({
    tree = tree,
    by = by,
    what = ('the by function of tree "%s"'):format(tree.name),
    views = {},
  }, Groups)
  self:clear()
  return self
end

return groups
