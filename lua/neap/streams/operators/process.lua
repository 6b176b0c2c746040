-- process: a script's object with timers. A message that is past an event timer is held until that has fired, so
-- their order does not depend on how far the other partitions have come. So is one that may have overtaken the message
-- which sets such a timer.
local neap = require "neap"
local native = require "neap.native"
local Agenda = require "neap.streams.agenda"
local checks = require "neap.streams.checks"
local failures = require "neap.streams.failures"
local functions = require "neap.streams.functions"
local Held = require "neap.streams.held"
local letters = require "neap.streams.letters"
local OperatorTime = require "neap.streams.operator_time"
local State = require "neap.streams.state"
local Timers = require "neap.streams.operators.timers"
local watermark = require "neap.streams.watermark"

local NEVER, NONE, ENDED, TOMBSTONE = Agenda.NEVER, watermark.NONE, watermark.ENDED, native.TOMBSTONE
local PATIENCE_MS = watermark.PATIENCE_MS
local MOST_ROUNDS = 100 -- At the end of the stream, as for a task's timers.

---@class neap.streams.Process: neap.streams.Part
---@field node neap.streams.Node
---@field run neap.streams.Run
---@field time neap.streams.OperatorTime
---@field sources neap.streams.Read # for their silence, which an operator with results to come does not pass on
---@field timers neap.streams.Timers
---@field held neap.streams.Held
---@field guard neap.streams.Guard
---@field rounds { count: integer, last: integer, leads_on: boolean } # of timers, once the stream has ended
---@field mark integer # event timers are due by this
---@field awaited fun(): integer
---@field in_order integer # no message that is earlier than this is still to come
---@field has_ended boolean
---@field call { key: any, time: integer?, headers: neap.streams.Headers, is_message: boolean? } # in progress
---@field apply neap.streams.Push
---@field on_timer fun(due: integer, name: string, time: integer)
local Process = {}
Process.__index = Process

---Once the stream has ended, whether the first event timer is to fire. A round is those that are set at its start,
---and another follows if one of them wrote to a store or set a timer other than itself.
---@return boolean
function Process:is_in_round()
  local run, rounds, agenda = self.run, self.rounds, self.timers.by_event
  if rounds.count == 0 or agenda.due > rounds.last and rounds.leads_on and rounds.count < MOST_ROUNDS then
    run:set(rounds, "count", rounds.count + 1)
    run:set(rounds, "last", agenda:last(checks.TIME_LIMIT_MS + 1))
    run:set(rounds, "leads_on", false)
  end
  return agenda.due <= rounds.last
end

---@param agenda neap.streams.Agenda
function Process:fire(agenda)
  local run, timers = self.run, self.timers
  local effects = self.has_ended and timers.others_set + native.count_writes(run.context)
  local time, name = timers:pop(agenda)
  if agenda == timers.by_clock then
    run:at(native.wall_ms(), self.guard, self.on_timer, time, name, native.wall_ms())
  else
    run:at(time, self.guard, self.on_timer, time, name, time)
  end
  if effects and effects ~= timers.others_set + native.count_writes(run.context) then
    run:set(self.rounds, "leads_on", true)
  end
end

---Fires the event timers that are due, and among them delivers the messages that waited.
---@param releases_all boolean
function Process:catch_up(releases_all)
  local run, timers, messages = self.run, self.timers.by_event, self.held.agenda
  while true do
    local fires = timers.due <= messages.due and timers.due ~= NEVER
      and (timers.due <= self.mark or self.has_ended and self:is_in_round())
    local releases = messages.due ~= NEVER
      and (releases_all or messages.due < timers.due and messages.due <= self.in_order)
    if not (fires or releases) or not run:spend() then return end
    if fires then self:fire(timers) else self.held:release_first() end
  end
end

function Process:set_alarms()
  local timers = self.timers
  if timers.by_clock.due ~= NEVER then self.run:wake(timers.by_clock.due) end
  if self.time.alarm and timers.by_event.due ~= NEVER then self.time.alarm(timers.by_event.due) end
end

