--- A bar chart as SVG, legible on a light page and a dark one.
local chart = {}

local WIDTH, LABEL_WIDTH, VALUE_WIDTH, ROW_HEIGHT = 640, 140, 80, 26

---@param path string
---@param title string
---@param bars { label: string, value: number, text: string, is_ours: boolean }[]
function chart.write(path, title, bars)
  local highest = 0
  for _, bar in ipairs(bars) do
    highest = math.max(highest, bar.value)
  end
  local height = (#bars + 1.5) * ROW_HEIGHT
  local lines = {
    ('<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" %s>'):format(
      WIDTH,
      height,
      'font-family="sans-serif" font-size="14" fill="#768390"'
    ),
    ('<text y="16" font-weight="bold">%s</text>'):format(title),
  }
  for index, bar in ipairs(bars) do
    local top = (index + 0.25) * ROW_HEIGHT
    local length = (WIDTH - LABEL_WIDTH - VALUE_WIDTH) * bar.value / highest
    lines[#lines + 1] = ('<text y="%d">%s</text>'):format(top + 14, bar.label)
      .. ('<rect x="%d" y="%d" width="%.1f" height="18" fill="%s"/>'):format(
        LABEL_WIDTH,
        top,
        length,
        bar.is_ours and "#2da44e" or "#768390"
      )
      .. ('<text x="%.1f" y="%d">%s</text>'):format(LABEL_WIDTH + length + 6, top + 14, bar.text)
  end
  local file = assert(io.open(path, "w"))
  assert(file:write(table.concat(lines, "\n"), "\n</svg>\n"))
  assert(file:close())
end

return chart
