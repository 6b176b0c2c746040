-- A stream's aggregate, count and reduce: a running total for each key.
local native = require "neap.native"
local folds = require "neap.streams.operators.folds"
local partitioning = require "neap.streams.partitioning"
local Rows = require "neap.streams.operators.rows"
local State = require "neap.streams.state"

local aggregate = {}

local TOMBSTONE, pack_key = native.TOMBSTONE, State.pack_key

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function aggregate.open(node, run)
  local rows, fold = Rows.open(node, run), folds.fold(node)
  local keyless = partitioning.keyless_problem(node, run, 2, "each task would make a row of its own share")
  return rows:ordered_part(function(value, key, time, headers)
    if value == nil then return end
    if key == nil then node:refuse(keyless) end
    local name = pack_key(key)
    local row = rows:get(name)
    local total = fold(row and row[1], value, key, time, headers)
    if total == TOMBSTONE then total = nil end
    if total ~= nil or row then return rows:change(name, row ~= nil, total, key, time, headers) end
  end)
end

return aggregate
