--- At a reload, each new tree takes over from the old one of its name.
local fingerprint = require("agent.fingerprint")

local succession = {}

--- Equal for trees that would have the same members in the same groups. The first answer stands,
--- since a policy's functions may change their own variables as they run.
---@param tree agent.Tree
---@return string
function succession.shape_of(tree)
  local given, is_cgroup = tree.options, tree.membership.resume ~= nil
  tree.shape = tree.shape
    or fingerprint { tree.definition, given.descendants ~= false, is_cgroup, given.by }
  return tree.shape
end

--- Forgets what it measured while its policy was loading, and takes over from the tree of its name.
--- If that was defined otherwise, only the counters carry on.
---@param tree agent.Tree
---@param old agent.Tree?
---@return boolean has_its_books
local function succeed(tree, old)
  local is_same = old ~= nil
    and not old.is_new
    and succession.shape_of(old) == succession.shape_of(tree)
  local figures = {}
  tree:copy_figures(old and old.view or {}, figures)
  tree:copy_figures(figures, tree.view)
  tree.books, tree.is_new, tree.changes = nil, not is_same, 0
  if tree.groups then
    tree.groups:clear()
  end
  if old and old.groups and tree.groups then
    tree.groups:succeed(old.groups, is_same)
    if old.ranking and tree.ranking then
      tree.ranking:succeed(old.ranking)
    end
  end
  if old and is_same then
    tree.books, tree.is_heir = old.books, true
    tree.membership = tree.membership.resume and old.membership or tree.membership
    if old.command then
      old.command:hand_to(tree)
    end
  else
    tree.inherited = figures
    if tree.membership.resume then
      tree.membership:resume(figures)
    end
  end
  return is_same
end

--- For one whose heir has its books. What is still at work may go on reading and signalling it.
---@param tree agent.Tree
local function step_down(tree)
  tree.is_closed, tree.wind_down = true, nil
  tree:close_handlers()
end

--- Hands over all that can be. Call the second result once the old tracker has given way.
---@param new agent.Tree[]
---@param old agent.Tree[]
---@return agent.Tree[] trees  the new, and the old that have no heir, until those have closed
---@return fun() dismiss_the_old
function succession.hand_over(new, old)
  local by_name, inherited, trees = {}, {}, { unpack(new) }
  for _, former in ipairs(old) do
    by_name[former.name] = not former.is_closed and former or by_name[former.name]
  end
  for _, tree in ipairs(new) do
    if succeed(tree, by_name[tree.name]) then
      inherited[by_name[tree.name]] = true
    end
  end
  for _, former in ipairs(old) do
    trees[#trees + 1] = not inherited[former] and former or nil
  end
  return trees,
    function()
      for _, former in ipairs(old) do
        former:detach_handlers()
        if inherited[former] then
          step_down(former)
        else
          former:close()
        end
      end
    end
end

return succession