function Process:advance()
  local run, by_clock = self.run, self.timers.by_clock
  local highest, mark, _, _, furthest = self.time:look(self:first_due() ~= NEVER)
  local is_silent = self.held.agenda.due ~= NEVER and select(3, self.sources(PATIENCE_MS)) >= PATIENCE_MS
  if highest == ENDED then mark = furthest end
  -- Held messages do not wait through a silence, and the timers before them must not be overtaken.
  if is_silent then mark = math.max(mark, furthest) end
  run:set(self, "mark", mark)
  if self.node.awaits then run:set(self, "in_order", math.max(mark, self.awaited())) end
  if self.has_ended ~= (highest == ENDED) then run:set(self, "has_ended", highest == ENDED) end
  self:catch_up(is_silent or highest == ENDED)

  -- These take turns with messages, as one may always be due.
  local now_ms = by_clock.due ~= NEVER and native.wall_ms() or NONE
  while by_clock.due <= now_ms and run.budget > 0 and run:spend() do self:fire(by_clock) end
  if self.timers.by_event.due <= mark or self.held.agenda.due ~= NEVER then self:catch_up(false) end
  self:set_alarms()
end

---@return integer
function Process:first_due()
  return math.min(self.timers.by_event.due, self.held.agenda.due)
end

---@param push neap.streams.Push
---@return fun(value: any, key: any)
function Process:emitter(push)
  local node, call = self.node, self.call
  return function(value, key)
    node:refuse(not call.time and "emit works only during the apply or on_timer that was given it")
    if key == nil then
      key = call.key
    elseif node.settings.keeps_key and call.is_message and State.pack_key(key) ~= State.pack_key(call.key) then
      node:refuse "it has keeps_key, and emits a message with another key; put partition_by after it instead"
    end
    if value == TOMBSTONE then value = nil end
    push(value, key, call.time, call.headers)
  end
end

---@param push neap.streams.Push
---@return neap.streams.Push
function Process:entry(push)
  local run, object, call, timers, held = self.run, self.node.functions[1], self.call, self.timers, self.held
  local emit = self:emitter(push)
  local apply, meta = functions.adapt(object, 4)
  local has_warned = false

  function self.apply(value, key, time, headers)
    call.key, call.time, call.headers, call.is_message, timers.firing = key, time, headers, true, nil
    if apply(value, key, emit, meta and meta(time, headers)) and not has_warned then
      has_warned = true
      neap.log.warn(self.node:say "apply returned a value, which goes nowhere; pass it on with emit(value)")
    end
    call.time, call.headers = nil, nil
  end
  function self.on_timer(_, name, time)
    self.node:refuse(not functions.has_on_timer(object) and "a timer is due, and its object has no on_timer")
    call.key, call.time, call.headers, call.is_message = State.unpack_key(name, 1), time, nil, false
    object:on_timer(State.unpack_key(name, 1), emit, { timestamp = time, headers = {} })
    call.time = nil
  end

  return function(value, key, time, headers)
    if self.rounds.count ~= 0 then run:set(self.rounds, "count", 0) end
    local place = held:place_of(value, key, time)
    if self:first_due() <= place or place > self.in_order then
      held:add(place, value, key, time, headers)
    else
      self.apply(value, key, time, headers)
    end
    if timers.by_event.due <= self.mark or held.agenda.due < timers.by_event.due then self:catch_up(false) end
    self:set_alarms()
  end
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Process
function Process.open(node, run)
  run:start_count(node.id)
  local self = setmetatable({
    node = node,
    run = run,
    time = OperatorTime.open(run, node),
    sources = watermark.of(run, node.sources),
    timers = Timers.open(run, node.id),
    rounds = run:keep(State.prefix(node.id, letters.TIMER_ROUNDS), { count = 0, last = NONE, leads_on = false }),
    mark = NONE,
    in_order = node.awaits and NONE or NEVER,
    has_ended = false,
    call = {},
    guard = failures.guard(run, node, function(time, name)
      local key = State.unpack_key(name, 1)
      return ("the timer of time %d and key %s"):format(time, native.private(key)), key, nil
    end),
  }, Process)
  self.awaited = self.time:awaited()
  self.context = self.timers:context(functions.has_on_timer(node.functions[1]))
  self.held = Held.open(run, node, node.id, function(...) return self.apply(...) end)

  function self.connect(push) return self:entry(push) end
  function self.earliest() return self.time:earliest(self:first_due()) end
  function self.read(idle_ms) return self.time:read(idle_ms, self.has_ended and NEVER or self:first_due()) end
  run:follow(function() self:advance() end)
  return self
end

return Process
