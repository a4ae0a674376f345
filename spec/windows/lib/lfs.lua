--- As much of LuaFileSystem as busted uses.
local uv = require("luv")

local function attributes(path, key)
  local stat, problem = uv.fs_stat(path)
  local all = stat and { mode = stat.type, size = stat.size }
  return all and key and all[key] or all, problem
end

return {
  attributes = attributes,
  symlinkattributes = attributes,
  currentdir = uv.cwd,
  chdir = uv.chdir,
  dir = function(path)
    local listing = assert(uv.fs_scandir(path))
    return function()
      return (uv.fs_scandir_next(listing))
    end
  end,
}
