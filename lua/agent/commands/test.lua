--- `agent test`: busted, inside the agent.
return {
  run = function(args)
    _G.arg = args
    local ok, thrown = pcall(require("busted.runner"), { standalone = false })
    if not ok and thrown then
      io.stderr:write(tostring(thrown), "\n")
    end
    return ok and 0 or 1
  end,
}
