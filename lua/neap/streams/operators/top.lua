-- top: each key's best values. Beside the row are their ranks, and once it is full the nth rank by itself, so that
-- a message which does not get in costs one small read whatever n is.
local letters = require "neap.streams.letters"
local partitioning = require "neap.streams.partitioning"
local ranking = require "neap.streams.operators.ranking"
local Rows = require "neap.streams.operators.rows"
local State = require "neap.streams.state"

local top = {}

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function top.open(node, run)
  local rows, state, settings, score_of = Rows.open(node, run), run.state, node.settings, ranking.scorer(node)
  local nth_prefix, ranks_prefix = State.prefix(node.id, letters.NTH_RANKS), State.prefix(node.id, letters.RANKS)
  local n = settings.n
  local keyless = partitioning.keyless_problem(node, run, 2, "each task would make a row of its own share")

  return rows:ordered_part(function(value, key, time, headers)
    if value == nil then return end
    if key == nil then node:refuse(keyless) end
    local name, score = State.pack_key(key), score_of(value, key, time, headers)
    local nth = state:get(nth_prefix .. name)
    if nth and nth[3] == n and not ranking.gets_in(settings, score, time, nth, 1) then return end

    local row, ranks = rows:get(name), state:get(ranks_prefix .. name) or {}
    local values = row and row[1] or {}
    ranking.insert(settings, values, ranks, value, score, time)
    state:set(ranks_prefix .. name, ranks)
    state:set(nth_prefix .. name, ranks[2 * n] and { ranks[2 * n - 1], ranks[2 * n], n })
    return rows:change(name, row ~= nil, values, key, time, headers)
  end)
end

return top
