-- An operator that is new on a table, or is back after a reload without it, has missed changes. Before the task's
-- next message it is given each row as a change, and a delete for each key that only it still has.
local native = require "neap.native"
local failures = require "neap.streams.failures"
local letters = require "neap.streams.letters"
local Pending = require "neap.streams.pending"
local State = require "neap.streams.state"
local view = require "neap.streams.operators.view"

local backfill = {}

---@param node neap.streams.Node
---@param run neap.streams.Run
---@param side integer # of the call that the script made
---@param own string # the letter under which the operator keeps an entry for each key of the table
---@param change neap.streams.Push # must do no harm if it is given the same row twice
function backfill.open(node, run, side, own, change)
  local parent = math.min(side, #node.parents)
  local source = node.parents[parent]
  local rows, read = run.parts[source.table].rows --[[@as neap.streams.Rows]], view.reader(source)
  local ranges = { { State.bounds(source.table.id, letters.ROWS) }, { State.bounds(node.id, own) } }
  local guard = failures.guard(run, node, function(_, name)
    local key = State.unpack_key(name, 1)
    return ("the row of key %s"):format(native.private(key)), key, nil
  end)

  local function give(time, name, row)
    local key = State.unpack_key(name, 1)
    change((read(row, key)), key, time, nil)
  end

  local pending = Pending.open(run, node.id, letters.BACKFILL[side], function(work)
    for range = work.range, #ranges do
      local prefix, beyond = table.unpack(ranges[range])
      for entry, value in run.state:range(prefix .. (range == work.range and work.from or ""), beyond) do
        local name = entry:sub(#prefix + 1)
        if not run:spend() then
          work.range, work.from = range, name
          return false
        end
        if range == 1 then
          run:at(value[2], guard, give, value[2], name, value)
        elseif not rows:get(name) then
          guard(give, work.time, name, nil)
        end
      end
    end
    return true
  end)

  local reads = run:keep(State.prefix(node.id, letters.READS) .. side, {})
  if reads.table == source.table.id and not (rows.new_readers[node] or {})[parent] then return end
  run:set(reads, "table", source.table.id)
  for _, range in ipairs(ranges) do
    if run.state:range(table.unpack(range))() then
      return pending:defer { time = native.now_ms(), range = 1, from = "" }
    end
  end
end

---The part of an operator that follows one table.
---@param node neap.streams.Node
---@param run neap.streams.Run
---@param side integer
---@param own string
---@param connect fun(push: neap.streams.Push): neap.streams.Push
---@return neap.streams.Part
function backfill.part(node, run, side, own, connect)
  local change ---@type neap.streams.Push
  backfill.open(node, run, side, own, function(...) return change(...) end)
  return {
    connect = function(push)
      change = connect(push)
      return change
    end,
  }
end

return backfill
