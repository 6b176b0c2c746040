-- What the operators of one task share: the current call, their state, and one timer.
--
-- A call's writes and sends wait in memory until it returns, and nothing else runs meanwhile. So it has a budget of
-- results, and work beyond that goes on in further calls, or steps, which the core makes before the next message.
--
-- The runtime undoes a call's store writes and sends, even after the call has returned, but knows nothing of Lua's
-- tables. So operators change what they keep in memory through `set`, which journals it. The host marks the journal
-- when it learns the call's fate, and the next call starts by rolling back an undone one. What changes with nearly
-- every message reaches the store only before a checkpoint.
local neap = require "neap"
local native = require "neap.native"
local letters = require "neap.streams.letters"
local metrics = require "neap.streams.metrics"
local State = require "neap.streams.state"

local TIMER = "__neap.streams"
local NEVER = math.maxinteger
local WARN_EVERY_MS = 10000

-- A journal holds two indexes, and then a target, a field and its old value for each change. They are the index of the
-- last entry of the call in progress, and that of a call that was undone; 0 if there is none.
local OPEN <const>, UNDONE <const> = 1, 2

---An operator that has a watermark or state.
---@class neap.streams.Part
---@field connect fun(push: neap.streams.Push): ... # given its next operator, returns the entries for its sides
---@field ended boolean? # inputs and repartitions: this run will read no more from it
---@field read neap.streams.Read? # if it holds results back: their watermark
---@field earliest (fun(): integer)? # and the earliest time that one can have
---@field first_held (fun(): integer)? # behind its gate
---@field rows neap.streams.Rows? # if it keeps a table
---@field context neap.Context? # for its object, if that is not the task's

---@class neap.streams.Run
---@field context neap.Context
---@field state neap.streams.State
---@field parts table<neap.streams.Node, neap.streams.Part>
---@field collector neap.Collector
---@field coordinator neap.Coordinator
---@field final boolean? # once an input has ended: whether that is the end of the stream, or only of this run
---@field must_advance boolean # an operator has work left for the next message, even if that moves no watermark
---@field is_behind boolean # this is a timer's call, and the task has a backlog
---@field budget integer # what this call has left
---@field entries table<string, integer> # by id, how many rows, panes, messages and timers each operator stores
---@field envelope neap.Envelope? # during an advance for an input's message, that message
---@field has_several_operators boolean # for which a message can be late
---@field failed table<string, string>? # see failures.lua
---@field is_repeating boolean? # the call has asked to be made again without those
---@field failed_in neap.streams.Node? # where one has failed in this call
---@field unsaved boolean # what `keep` gave has changed since the last checkpoint
---@field turns neap.streams.Turns? # if it has state, and messages may run ahead
---@field ahead table<neap.Envelope, true> # see there
---@field journal any[]
---@field private wake_ms integer
---@field private saved table<string, table>
---@field private own { serial: integer, is_paused: boolean? }
---@field private followers function[]
---@field private resumes function[] # from downstream to upstream
local Run = {}
Run.__index = Run

-- How soon to look again for the task to have caught up.
Run.POLL_MS = 100
-- In results, and not in time, so that the steps are the same in each run.
Run.BUDGET = 1000

---@param context neap.Context
---@param state neap.streams.State? # nil for a graph that keeps none
---@return neap.streams.Run
function Run.new(context, state)
  local journal = { 0, 0 }
  if state then native.set_journal(context, journal) end
  local self = setmetatable({
    context = context,
    state = state,
    parts = {},
    ahead = setmetatable({}, { __mode = "k" }),
    must_advance = true,
    is_behind = false,
    budget = Run.BUDGET,
    journal = journal,
    wake_ms = NEVER,
    unsaved = false,
    saved = {},
    followers = {},
    resumes = {},
  }, Run)
  if not state then return self end
  self.entries = self:keep(State.prefix("", letters.ENTRY_COUNTS), {})
  self.own = self:keep(State.prefix("", letters.RUN), { serial = 0 })
  if self.own.is_paused then self:pause() end
  return self
end

---@param target table
---@param field any
---@param value any
function Run:set(target, field, value)
  local journal = self.journal
  local last = journal[OPEN]
  if last == 0 then last, self.unsaved = UNDONE, true end
  journal[last + 1], journal[last + 2], journal[last + 3] = target, field, target[field]
  journal[OPEN] = last + 3
  target[field] = value
end

---Rolls back the last call, if the runtime undid it. A time-out may interrupt this, so it can be repeated.
function Run:roll_back()
  local journal = self.journal
  if journal[UNDONE] == 0 then return end
  for i = journal[UNDONE] - 2, UNDONE + 1, -3 do
    journal[i][journal[i + 1]] = journal[i + 2]
  end
  -- If the timer's own call was skipped, the timer is gone.
  self.wake_ms, self.is_behind, self.must_advance = NEVER, false, true
  journal[UNDONE] = 0
