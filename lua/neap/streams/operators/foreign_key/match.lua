-- Where the two sides of a foreign-key join meet: it keeps each right row, and the left rows that subscribe to it.
local native = require "neap.native"
local failures = require "neap.streams.failures"
local letters = require "neap.streams.letters"
local Pending = require "neap.streams.pending"
local State = require "neap.streams.state"
local table_join = require "neap.streams.operators.table_join"
local Timeline = require "neap.streams.timeline"

local match = {}

---@alias neap.streams.Subscription { key: any, row: any, version: integer, time: integer }
---@alias neap.streams.Result { key: any, row: any, version: integer }

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function match.open(node, run)
  local state, prefix, join = run.state, State.prefix(node.id, letters.RIGHT_ROWS), table_join.joiner(node)
  local subscriptions = Timeline.open(state, State.prefix(node.id, letters.SUBSCRIPTIONS)) -- By task and slot.
  local push ---@type neap.streams.Push
  run:start_count(node.id)

  local function send(time, _, task, left, right, headers)
    push({ key = left.key, version = left.version, row = join(left.row, right and right[1], left.key, time, headers) },
      task, time, headers)
  end

  ---@param entry string
  ---@param value any
  ---@return boolean existed
  local function store(entry, value)
    local existed = state:get(entry) ~= nil
    state:set(entry, value)
    if existed ~= (value ~= nil) then run:count(node.id, existed and -1 or 1) end
    return existed
  end

  -- A pair that fails must not undo a subscription, or a change of the right row that others wait for.
  local guard = failures.guard(run, node, function(_, _, _, left, right)
    local rows = { left = left.row, right = right and right[1] }
    return ("the result for key %s"):format(native.private(left.key)), left.key, rows
  end)
  local pending = Pending.open(run, node.id, letters.MATCH_WORK, function(work)
    for task, slot, left in subscriptions:scan(work.name, work.task, work.slot) do
      if not run:spend() then
        work.task, work.slot = task, slot
        return false
      end
      local time = math.max(work.time, left.time)
      local right = state:get(prefix .. work.name) -- A copy for each, as the function may change it.
      run:at(time, guard, send, time, string.pack("i4i8", task, slot), task, left, right, work.headers)
    end
    return true
  end)

  ---@param request neap.streams.Request
  local function take(request, name, time, headers)
    if not request.task then
      local existed = store(prefix .. name, request.row ~= nil and { request.row, time } or nil)
      if not existed and request.row == nil then return end
      return pending:start { name = name, task = 0, slot = 0, time = time, headers = headers }
    end
    local left = { key = request.key, row = request.row, version = request.version, time = time }
    store(subscriptions:entry(name, request.task, request.slot --[[@as integer]]), request.stays and left or nil)
    if not request.version then return end
    local right = request.stays and state:get(prefix .. name) or nil
    time = math.max(time, right and right[2] or time)
    return run:at(time, guard, send, time, "", request.task, left, right, headers)
  end

  return {
    connect = function(next_operator)
      push = next_operator
      return take
    end,
  }
end

return match
