-- Raises if two lists of lines differ in more than their order, and in repeats where those are allowed.
-- Unlike assert.are.same, it shows only what differs.
local MOST_DIFFERENCES = 12

return function(what, expected, actual, may_repeat)
  local wanted, found, differences = {}, {}, {}
  for _, line in ipairs(expected) do wanted[line], found[line] = (wanted[line] or 0) + 1, 0 end
  for _, line in ipairs(actual) do found[line] = (found[line] or 0) + 1 end
  for line, times in pairs(found) do
    local due = wanted[line] or 0
    if times < due or times > due and not (may_repeat and due > 0) then
      differences[#differences + 1] = ("  %s (%d times, not %d)"):format(line, times, due)
    end
  end
  if not differences[1] then return end
  table.sort(differences)
  error(("%d differences in %s:\n%s"):format(#differences, what,
    table.concat(differences, "\n", 1, math.min(#differences, MOST_DIFFERENCES))), 0)
end
