-- Where one of the job's inputs enters the graph, and gets its timestamps and its watermark.
local neap = require "neap"
local checks = require "neap.streams.checks"
local functions = require "neap.streams.functions"
local Run = require "neap.streams.run"
local State = require "neap.streams.state"
local watermark = require "neap.streams.watermark"

local input = {}

local EARLIEST_MS, LATEST_MS, UNREAD_KEY = -checks.TIME_LIMIT_MS, checks.TIME_LIMIT_MS, functions.UNREAD_KEY

---@param node neap.streams.Node
---@return (fun(envelope: neap.Envelope, value: any, key: any): integer)?
local function time_extractor(node)
  if not node.functions[1] then return nil end
  local fn, meta = functions.adapt(node.functions[1], 3)
  local number_type = math.type
  return function(envelope, value, key)
    local time = fn(value, key, meta and meta(envelope.timestamp, envelope))
    if number_type(time) == "integer" and time >= EARLIEST_MS and time <= LATEST_MS then return time end
    if type(time) ~= "number" or time ~= time or time < EARLIEST_MS or time > LATEST_MS then
      node:refuse("the timestamp must be a number of milliseconds since 1970, not " .. checks.show_private(time))
    end
    return math.floor(time)
  end
end

---Follows how long the input has been silent, in steps of the idle_ms values downstream.
---@param run neap.streams.Run
---@param part neap.streams.Input
---@param idle_limits integer[]
---@return function hear # to call for each message
local function watch_silence(run, part, idle_limits)
  local heard_ms = neap.now_ms()
  run:follow(function()
    if part.ended then return end
    local now_ms = neap.now_ms()
    for _, idle_ms in ipairs(idle_limits) do
      if idle_ms > part.silent_ms then
        if now_ms < heard_ms + idle_ms then return run:wake(heard_ms + idle_ms) end
        if run.timer ~= "caught up" then return run:wake(now_ms + (run.timer and Run.POLL_MS or 0)) end
        run:set(part, "silent_ms", idle_ms)
      end
    end
  end)
  return function()
    heard_ms = neap.now_ms()
    if part.silent_ms > 0 then
      run:set(part, "silent_ms", 0)
      run.must_advance = true
    end
  end
end

---@param node neap.streams.Node
---@param push neap.streams.Push
---@return fun(envelope: neap.Envelope)
local function without_watermark(node, push)
  local extract = time_extractor(node)
  if not extract and node.demand.arguments == 1 then
    return function(envelope) return push(envelope.value, UNREAD_KEY, 0, envelope) end
  elseif not extract and node.demand.arguments == 2 then
    return function(envelope) return push(envelope.value, envelope.key, 0, envelope) end
  elseif not extract then
    return function(envelope) return push(envelope.value, envelope.key, envelope.timestamp, envelope) end
  end
  return function(envelope)
    local value, key = envelope.value, envelope.key
    return push(value, key, value == nil and envelope.timestamp or extract(envelope, value, key), envelope)
  end
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@param ordinal integer # a graph may read one input more than once
---@param is_last boolean # of those times
---@return neap.streams.Input
function input.open(node, run, ordinal, is_last)
  local idle_limits = node.demand.idle_limits
  local partitions = run.context.container.model:partition_count(node.id)
  local saved = { highest = watermark.NONE }

  ---@class neap.streams.Input: neap.streams.Part
  ---@field present boolean # whether this task has a partition of it
  ---@field silent_ms integer
  ---@field boundary integer # until the watermark reaches this, the operators after it need not hear of it
  local part = { present = run.context.task.model.changelog_partition < partitions, ended = false, silent_ms = 0 }

  function part.read(idle_ms)
    if part.ended and run.final or not part.present then return watermark.ENDED end
    if idle_ms > 0 and part.silent_ms >= idle_ms then return watermark.IDLE end
    return saved.highest
  end

  if #idle_limits == 0 then
    function part.connect(push) return without_watermark(node, push) end
    return part
  end

  saved = run:keep(State.prefix("", "I") .. ordinal .. ":" .. node.id, saved)
  local extract = time_extractor(node)
  local hear = #idle_limits > 1 and part.present and watch_silence(run, part, idle_limits)

  local every_move, journal = node.demand.every_move, run.journal
  part.boundary = watermark.NONE

  function part.connect(push)
    return function(envelope)
      local value, key = envelope.value, envelope.key
      local timestamp = extract and value ~= nil and extract(envelope, value, key) or envelope.timestamp
      if hear then hear() end
      push(value, key, timestamp, envelope)
      -- Beside a timestamp function, a tombstone's time is from another clock, which in a backfill is far ahead.
      local highest = saved.highest
      if timestamp > highest and (value ~= nil or not extract) then
        if journal[1] == 0 then
          -- Run:set for a call's first change, in line, since most messages come here. Its entry mostly stands from
          -- the last message; saving overwrites it. The target comes last, in case a time-out interrupts this.
          if journal[3] ~= saved then
            journal[4], run.unsaved = "highest", true
            journal[3] = saved
          end
          journal[5] = highest
          journal[1] = 5
          saved.highest = timestamp
        else
          run:set(saved, "highest", timestamp)
        end
        if timestamp < part.boundary and is_last and not run.must_advance then return end -- Nothing can close.
        if timestamp >= part.boundary and not every_move then
          run:set(part, "boundary", watermark.next_boundary(node.demand, timestamp))
        end
        run:advance(envelope)
      elseif run.must_advance then
        run:advance(envelope)
      end
    end
  end
  return part
end

return input
