--- As much of lua-term as busted uses.
return {
  isatty = function()
    return false
  end,
}
