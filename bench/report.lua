--- The benchmark's output: Markdown on stdout, progress on stderr.
local report = {}

report.met, report.missed = 0, 0

function report.progress(format, ...)
  io.stderr:write("  ", format:format(...), "\n")
end

function report.paragraph(format, ...)
  io.write(format:format(...), "\n\n")
  io.flush()
end

function report.heading(text)
  report.paragraph("### %s", text)
end

--- Counts a target, and gives the words for its cell.
---@param target string  such as "within 2%"
---@param met boolean
---@return string
function report.target(target, met)
  local tally = met and "met" or "missed"
  report[tally] = report[tally] + 1
  return target .. (met and ": met" or ": MISSED")
end

---@param rows string[][]  the first names the columns; a missing cell is blank
function report.table(rows)
  local widths, rule = {}, {}
  for column in ipairs(rows[1]) do
    widths[column] = 3
    for _, row in ipairs(rows) do
      widths[column] = math.max(widths[column], #(row[column] or ""))
    end
    rule[column] = ("-"):rep(widths[column])
  end
  local lines = {}
  for index, row in ipairs { rows[1], rule, unpack(rows, 2) } do
    local cells = {}
    for column, width in ipairs(widths) do
      local cell = row[column] or ""
      cells[column] = cell .. (" "):rep(width - #cell)
    end
    lines[index] = "| " .. table.concat(cells, " | ") .. " |"
  end
  report.paragraph("%s", table.concat(lines, "\n"))
end

---@param values number[]
---@param q number  0.5 for the median
---@return number
function report.quantile(values, q)
  local sorted = { unpack(values) }
  table.sort(sorted)
  local position = 1 + (#sorted - 1) * q
  local below, above = sorted[math.floor(position)], sorted[math.ceil(position)]
  return below + (above - below) * (position % 1)
end

return report
