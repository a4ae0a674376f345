--- The histories behind all windows of one runtime. They are plain data, filed by name.
local errors = require("agent.errors")
local history = require("agent.window.history")

local all = {}

local MAX_SPANS = 16
--- How long a new policy has to ask for a history of the old one, besides the history's own span.
local CLAIM_SECONDS = 3600
local NOTHING = {}

--- A tree or a series: what windows and alerts work on.
---@class agent.Watchable
---@field kind "tree"|"series"
---@field name string
---@field runtime agent.Runtime
---@field view table
---@field figure_names table<string, true>?  where they are known beforehand
---@field is_new boolean?  it has no figures yet
---@field is_closed boolean?

--- The histories of one tree or series.
---@class agent.Archive
---@field own agent.History[]
---@field groups table<any, agent.History[]>
---@field asked table<string, true>  the fields that any window of a group was asked for

---@class agent.Windows
---@field private runtime agent.Runtime
---@field private archives table<"tree"|"series", table<string, agent.Archive>>
local Windows = {}
Windows.__index = Windows

---@param past agent.History
---@param subject table
---@param fields table<string, any>  as keys
local function keep_fields(past, subject, fields)
  for field in pairs(fields) do
    if not past.columns[field] and field ~= "key" then
      history.keep(past, field, rawget(subject, field))
    end
  end
end

--- Figures that are left over from an earlier sample do not count again.
---@param view table  of a tree or series
---@param subject table  that, or one of its groups
---@return table
local function known(view, subject)
  return rawget(view, "stale") and NOTHING or subject
end

--- A tree may have thousands of groups, so they keep only the fields in use, once there are any.
---@param archive agent.Archive
---@param kind string
---@return table<string, true>?
local function group_fields(archive, kind)
  return kind == "tree" and next(archive.asked) and archive.asked or nil
end

---@private
---@param past agent.History
---@param figures table
---@param fields table<string, true>?  all by default
function Windows:add_sample(past, figures, fields)
  local sampler = self.runtime.sampler
  if past.now ~= sampler.last_at then
    history.add(past, figures, sampler.last_at, sampler.interval)
  end
  keep_fields(past, figures, fields or figures)
end

--- Starts the history if it is new, and within a sample with that sample, so that a condition has
--- figures from its first call on. Nil for a subject that is gone.
---@param owner agent.Watchable
---@param subject table
---@param span number
---@param field string?  that is about to be read
---@return agent.History?
function Windows:history_of(owner, subject, span, field)
  local is_group, key = subject ~= owner.view, rawget(subject, "key")
  if owner.is_closed or is_group and owner.view.groups[key] ~= subject then
    return nil
  end
  local archives, figures = self.archives[owner.kind], known(owner.view, subject)
  local archive = archives[owner.name] or { own = {}, groups = {}, asked = {} }
  local histories, past = is_group and (archive.groups[key] or {}) or archive.own, nil
  for index = 1, #histories do
    past = histories[index].span == span and histories[index] or past
  end
  if not past then
    if #histories >= MAX_SPANS then
      errors.misuse(
        '%s "%s" may have windows of %d spans at most',
        owner.kind,
        owner.name,
        MAX_SPANS
      )
    end
    past = history.new(span)
    archives[owner.name], histories[#histories + 1] = archive, past
    if is_group then
      archive.groups[key] = histories
    end
    if self.runtime.sampler.is_sampling then
      self:add_sample(past, figures, is_group and group_fields(archive, owner.kind) or nil)
    end
  end
  past.unused_since = nil
  if field and is_group and not archive.asked[field] then
    archive.asked[field] = true
  end
  if field and not past.columns[field] and self.runtime.sampler.is_sampling then
    self:add_sample(past, figures, { [field] = true })
  end
  return past
end

---@private
---@param histories agent.History[]
---@param figures table
---@param fields table<string, true>?  all by default
function Windows:extend(histories, figures, fields)
  for index = #histories, 1, -1 do
    local past = histories[index]
    if past.unused_since and past.now - past.unused_since > past.span + CLAIM_SECONDS then
      table.remove(histories, index)
    else
      for field in pairs(fields and past.columns or NOTHING) do
        past.columns[field] = fields and fields[field] and past.columns[field] or nil
      end
      self:add_sample(past, figures, fields)
    end
  end
end

--- Adds this sample to the histories of one kind, and drops those whose subject is gone.
---@param kind "tree"|"series"
---@param views table<string, table>  by name
function Windows:record(kind, views)
  local archives = self.archives[kind]
  for name, archive in pairs(archives) do
    local view = views[name]
    if view then
      self:extend(archive.own, known(view, view))
      local groups, fields = rawget(view, "groups") or NOTHING, group_fields(archive, kind)
      for key, histories in pairs(archive.groups) do
        if groups[key] then
          self:extend(histories, known(view, groups[key]), fields)
        elseif not rawget(view, "stale") then
          archive.groups[key] = nil
        end
      end
    else
      archives[name] = nil
    end
  end
end

--- For one that closes: another of its name starts afresh.
---@param owner agent.Watchable
function Windows:forget(owner)
  self.archives[owner.kind][owner.name] = nil
end

---@param inherited agent.History[]
---@param declared agent.History[]?  those that the new policy has asked for already
---@param now number
local function hand_over(inherited, declared, now)
  local by_span = {}
  for _, past in ipairs(inherited) do
    by_span[past.span], past.unused_since = past, past.unused_since or now
  end
  for _, past in ipairs(declared or NOTHING) do
    if by_span[past.span] then
      by_span[past.span].unused_since = nil
    else
      table.insert(inherited, past)
    end
  end
end

--- Takes over the histories of the runtime that this one replaces. Call it before the first sample.
---@param old agent.Windows
function Windows:adopt(old)
  local now = self.runtime.world.monotonic()
  for kind, archives in pairs(old.archives) do
    for name, archive in pairs(archives) do
      local declared = self.archives[kind][name]
      hand_over(archive.own, declared and declared.own, now)
      for key, histories in pairs(archive.groups) do
        hand_over(histories, declared and declared.groups[key], now)
      end
      self.archives[kind][name] = archive
    end
    old.archives[kind] = {}
  end
end

---@param runtime agent.Runtime
---@return agent.Windows
function all.new(runtime)
  return setmetatable({ runtime = runtime, archives = { tree = {}, series = {} } }, Windows)
end

return all
