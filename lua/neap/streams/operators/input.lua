-- Where one of the job's inputs enters the graph. The core has moved its watermark by then, and the operators hear of
-- that before they get the message.
local native = require "neap.native"
local functions = require "neap.streams.functions"
local partitioning = require "neap.streams.partitioning"
local watermark = require "neap.streams.watermark"

local input = {}

local NONE, UNREAD_KEY = watermark.NONE, functions.UNREAD_KEY

---@param node neap.streams.Node
---@return fun(value: any, envelope: neap.Envelope): any
local function timestamp_function(node)
  local fn, meta = functions.adapt(node.functions[1], 3)
  if functions.arity(node.functions[1]) <= 1 then return fn end
  return function(value, envelope) return fn(value, envelope.key, meta and meta(envelope.timestamp, envelope)) end
end

---Gives the core the function for an input's times. A graph may read an input twice, but a message has one time.
---@param context neap.Context
---@param readings neap.streams.Node[] # those that name a function
function input.set_timestamp(context, readings)
  local first = readings[1]
  local time_of = timestamp_function(first)
  for i = 2, #readings do
    local earlier, other = time_of, timestamp_function(readings[i])
    time_of = function(value, envelope)
      local time = earlier(value, envelope)
      readings[i]:refuse(other(value, envelope) ~= time
        and ("its timestamp differs from that at %s, and a message has one event time"):format(first.where))
      return time
    end
  end
  native.set_timestamp(context, first.id, time_of, first:say "the timestamp")
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@param push neap.streams.Push
---@return fun(envelope: neap.Envelope)
local function without_watermark(node, run, push)
  local passed = 0
  run.tallies[node] = function() return passed end
  if node.demand.arguments == 1 then
    return function(envelope)
      passed = passed + 1
      return push(envelope.value, UNREAD_KEY, 0, envelope)
    end
  elseif node.demand.arguments == 2 then
    return function(envelope)
      passed = passed + 1
      return push(envelope.value, envelope.key, 0, envelope)
    end
  end
  return function(envelope)
    passed = passed + 1
    return push(envelope.value, envelope.key, envelope.time, envelope)
  end
end

---@param run neap.streams.Run
---@param idle_limits integer[]
---@param silent_ms integer
---@param caught_up boolean
local function await_silence(run, idle_limits, silent_ms, caught_up)
  for _, idle_ms in ipairs(idle_limits) do
    if silent_ms < idle_ms then return run:wake(native.wall_ms() + idle_ms - silent_ms) end
    if not caught_up then return run:wake(native.wall_ms() + run.POLL_MS) end
  end
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Input
function input.open(node, run)
  local context, demand = run.context, node.demand

  ---@class neap.streams.Input: neap.streams.Part
  ---@field present boolean # whether this task has a partition of it
  ---@field idle_ms integer # how far its watermark stays behind the clock in a silence; 0 if it does not follow it
  ---@field boundary integer # a message before this time lets nothing close
  local part = {
    present = context.task.model.changelog_partition < context.container.model:partition_count(node.id),
    idle_ms = select(7, native.input_progress(context, node.id)),
    ended = false,
    boundary = NONE,
  }
  local has_watermark = #demand.idle_limits > 0 and part.present

  ---@param time integer
  ---@return boolean # whether operators must hear of the watermark before a message with that time
  function part.must_advance(time)
    return has_watermark and (time >= part.boundary or run.must_advance)
  end

  if not has_watermark then
    function part.connect(push)
      local guard, take = partitioning.guard(node, run), without_watermark(node, run, push)
      return guard and function(envelope)
        guard(envelope)
        return take(envelope)
      end or take
    end
    return part
  end

  run:follow(function()
    if part.ended then return end
    local highest, mark, silent_ms, real, _, caught_up = native.input_progress(context, node.id)
    local boundary = NONE
    if real and not demand.every_move and highest ~= NONE and highest ~= watermark.ENDED
      and silent_ms < math.min(demand.idle_limits[1], watermark.PAUSE_MS) then
      local for_allowance = watermark.next_boundary(demand, mark) + highest - mark
      boundary = math.min(watermark.next_boundary(demand, highest), for_allowance)
    end
    if boundary ~= part.boundary then run:set(part, "boundary", boundary) end
    await_silence(run, demand.idle_limits, silent_ms, caught_up)
  end)

  function part.connect(push)
    local guard, passed = partitioning.guard(node, run), 0
    run.tallies[node] = function() return passed end
    return function(envelope)
      local time = envelope.time
      if guard then guard(envelope) end
      if (time >= part.boundary or run.must_advance) and not run.ahead[envelope] then run:advance(envelope) end
      passed = passed + 1
      return push(envelope.value, envelope.key, time, envelope)
    end
  end
  return part
end

return input
