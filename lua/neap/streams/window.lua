-- The window operator: when windows close, and which messages come after that.
local neap = require "neap"
local native = require "neap.native"
local Agenda = require "neap.streams.agenda"
local failures = require "neap.streams.failures"
local late = require "neap.streams.late"
local panes = require "neap.streams.panes"
local partitioning = require "neap.streams.partitioning"
local State = require "neap.streams.state"
local watermark = require "neap.streams.watermark"

local NONE, ENDED, PATIENCE_MS, NEVER = watermark.NONE, watermark.ENDED, watermark.PATIENCE_MS, Agenda.NEVER

---@class neap.streams.Closed
---@field style string
---@field closed integer # windows that end by this take no more messages
---@field flushed integer # sessions that ended by this were sent early, and have left no trace
---@field made_up boolean? # only made-up times have moved `closed`

---@class neap.streams.Window: neap.streams.Part
---@field node neap.streams.Node
---@field run neap.streams.Run
---@field agenda neap.streams.Agenda
---@field saved neap.streams.Closed
---@field layout neap.streams.Layout
---@field guard neap.streams.Guard
---@field upstream neap.streams.Read
---@field follow function?
---@field alarm fun(time: integer)?
---@field draining boolean
---@field read neap.streams.Read # the watermark of its panes
local Window = {}
Window.__index = Window

---@param node neap.streams.Node
---@param run neap.streams.Run
---@param agenda neap.streams.Agenda
---@return neap.streams.Closed
local function restore(node, run, agenda)
  local spec = node.settings
  local style = ("%s windows in %s time"):format(spec.kind == "session" and "session" or "aligned", spec.time)
  local saved = run:keep(State.prefix(node.id, "W"), { style = style, closed = NONE, flushed = NONE })
  if saved.style ~= style then
    node:refuse(agenda.due ~= NEVER
      and ("it still holds %s, which cannot become %s; give it a new id"):format(saved.style, style))
    saved.style, saved.closed, saved.flushed = style, NONE, NONE
  end
  if not saved.flushed then -- Format 1, in which one wrong clock could close all windows.
    if saved.closed > native.real_ms() + PATIENCE_MS + spec.length_ms then
      neap.log.warn(node:say(("its stored watermark, %d, is in the future, and is dropped"):format(saved.closed)))
      saved.closed = NONE
    end
    saved.flushed = saved.closed
  end
  return saved
end

---@return boolean
function Window:sources_have_ended()
  for _, source in ipairs(self.node.sources) do
    if not self.run.parts[source].ended then return false end
  end
  return true
end

---Sends the panes that end by `limit`.
---@param limit integer
---@param plausible integer # a pane that starts after this is a wrong clock's, and closes no other
function Window:drain(limit, plausible)
  local run, saved, context = self.run, self.saved, self.run.context
  run:set(self, "draining", true)
  if run.timer == "behind" and self.node.settings.time == "event" then return run:continue(0) end
  local take, emit, set_time = self.layout.take, self.guard.emit, native.set_time
  local finished = self.agenda:drain(limit, self:sources_have_ended() and math.huge or Agenda.BUDGET,
    function(time, name, value)
      local pane, key = take(time, name, value, limit)
      if not pane then return end
      if time > saved.closed and pane.start_ms <= plausible then run:set(saved, "closed", time) end
      set_time(context, time - 1)
      emit(pane, key, name)
    end)
  set_time(context, NONE)
  self.guard.finish()
  if limit == ENDED then run:set(saved, "flushed", saved.closed) end
  if not finished then return run:continue(0) end
  run:set(self, "draining", false)
end

---Where time stands for this window, less its grace.
---@param highest integer
---@param mark integer
---@param silent_ms integer
---@param real boolean
---@return integer
function Window:limit(highest, mark, silent_ms, real)
  local spec = self.node.settings
  if spec.time == "processing" then return neap.now_ms() - (spec.grace_ms or 0) end
  -- The window after this one waits for its panes.
  if self.follow then
    local furthest, allowance, are_real = self.follow(highest, silent_ms, real, spec.idle_ms or PATIENCE_MS)
    if furthest and are_real == real and self.agenda.due ~= NEVER then
      highest, mark = furthest, math.max(mark, furthest - allowance)
    end
  end
  return spec.grace_ms and highest ~= NONE and highest - spec.grace_ms or mark
end

