-- The window operator: when windows close, and what becomes of a message that comes after that.
local neap = require "neap"
local Agenda = require "neap.streams.agenda"
local failures = require "neap.streams.failures"
local panes = require "neap.streams.panes"
local State = require "neap.streams.state"
local watermark = require "neap.streams.watermark"

local NONE, IDLE, ENDED = watermark.NONE, watermark.IDLE, watermark.ENDED

local window = {}

---Windows that end by `closed` take no more messages. An idle spell or the end of the stream moves it only to
---the end of the last pane sent, so that later messages can still open later windows.
---@param node neap.streams.Node
---@param run neap.streams.Run
---@param agenda neap.streams.Agenda
---@return { closed: integer }
local function restore(node, run, agenda)
  local spec = node.settings
  local style = ("%s windows in %s time"):format(spec.kind == "session" and "session" or "aligned", spec.time)
  local saved = run:keep(State.prefix(node.id, "W"), { style = style, closed = NONE })
  if saved.style ~= style then
    node:refuse(agenda.due ~= Agenda.NEVER
      and ("it still holds %s, which cannot become %s; give it a new id"):format(saved.style, style))
    saved.style, saved.closed = style, NONE
  end
  return saved
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return fun(value: any, key: any, timestamp: integer, headers: neap.streams.Headers, closed: integer)
local function late_handler(node, run)
  local report, output = run:reporter(node, "neap_streams_late_messages_total"), node.settings.late
  local advice = output and ("it went to '%s'"):format(output) or "it was dropped; see the options grace_ms and late"
  return function(value, key, timestamp, headers, closed)
    if output then
      run.collector:send(output, key, value, { timestamp = timestamp >= 0 and timestamp or nil, headers = headers })
    end
    report("a message of time %d is late, as the windows that end by %d have closed; %s", timestamp, closed, advice)
  end
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return boolean
local function sources_have_ended(node, run)
  for _, source in ipairs(node.sources) do
    if not run.parts[source].ended then return false end
  end
  return true
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function window.open(node, run)
  local grace_ms, idle_ms = node.settings.grace_ms, node.settings.idle_ms
  local by_clock = node.settings.time == "processing"
  local upstream = watermark.upstream(run, node)
  local agenda = Agenda.open(run, node.id, "D")
  local saved = restore(node, run, agenda)
  local layout = (node.settings.kind == "session" and panes.sessions or panes.aligned)(node, run.state, agenda)
  local part = { draining = false }
  ---@type neap.streams.Guard
  local guard

  -- A pane's timestamp is its last millisecond, so no pane to come is earlier than this.
  function part.read(reader_idle_ms)
    local mark = upstream(reader_idle_ms)
    if mark >= IDLE and not part.draining then return mark end
    return math.min(saved.closed, agenda.due - 1)
  end

  local function close(time, name, value)
    local pane, key = layout.take(time, name, value)
    if not pane then return end
    if time > saved.closed then run:set(saved, "closed", time) end
    guard.emit(pane, key, name)
  end

  ---@param limit integer
  local function drain(limit)
    run:set(part, "draining", true)
    if run.timer == "behind" and not by_clock then return run:continue(0) end
    local is_last_chance = limit == ENDED or sources_have_ended(node, run)
    local finished = agenda:drain(limit, is_last_chance and math.huge or Agenda.BUDGET, close)
    guard.finish()
    if not finished then return run:continue(0) end
    run:set(part, "draining", false)
  end

  run:follow(function()
    local limit = upstream(idle_ms)
    if limit < IDLE then
      if by_clock then limit = neap.now_ms() end
      if limit ~= NONE and limit - grace_ms > saved.closed then run:set(saved, "closed", limit - grace_ms) end
      limit = saved.closed
    end
    if agenda.due <= limit and agenda.due ~= Agenda.NEVER then
      drain(limit)
    elseif part.draining then
      run:set(part, "draining", false)
    end
    if by_clock and agenda.due ~= Agenda.NEVER then run:wake(agenda.due + grace_ms) end
  end)

  function part.connect(push)
    guard = failures.guard(run, node, push)
    local add, on_late = layout.add, late_handler(node, run)
    if by_clock then
      return function(value, key, _, headers)
        add(value, key, neap.now_ms(), headers, NONE)
        run:wake(agenda.due + grace_ms)
      end
    end
    return function(value, key, timestamp, headers)
      if not add(value, key, timestamp, headers, saved.closed) then
        on_late(value, key, timestamp, headers, saved.closed)
      end
    end
  end

  return part
end

return window
