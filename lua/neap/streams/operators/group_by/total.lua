-- The half of a table's group_by that comes after its repartition: each group's total.
--
-- A change that was skipped whole would leave its total wrong for good. So each part of it meets the error policy
-- alone, and a value that could not be added is noted, so as not to be subtracted.
local native = require "neap.native"
local failures = require "neap.streams.failures"
local folds = require "neap.streams.operators.folds"
local letters = require "neap.streams.letters"
local Rows = require "neap.streams.operators.rows"
local State = require "neap.streams.state"

local total = {}

local TOMBSTONE, pack_key = native.TOMBSTONE, State.pack_key

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function total.open(node, run)
  local rows, add, state = Rows.open(node, run), folds.fold(node), run.state
  local subtract = node.settings.fold == "count" and function(count) return count - 1 end
    or folds.from(node, node.functions[3], "subtract")
  local rejected_prefix, beyond = State.bounds(node.id, letters.REJECTED)
  local has_rejected = state:range(rejected_prefix, beyond)() ~= nil
  local guard = failures.guard(run, node, function(_, what, _, _, value, key)
    return ("%s the group %s"):format(what, native.private(key)), key, value
  end)

  local function fold(time, _, fn, sum, value, key, headers) return fn(sum, value, key, time, headers) end

  ---@param change neap.streams.GroupChange
  return rows:guarded_part(function(change, key, time, headers)
    local name = pack_key(key)
    local row, sum = rows:get(name), nil
    local function rejected() return rejected_prefix .. string.pack("s4", name) .. pack_key(change.key) end
    if row then sum = row[1] end
    if change.old ~= nil and has_rejected and state:get(rejected()) then
      state:set(rejected(), nil)
    elseif change.old ~= nil and row then
      local result = guard(fold, time, "a row's old value in", subtract, sum, change.old, key, headers)
      if result == TOMBSTONE then sum = nil elseif result ~= nil then sum = result end
    end
    if change.new ~= nil then
      local result = guard(fold, time, "a row of", add, sum, change.new, key, headers)
      if result == TOMBSTONE then sum = nil elseif result ~= nil then sum = result end
      if result == nil then
        has_rejected = true
        state:set(rejected(), true)
      end
    end
    if sum ~= nil or row then return rows:change(name, row ~= nil, sum, key, time, headers) end
  end)
end

return total
