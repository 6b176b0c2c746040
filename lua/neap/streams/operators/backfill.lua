-- An operator that is new on a table, or is back after a reload without it, has missed changes. Before the task's
-- next message it is given each row as a change, and a delete for each key that only it still has.
local native = require "neap.native"
local Backlog = require "neap.streams.backlog"
local failures = require "neap.streams.failures"
local State = require "neap.streams.state"
local view = require "neap.streams.operators.view"

local backfill = {}

---@class neap.streams.Backfill
---@field side integer
---@field letter string # of its backlog
---@field own string? # the letter under which the operator keeps an entry for each key of the table
---@field change neap.streams.Push # must do no harm if it is given the same row twice

---@param node neap.streams.Node
---@param run neap.streams.Run
---@param spec neap.streams.Backfill
function backfill.open(node, run, spec)
  local source = node.parents[spec.side]
  local rows, read = run.parts[source.table].rows --[[@as neap.streams.Rows]], view.reader(source)
  local ranges = { { State.bounds(source.table.id, "T") }, spec.own and { State.bounds(node.id, spec.own) } }
  local guard = failures.guard(run, node, function(_, name)
    local key = State.unpack_key(name, 1)
    return ("the row of key %s"):format(native.private(key)), key, nil
  end)

  local function give(time, name, row)
    local key = State.unpack_key(name, 1)
    spec.change((read(row, key)), key, time, nil)
  end

  local backlog = Backlog.open(run, node.id, spec.letter, function(job)
    for range = job.range, #ranges do
      local prefix, beyond = table.unpack(ranges[range])
      for entry, value in run.state:range(prefix .. (range == job.range and job.from or ""), beyond) do
        local name = entry:sub(#prefix + 1)
        if not run:spend() then
          job.range, job.from = range, name
          return false
        end
        if range == 1 then
          run:at(value[2], guard, give, value[2], name, value)
        elseif not rows:get(name) then
          guard(give, job.time, name, nil)
        end
      end
    end
    return true
  end)

  if not (rows.new_readers[node] or {})[spec.side] then return end
  for _, range in ipairs(ranges) do
    if run.state:range(table.unpack(range))() then
      return backlog:defer { time = native.now_ms(), range = 1, from = "" }
    end
  end
end

return backfill
