-- aggregate, count, reduce and a window's top, as the functions that windows and tables need.
local functions = require "neap.streams.functions"
local ranking = require "neap.streams.operators.ranking"

local folds = {}

---The total is nil for a key's first message.
---@alias neap.streams.Fold fun(total: any, value: any, key: any, time: integer, headers: neap.streams.Headers): any

---@param node neap.streams.Node
---@param given any # the script's function
---@param role string
---@return neap.streams.Fold
function folds.from(node, given, role)
  local initial = node.settings.fold == "aggregate" and functions.adapt(node.functions[1])
  local fold, meta = functions.adapt(given, 4)
  return function(total, value, key, time, headers)
    if total == nil then
      if not initial then return value end
      total = initial()
    end
    total = fold(total, value, key, meta and meta(time, headers))
    if total ~= nil then return total end
    node:refuse(role .. " returned nil; it must return the accumulator, even one changed in place")
  end
end

---The accumulator is the values and their ranks.
---@param node neap.streams.Node
---@return neap.streams.Fold
local function fold_best(node)
  local settings, score_of = node.settings, ranking.scorer(node)
  return function(best, value, key, time, headers)
    local score = score_of(value, key, time, headers)
    best = best or { {}, {} }
    if ranking.gets_in(settings, score, time, best[2], settings.n) then
      ranking.insert(settings, best[1], best[2], value, score, time)
    end
    return best
  end
end

---@param node neap.streams.Node
---@return neap.streams.Fold
function folds.fold(node)
  if node.settings.fold == "top" then return fold_best(node) end
  if node.settings.fold == "count" then return function(total) return (total or 0) + 1 end end
  if node.settings.fold == "reduce" then return folds.from(node, node.functions[1], "the function") end
  return folds.from(node, node.functions[2], "fold")
end

---@param node neap.streams.Node
---@return (fun(earlier: any, later: any, key: any): any)?
function folds.merge(node)
  if node.settings.fold == "count" then return function(earlier, later) return earlier + later end end
  if node.settings.fold == "top" then
    return function(best, later)
      for i, value in ipairs(later[1]) do
        ranking.insert(node.settings, best[1], best[2], value, later[2][2 * i - 1], later[2][2 * i])
      end
      return best
    end
  end
  local given = node.functions[node.settings.fold == "reduce" and 1 or 3]
  local merge = given and functions.adapt(given)
  return merge and function(earlier, later, key)
    local total = merge(earlier, later, key)
    if total == nil then node:refuse "merge returned nil; it must return the merged accumulator" end
    return total
  end
end

return folds