end

---Starts a call.
---@param collector neap.Collector
---@param coordinator neap.Coordinator
function Run:begin(collector, coordinator)
  self.collector = collector
  self.coordinator = coordinator -- Last, as it tells that both are known. A task's never change.
  self.budget = Run.BUDGET
  self:roll_back()
  if not self.is_repeating then self.failed = nil end
  self.is_repeating = nil
end

---@private
function Run:repeat_if_failed()
  if not self.failed_in then return end
  self.is_repeating = true
  native.begin_again()
end

---Ends a call, which the runtime may yet undo.
function Run:finish()
  self:repeat_if_failed()
  self.is_behind = false
  if self.failed then self:set(self, "failed", nil) end
end

---Calls `fn` with another time in hand, which its lookups and sends then have.
---@param time integer
---@param fn function
---@param ... any
function Run:at(time, fn, ...)
  local in_hand = native.set_time(self.context, time, true)
  fn(...)
  native.set_time(self.context, in_hand, true)
end

---@return integer # greater than any before it in this task
function Run:next_serial()
  self:set(self.own, "serial", self.own.serial + 1)
  return self.own.serial
end

---@param id string
---@param change integer
function Run:count(id, change)
  self:set(self.entries, id, self.entries[id] + change)
end

---Starts the count of an operator's entries, with those of one kind that it stored before they were counted.
---@param id string
---@param letter string?
function Run:start_count(id, letter)
  if self.entries[id] then return end
  local count = 0
  if letter then
    for _ in self.state:range(State.bounds(id, letter)) do count = count + 1 end
  end
  self:set(self.entries, id, count)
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
  self:roll_back()
  if not self.unsaved then return end
  for key, value in pairs(self.saved) do
    self.state:set(key, value)
  end
  self:set(self, "unsaved", false)
end

---Has `follower` called whenever a watermark may have moved, after all that was added before it.
---@param follower function
function Run:follow(follower)
  table.insert(self.followers, follower)
end

---@param resume function # does what an operator has left undone, as far as the budget goes
function Run:on_step(resume)
  table.insert(self.resumes, 1, resume)
end

---Takes one result from the budget. If there is none left, the caller must leave its work where a step will find it.
---@return boolean
function Run:spend()
  self.budget = self.budget - 1
  if self.budget >= 0 then return true end
  if not self.own.is_paused then self:pause() end
  return false
end

---@return boolean # work is left for a step
function Run:is_paused()
  return self.own.is_paused == true
end

---Asks for a step.
function Run:pause()
  self:set(self.own, "is_paused", true)
  native.continue(self.context.task.scheduler, function(collector, coordinator)
    self:begin(collector, coordinator)
    self:set(self.own, "is_paused", nil)
    for _, resume in ipairs(self.resumes) do resume() end
    self:advance()
    self:finish()
  end)
end

---Lets each operator, from upstream to downstream, act on its watermark. None hears of it while one before it has
---results left to send.
---@param envelope neap.Envelope?
function Run:advance(envelope)
  if self.must_advance then self:set(self, "must_advance", false) end
  self.envelope = envelope
  local followers, own = self.followers, self.own
  for i = 1, #followers do
    if own.is_paused then return end
    followers[i]()
    if self.failed_in then self:repeat_if_failed() end
  end
end

---Asks for an advance by `at_ms`. A follower asks again in each advance, for as long as it needs one.
---@param at_ms integer
function Run:wake(at_ms)
  if at_ms >= self.wake_ms then return end
  self:set(self, "wake_ms", at_ms)
  self.context.task.scheduler:schedule(TIMER, at_ms, function(collector, coordinator)
    self:begin(collector, coordinator)
    self:set(self, "wake_ms", NEVER)
    self.is_behind = not coordinator:is_caught_up()
    self:advance()
    self:finish()
  end)
end

---Asks for an advance after the next message, or after `delay_ms` if none comes. Under a backlog only messages
---make progress, so that the output does not depend on the wall clock.
---@param delay_ms integer
function Run:advance_soon(delay_ms)
  self.must_advance = true
  self:wake(native.wall_ms() + (self.is_behind and Run.POLL_MS or delay_ms))
end

---Makes a function that counts an event in a metric and logs it, but not more than once in ten seconds.
---@param node neap.streams.Node
---@param metric string
---@return fun(format: string, ...: any)
function Run:reporter(node, metric)
  local counter = self.context.task.metrics:counter(metric, { operator = metrics.printable(node.id) })
  local quiet_until_ms, unlogged = math.mininteger, 0
  return function(format, ...)
    counter:inc()
    local now_ms = native.wall_ms()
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
