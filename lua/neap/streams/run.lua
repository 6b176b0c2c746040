-- What the operators of one task share: the current call, their state, and one timer.
--
-- The runtime undoes the store writes of a call that raises, but knows nothing of Lua's tables. So operators change
-- what they keep in memory through `set`, which journals it, and the next call starts by undoing an unfinished
-- journal. Watermarks move with nearly every message; they reach the store only before a checkpoint.
local neap = require "neap"

local TIMER = "__neap.streams"
local NEVER = math.maxinteger
local WARN_EVERY_MS = 10000

---An operator that has a watermark or state.
---@class neap.streams.Part
---@field read neap.streams.Read # the watermark of what it emits
---@field connect fun(push: neap.streams.Push): ... # given its next operator, returns the entries for its sides
---@field ended boolean? # inputs and repartitions: this run will read no more from it

---@class neap.streams.Run
---@field context neap.Context
---@field state neap.streams.State
---@field parts table<neap.streams.Node, neap.streams.Part>
---@field collector neap.Collector
---@field coordinator neap.Coordinator
---@field final boolean? # once an input has ended: whether that is the end of the stream, or only of this run
---@field unsettled boolean # some operator has work left, so the next message settles even if it moves no watermark
---@field timer "caught up"|"behind"|false # during a timer's call, where the task stands
---@field envelope neap.Envelope? # during a settle that follows an input's message, that message
---@field failed_panes table<string, string>? # see failures.lua
---@field journaled integer
---@field unsaved boolean # what `keep` gave has changed since the last checkpoint
---@field private journal any[]
---@field private wake_ms integer
---@field private saved table<string, table>
---@field private followers function[]
local Run = {}
Run.__index = Run

-- How soon to look again for the task to have caught up.
Run.POLL_MS = 100

---@param context neap.Context
---@param state neap.streams.State? # nil for a graph that keeps none
---@return neap.streams.Run
function Run.new(context, state)
  return setmetatable({
    context = context,
    state = state,
    parts = {},
    unsettled = true,
    timer = false,
    journaled = 0,
    journal = {},
    wake_ms = NEVER,
    unsaved = false,
    saved = {},
    followers = {},
  }, Run)
end

---@param target table
---@param field any
---@param value any
function Run:set(target, field, value)
  local journal, count = self.journal, self.journaled
  journal[count + 1], journal[count + 2], journal[count + 3] = target, field, target[field]
  self.journaled = count + 3
  target[field] = value
end

---Starts a call.
---@param collector neap.Collector
---@param coordinator neap.Coordinator
function Run:begin(collector, coordinator)
  self.collector, self.coordinator = collector, coordinator
  if self.journaled > 0 then self:undo() end
end

---Ends a call that succeeded.
function Run:commit()
  self.journaled, self.unsaved, self.timer, self.failed_panes = 0, true, false, nil
end

function Run:undo()
  local journal = self.journal
  for i = self.journaled - 2, 1, -3 do
    journal[i][journal[i + 1]] = journal[i + 2]
  end
  -- If it was the timer's call that raised, the timer may be gone.
  self.journaled, self.wake_ms, self.timer, self.unsettled = 0, NEVER, false, true
end

---A table that is stored with each checkpoint.
---@generic T: table
---@param key string
---@param initial T
---@return T
function Run:keep(key, initial)
  self.saved[key] = self.state:get(key) or initial
  return self.saved[key]
end

function Run:save()
  if self.journaled > 0 then self:undo() end
  if not self.unsaved then return end
  for key, value in pairs(self.saved) do
    self.state:set(key, value)
  end
  self.unsaved = false
end

---Has `advance` called whenever a watermark may have moved, after all that was added before it.
---@param advance function
function Run:follow(advance)
  table.insert(self.followers, advance)
end

---Lets each operator, from upstream to downstream, act on its watermark.
---@param envelope neap.Envelope?
function Run:settle(envelope)
  if self.unsettled then self:set(self, "unsettled", false) end
  self.envelope = envelope
  local followers = self.followers
  for i = 1, #followers do
    followers[i]()
  end
end

---Asks for a settle by `at_ms`. A follower asks again in each settle, for as long as it needs one.
---@param at_ms integer
function Run:wake(at_ms)
  if at_ms >= self.wake_ms then return end
  self:set(self, "wake_ms", at_ms)
  self.context.task.scheduler:schedule(TIMER, at_ms, function(collector, coordinator)
    self:begin(collector, coordinator)
    self:set(self, "wake_ms", NEVER)
    self.timer = coordinator:is_caught_up() and "caught up" or "behind"
    self:settle()
    self:commit()
  end)
end

---Asks for a settle after the next message, or after `delay_ms` if none comes. Under a backlog only messages
---make progress, so that the output does not depend on the wall clock.
---@param delay_ms integer
function Run:continue(delay_ms)
  self.unsettled = true
  self:wake(neap.now_ms() + (self.timer == "behind" and Run.POLL_MS or delay_ms))
end

---Makes a function that counts an event in a metric and logs it, but not more than once in ten seconds.
---@param node neap.streams.Node
---@param metric string
---@return fun(format: string, ...: any)
function Run:reporter(node, metric)
  local counter = self.context.task.metrics:counter(metric, { operator = node.id })
  local quiet_until_ms, unlogged = math.mininteger, 0
  return function(format, ...)
    counter:inc()
    local now_ms = neap.now_ms()
    if now_ms < quiet_until_ms then
      unlogged = unlogged + 1
      return
    end
    local more = unlogged > 0 and (" (and %d more since the last warning)"):format(unlogged) or ""
    neap.log.warn(node:say(format:format(...) .. more))
    quiet_until_ms, unlogged = now_ms + WARN_EVERY_MS, 0
  end
end

return Run
