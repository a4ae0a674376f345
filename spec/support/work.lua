--- Gives about how many thousands of Lua instructions `body` takes: a cost that no load can bend.
return function(body)
  local thousands = 0
  debug.sethook(function()
    thousands = thousands + 1
  end, "", 1000)
  local ok, problem = pcall(body)
  debug.sethook()
  assert(ok, problem)
  return thousands
end