-- An idle spell or the end of the stream sends all panes, but closes only as far as the last of them, so that later
-- messages can still open later windows.
function Window:advance()
  local run, saved, agenda, spec = self.run, self.saved, self.agenda, self.node.settings
  local highest, mark, silent_ms, real, furthest = self.upstream(spec.idle_ms or PATIENCE_MS)
  if spec.time == "processing" then real, furthest = true, NONE end
  if saved.made_up and real then
    run:set(saved, "closed", NONE)
    run:set(saved, "made_up", nil)
  end
  local limit = ENDED
  if highest ~= ENDED and silent_ms < (spec.idle_ms or ENDED) then
    limit = self:limit(highest, mark, silent_ms, real)
    if limit > saved.closed then
      if saved.closed == NONE and not real then run:set(saved, "made_up", true) end
      run:set(saved, "closed", limit)
    end
    limit = saved.closed
  end
  if agenda.due <= limit and agenda.due ~= NEVER then
    self:drain(limit, (furthest == NONE and native.real_ms() or furthest) + PATIENCE_MS)
  elseif self.draining then
    run:set(self, "draining", false)
  end
  if self.alarm and agenda.due ~= NEVER then self.alarm(agenda.due + (spec.grace_ms or 0)) end
end

---@param push neap.streams.Push
---@return neap.streams.Push
function Window:entry(push)
  local node, run, saved, agenda, alarm = self.node, self.run, self.saved, self.agenda, self.alarm
  local add, grace_ms, by_clock = self.layout.add, node.settings.grace_ms or 0, node.settings.time == "processing"
  local keyless = partitioning.keyless_problem(node, run, 2, "each task would make a pane of its own share")
  local set_aside, count_late = late.open(node, run)
  self.guard = failures.guard(run, node, push)

  return function(value, key, time, headers)
    if value == nil then return end
    if key == nil then node:refuse(keyless) end
    local missed = add(value, key, by_clock and neap.now_ms() or time, headers, by_clock and NONE or saved.closed)
    if missed == "all" then
      set_aside(value, key, time, headers, ("the windows that end by %d have closed"):format(saved.closed))
    elseif missed then
      count_late(time, ("those of its windows that end by %d have closed"):format(saved.closed))
    end
    if alarm and agenda.due ~= NEVER then alarm(agenda.due + grace_ms) end
  end
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Window
function Window.open(node, run)
  partitioning.expect_equal_counts(node, run)
  local spec, agenda = node.settings, Agenda.open(run, node.id, "D")
  local saved = restore(node, run, agenda)
  local self = setmetatable({
    node = node,
    run = run,
    agenda = agenda,
    saved = saved,
    layout = (spec.kind == "session" and panes.sessions or panes.aligned)(node, run.state, agenda, saved),
    upstream = watermark.of(run, node.time_sources),
    follow = node.demand.closes and #node.peers > 0 and watermark.follower(run, node) or nil,
    alarm = spec.time == "processing" and function(time) run:wake(time) end or watermark.alarm(run, node, run.POLL_MS),
    draining = false,
  }, Window)

  -- A pane's time is its last millisecond, so no pane to come is earlier than this. While there is one to come, only
  -- a reader with a shorter idle_ms stops waiting for it.
  function self.read(idle_ms)
    local highest, _, silent_ms, real = self.upstream(idle_ms)
    local mark = math.min(saved.closed, agenda.due - 1)
    real = real or spec.time == "processing"
    if agenda.due ~= NEVER then
      return mark, mark, self.draining and 0 or math.min(silent_ms, PATIENCE_MS - 1), real, mark
    end
    highest = highest == ENDED and ENDED or mark
    return highest, highest, silent_ms, real, mark
  end
  function self.connect(push) return self:entry(push) end
  run:follow(function() self:advance() end)
  return self
end

---Functions after a window see tables and stores as of a pane's time, which the task's watermark has long passed.
---@param run neap.streams.Run
function Window.hold_expiry(run)
  local windows = {}
  for node, part in pairs(run.parts) do
    if node.kind == "window" and node.settings.time == "event" then table.insert(windows, part) end
  end
  if #windows == 0 then return end
  local function hold()
    local earliest = ENDED
    for _, window in ipairs(windows) do
      local closed, due = window.saved.closed, window.agenda.due
      if closed ~= NONE or due ~= NEVER then earliest = math.min(earliest, closed, due - 1) end
    end
    native.hold_expiry(run.context, earliest)
  end
  hold()
  run:follow(hold)
end

return Window
