-- The half of a table's group_by that comes after its repartition: each group's total.
local native = require "neap.native"
local folds = require "neap.streams.operators.folds"
local Rows = require "neap.streams.operators.rows"
local State = require "neap.streams.state"

local group = {}

local TOMBSTONE = native.TOMBSTONE

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function group.open(node, run)
  local rows, add = Rows.open(node, run), folds.fold(node)
  local subtract = node.settings.fold == "count" and function(total) return total - 1 end
    or folds.from(node, node.functions[3], "subtract")

  ---@param change neap.streams.GroupChange
  return rows:part(function(change, key, time, headers)
    local name = State.pack_key(key)
    local row = rows:get(name)
    local total = row and row[1]
    if change.old ~= nil and row then total = subtract(total, change.old, key, time, headers) end
    if total == TOMBSTONE then total = nil end
    if change.new ~= nil then total = add(total, change.new, key, time, headers) end
    if total == TOMBSTONE then total = nil end
    if total ~= nil or row then return rows:change(name, row ~= nil, total, key, time, headers) end
  end)
end

return group
