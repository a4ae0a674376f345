--- As much of LuaSystem as busted uses.
local uv = require("luv")

local function seconds()
  return uv.hrtime() / 1e9
end

return {
  gettime = seconds,
  monotime = seconds,
  sleep = function(duration)
    uv.sleep(duration * 1000)
  end,
}
