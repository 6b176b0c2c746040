-- The join of two tables by their keys. A change on one side looks up the other side's row.
local native = require "neap.native"
local backfill = require "neap.streams.operators.backfill"
local functions = require "neap.streams.functions"
local letters = require "neap.streams.letters"
local Rows = require "neap.streams.operators.rows"
local State = require "neap.streams.state"
local view = require "neap.streams.operators.view"

local table_join = {}

local TOMBSTONE = native.TOMBSTONE

---The result of any join of tables for two rows, of which one or both may be missing.
---@param node neap.streams.Node
---@return fun(left: any, right: any, key: any, time: integer, headers: neap.streams.Headers): any
function table_join.joiner(node)
  local fn, meta = functions.adapt(node.functions[1], 4)
  local needs_left, needs_right = node.kind ~= "outer_join", node.kind == "join"
  return function(left, right, key, time, headers)
    if left == nil and (needs_left or right == nil) or right == nil and needs_right then return nil end
    local joined = fn(left, right, key, meta and meta(time, headers))
    if joined == TOMBSTONE then return nil end
    return joined
  end
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function table_join.open(node, run)
  local rows, join = Rows.open(node, run), table_join.joiner(node)

  local function change(name, left, right, key, time, headers)
    local joined, existed = join(left, right, key, time, headers), rows:get(name) ~= nil
    if joined ~= nil or existed then return rows:change(name, existed, joined, key, time, headers) end
  end

  local function entry(side)
    local other = node.parents[3 - side]
    local other_rows, read = run.parts[other.table].rows --[[@as neap.streams.Rows]], view.reader(other)
    local function take(value, key, time, headers)
      local name = State.pack_key(key)
      local left, right, other_time = value, read(other_rows:get(name), key)
      if side == 2 then left, right = right, left end
      if not other_time or other_time <= time then return change(name, left, right, key, time, headers) end
      return run:at(other_time, change, name, left, right, key, other_time, headers)
    end
    backfill.open(node, run, side, letters.ROWS, take)
    return take
  end
  return rows:part(entry(1), entry(2))
end

return table_join
