--- The command line.
local cli = {}

---@param argv string[]
---@return integer status
function cli.main(argv)
  if argv[1] == "test" then
    return require("agent.commands.test").run { unpack(argv, 2) }
  end
  io.stderr:write("usage: agent test [ARGS]\n")
  return 2
end

return cli
