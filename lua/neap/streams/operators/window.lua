-- The window operator: when windows close, and which messages come after that.
local neap = require "neap"
local native = require "neap.native"
local Agenda = require "neap.streams.agenda"
local failures = require "neap.streams.failures"
local late = require "neap.streams.late"
local letters = require "neap.streams.letters"
local OperatorTime = require "neap.streams.operator_time"
local panes = require "neap.streams.operators.panes"
local partitioning = require "neap.streams.partitioning"
local Sliding = require "neap.streams.operators.sliding"
local State = require "neap.streams.state"
local watermark = require "neap.streams.watermark"

local NONE, ENDED, PATIENCE_MS, NEVER = watermark.NONE, watermark.ENDED, watermark.PATIENCE_MS, Agenda.NEVER

---@class neap.streams.Closed
---@field style string
---@field closed integer # windows that end by this take no more messages
---@field flushed integer # sessions that ended by this were sent early, and have left no trace
---@field made_up boolean? # only made-up times have moved `closed`

---@alias neap.streams.SendPane fun(pane: neap.Pane, key: any, time: integer, is_final: boolean)

---@class neap.streams.Window: neap.streams.Part
---@field node neap.streams.Node
---@field run neap.streams.Run
---@field agenda neap.streams.Agenda
---@field saved neap.streams.Closed
---@field layout neap.streams.Layout
---@field guard neap.streams.Guard
---@field time neap.streams.OperatorTime
---@field alarm fun(time: integer)?
---@field send neap.streams.SendPane
---@field send_last fun(time: integer, name: string, total: any)
local Window = {}
Window.__index = Window

local LAYOUTS = { session = panes.sessions, sliding = Sliding.open }

---What cannot change while windows are open.
---@param node neap.streams.Node
---@return string
local function style_of(node)
  local spec = node.settings
  local windows = spec.kind == "session" and "session windows" or "aligned windows"
  if spec.kind == "sliding" then
    local with = Sliding.merge_of(node) and "with" or "without"
    windows = ("sliding windows of %d ms %s a merge"):format(spec.length_ms - 1, with)
  end
  return ("%s%s in %s time"):format(spec.fold == "top" and "the top of " or "", windows, spec.time)
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@param agenda neap.streams.Agenda
---@return neap.streams.Closed
local function restore(node, run, agenda)
  local spec, style = node.settings, style_of(node)
  local saved = run:keep(State.prefix(node.id, letters.WINDOW), { style = style, closed = NONE, flushed = NONE })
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

---Sends the last pane of a window.
---@param end_ms integer
---@param name string # its start and key
---@param total any
function Window:close(end_ms, name, total)
  self.guard(self.send_last, end_ms - 1, name, total)
end

---Sends the panes that end by `limit`.
---@param limit integer
---@param plausible integer # a pane that starts after this is a wrong clock's, and closes no other
function Window:drain(limit, plausible)
  local run, saved, take = self.run, self.saved, self.layout.take
  self.agenda:drain(limit, function(time, name, value)
    if take(time, name, value, limit) and time > saved.closed and State.unpack_time(name, 1) <= plausible then
      run:set(saved, "closed", time)
    end
  end)
  if limit == ENDED then run:set(saved, "flushed", saved.closed) end
end

---Where time stands for this window, less its grace.
---@param highest integer
---@param mark integer
---@return integer
function Window:limit(highest, mark)
  local spec = self.node.settings
  if spec.time == "processing" then return native.wall_ms() - (spec.grace_ms or 0) end
  return spec.grace_ms and highest ~= NONE and highest - spec.grace_ms or mark
end

-- An idle spell or the end of the stream sends all panes, but closes only as far as the last of them, so that later
-- messages can still open later windows.
function Window:advance()
  local run, saved, agenda, spec = self.run, self.saved, self.agenda, self.node.settings
  local highest, mark, silent_ms, real, furthest = self.time:look(agenda.due ~= NEVER)
  if spec.time == "processing" then real, furthest = true, NONE end
  if saved.made_up and real then
    run:set(saved, "closed", NONE)
    run:set(saved, "made_up", nil)
  end
  local limit = ENDED
  if highest ~= ENDED and silent_ms < (spec.idle_ms or ENDED) then
    limit = self:limit(highest, mark)
    if limit > saved.closed then
      if saved.closed == NONE and not real then run:set(saved, "made_up", true) end
      run:set(saved, "closed", limit)
    end
    limit = saved.closed
  end
  if agenda.due <= limit and agenda.due ~= NEVER then
    self:drain(limit, (furthest == NONE and native.real_ms() or furthest) + PATIENCE_MS)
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
  local update = node.settings.emit == "updates" and self.layout.update
  local context, set_time, is_top = run.context, native.set_time, node.settings.fold == "top"

  function self.send(pane, key, time, is_final)
    if update then pane.final = is_final end
    if is_top then pane.value = pane.value[1] end
    local in_hand = set_time(context, time)
    push(pane, key, time, nil)
    set_time(context, in_hand)
  end
  function self.send_last(time, name, total)
    local pane = { start_ms = State.unpack_time(name, 1), end_ms = time + 1, value = total }
    return self.send(pane, State.unpack_key(name, 9), time, true)
  end

  return function(value, key, time, headers)
    if value == nil then return end
    if key == nil then node:refuse(keyless) end
    local at, closed = time, saved.closed
    if by_clock then at, closed = native.wall_ms(), NONE end
    local missed = add(value, key, at, headers, closed)
    if update and missed ~= "all" then update(key, at, closed) end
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
  local spec, agenda = node.settings, Agenda.open(run, node.id, letters.PANES)
  local saved = restore(node, run, agenda)
  local self = setmetatable({
    node = node,
    run = run,
    agenda = agenda,
    saved = saved,
    time = OperatorTime.open(run, node),
    guard = failures.guard(run, node, function(time, name)
      local key = State.unpack_key(name, 9)
      return ("the pane from %d to %d of key %s"):format(State.unpack_time(name, 1),
        spec.kind == "sliding" and time or time + 1, native.private(key)), key
    end),
  }, Window)
  self.alarm = spec.time == "processing" and function(time) run:wake(time) end or self.time.alarm
  self.layout = (LAYOUTS[spec.kind] or panes.aligned)(node, run, self)

  -- A pane's time is its last millisecond, so no pane to come is earlier than this. While there is one to come, only
  -- a reader with a shorter idle_ms stops waiting for it.
  function self.read(idle_ms)
    local highest, _, silent_ms, real = self.time.upstream(idle_ms)
    local mark = math.min(saved.closed, agenda.due - 1)
    real = real or spec.time == "processing"
    if agenda.due ~= NEVER then
      return mark, mark, math.min(silent_ms, PATIENCE_MS - 1), real, mark
    end
    highest = highest == ENDED and ENDED or mark
    return highest, highest, silent_ms, real, mark
  end
  if spec.time == "event" then
    function self.earliest()
      return saved.closed == NONE and agenda.due == NEVER and NEVER or math.min(saved.closed, agenda.due - 1)
    end
  end
  function self.connect(push) return self:entry(push) end
  run:follow(function() self:advance() end)
  return self
end

return Window
