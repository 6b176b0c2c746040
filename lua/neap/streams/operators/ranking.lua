-- The best values by a score, which `top` keeps for a key or for a pane.
local checks = require "neap.streams.checks"
local functions = require "neap.streams.functions"

local ranking = {}

---@alias neap.streams.Rank { [1]: any, [2]: integer } # a score, and the message's time

---@param score any
---@return string? problem
local function check_score(score)
  if type(score) ~= "table" then
    local is_decimal = type(score) == "userdata" and pcall(function() return score < 0 end)
    if type(score) == "string" or math.type(score) and score == score or is_decimal then return nil end
    return "a score must be a number, a string or a list of those, not " .. checks.show_private(score)
  end
  if score[1] == nil then return "a score that is a table must be a list, with no nil in it" end
  for i = 1, #score do
    local problem = check_score(score[i])
    if problem then return problem end
  end
end

---@param a any
---@param b any
---@return integer # above 0 if `a` is the better
local function compare(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then return b < a and 1 or a < b and -1 or 0 end
  for i = 1, math.min(#a, #b) do
    local order = compare(a[i], b[i])
    if order ~= 0 then return order end
  end
  return #a - #b
end

---Of equal scores the earlier is the better, so that the result does not depend on which came first.
---@param a neap.streams.Rank
---@param b neap.streams.Rank
---@return boolean
local function beats(a, b)
  local order = compare(a[1], b[1])
  return order > 0 or order == 0 and a[2] < b[2]
end

---@param node neap.streams.Node
---@return fun(value: any, key: any, time: integer, headers: neap.streams.Headers): neap.streams.Rank
function ranking.ranker(node)
  local score_of, meta = functions.adapt(node.functions[1], 3)
  return function(value, key, time, headers)
    local score = score_of(value, key, meta and meta(time, headers))
    if not math.type(score) or score ~= score then node:refuse(check_score(score)) end
    return { score, time }
  end
end

---@param settings { n: integer, ties: boolean? }
---@param rank neap.streams.Rank
---@param nth neap.streams.Rank?
---@return boolean
function ranking.gets_in(settings, rank, nth)
  return not nth or beats(rank, nth) or settings.ties == true and compare(rank[1], nth[1]) == 0
end

---Puts a value in its place, and cuts the lists to the best.
---@param settings { n: integer, ties: boolean? }
---@param values any[]
---@param ranks neap.streams.Rank[]
---@param value any
---@param rank neap.streams.Rank
function ranking.insert(settings, values, ranks, value, rank)
  local low, high, n = 1, #ranks + 1, settings.n
  while low < high do
    local middle = (low + high) // 2
    if beats(rank, ranks[middle]) then high = middle else low = middle + 1 end
  end
  table.insert(values, low, value)
  table.insert(ranks, low, rank)
  for i = #ranks, n + 1, -1 do
    if settings.ties and compare(ranks[i][1], ranks[n][1]) == 0 then break end
    values[i], ranks[i] = nil, nil
  end
end

return ranking
