-- The best values by a score, which `top` keeps for a key or for a pane.
local neap = require "neap"
local checks = require "neap.streams.checks"
local functions = require "neap.streams.functions"

local ranking = {}

-- Any two scores compare, or one of the wrong kind would make all after it fail. A userdata is a decimal.
local KINDS = { string = 1, table = 2, number = 3, userdata = 3 }

---@alias neap.streams.Ranks any[] # each value's score and then its time, in one list, which is quicker to store

---@param score any
---@return string? problem
local function check_score(score)
  if type(score) ~= "table" then
    local is_decimal = type(score) == "userdata" and pcall(function() return score < 0 end)
    if type(score) == "string" or math.type(score) and score == score or is_decimal then return nil end
    return "a score must be a number, a string or a list of those, not "
      .. (score == neap.json.null and "JSON's null" or checks.show_private(score))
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
  local kind, other_kind = KINDS[type(a)], KINDS[type(b)]
  if kind ~= other_kind then return kind - other_kind end
  if kind ~= KINDS.table then return b < a and 1 or a < b and -1 or 0 end
  for i = 1, math.min(#a, #b) do
    local order = compare(a[i], b[i])
    if order ~= 0 then return order end
  end
  return #a - #b
end

---Of equal scores the earlier is the better, so that the result does not depend on which came first.
---@param score any
---@param time integer
---@param ranks neap.streams.Ranks
---@param place integer
---@return boolean
local function beats(score, time, ranks, place)
  local order = compare(score, ranks[2 * place - 1])
  return order > 0 or order == 0 and time < ranks[2 * place]
end

---@param node neap.streams.Node
---@return fun(value: any, key: any, time: integer, headers: neap.streams.Headers): any
function ranking.scorer(node)
  local score_of, meta = functions.adapt(node.functions[1], 3)
  return function(value, key, time, headers)
    local score = score_of(value, key, meta and meta(time, headers))
    if not math.type(score) or score ~= score then node:refuse(check_score(score)) end
    return score
  end
end

---@param settings { n: integer, ties: boolean? }
---@param score any
---@param time integer
---@param ranks neap.streams.Ranks
---@param nth integer # the place in `ranks` of the nth
---@return boolean
function ranking.gets_in(settings, score, time, ranks, nth)
  return not ranks[2 * nth] or beats(score, time, ranks, nth)
    or settings.ties == true and compare(score, ranks[2 * nth - 1]) == 0
end

---Puts a value in its place, and cuts the lists to the best.
---@param settings { n: integer, ties: boolean? }
---@param values any[]
---@param ranks neap.streams.Ranks
---@param value any
---@param score any
---@param time integer
function ranking.insert(settings, values, ranks, value, score, time)
  local low, high, n = 1, #values + 1, settings.n
  while low < high do
    local middle = (low + high) // 2
    if beats(score, time, ranks, middle) then high = middle else low = middle + 1 end
  end
  table.insert(values, low, value)
  table.insert(ranks, 2 * low - 1, score)
  table.insert(ranks, 2 * low, time)
  for i = #values, n + 1, -1 do
    if settings.ties and compare(ranks[2 * i - 1], ranks[2 * n - 1]) == 0 then break end
    values[i], ranks[2 * i], ranks[2 * i - 1] = nil, nil, nil
  end
end

return ranking
