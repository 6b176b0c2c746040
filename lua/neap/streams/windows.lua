-- Window specs: plain descriptions that `stream:window` takes.
local native = require "neap.native"
local checks = require "neap.streams.checks"

local windows = {}

local OPTIONS = { time = true, grace_ms = true, idle_ms = true, late = true, emit = true }
local CALENDAR_OPTIONS = { zone = true }
for name in pairs(OPTIONS) do CALENDAR_OPTIONS[name] = true end
-- A message is folded into every hopping window that holds it.
local OVERLAP_LIMIT = 10000
-- No period is longer, however a zone's clocks were changed; and periods end on whole minutes.
local CALENDAR_HOURS, CALENDAR_STEP_MS = { hour = 2, day = 49, week = 8 * 24 + 1, month = 32 * 24 + 1 }, 60000

local Spec = { __name = "neap.WindowSpec" }

---@param options any
---@param known table<string, true>
---@return string? problem
local function check_options(options, known)
  local problem = checks.options(options, known)
  if problem or not options then return problem end
  if options.time ~= nil and options.time ~= "event" and options.time ~= "processing" then
    return "time must be 'event' or 'processing', not " .. checks.show(options.time)
  elseif options.emit ~= nil and options.emit ~= "final" and options.emit ~= "updates" then
    return "emit must be 'final' or 'updates', not " .. checks.show(options.emit)
  end
  return checks.patience(options)
end

---@param kind "tumbling"|"hopping"|"sliding"|"session"|"calendar"
---@param problem string? # with the durations
---@param length_ms number
---@param step_ms number
---@param options neap.WindowOptions?
---@return neap.WindowSpec
local function new_spec(kind, problem, length_ms, step_ms, options)
  problem = problem or check_options(options, kind == "calendar" and CALENDAR_OPTIONS or OPTIONS)
  if problem then error(("neap.%s: %s"):format(kind, problem), 3) end
  options = options or {}
  return setmetatable({
    kind = kind,
    length_ms = math.tointeger(length_ms),
    step_ms = math.tointeger(step_ms),
    time = options.time or "event",
    grace_ms = options.grace_ms and math.tointeger(options.grace_ms),
    idle_ms = options.idle_ms and math.tointeger(options.idle_ms),
    late = options.late,
    emit = options.emit or "final",
  }, Spec)
end

-- The parentheses below prevent tail calls, which would hide the script's line from `error`.

---Windows of `ms` that follow one another, aligned to 1970-01-01 UTC.
---@param ms integer
---@param options? neap.WindowOptions
---@return neap.WindowSpec
function windows.tumbling(ms, options)
  return (new_spec("tumbling", checks.duration("the length", ms, 1), ms, ms, options))
end

---Windows of `ms` that start every `step_ms`, aligned to 1970-01-01 UTC.
---@param ms integer
---@param step_ms integer
---@param options? neap.WindowOptions
---@return neap.WindowSpec
function windows.hopping(ms, step_ms, options)
  local problem = checks.duration("the length", ms, 1) or checks.duration("the step", step_ms, 1)
  if not problem and step_ms > ms then
    problem = ("a step of %d ms is longer than the window of %d ms, so messages would be left out"):format(step_ms, ms)
  elseif not problem and ms // step_ms > OVERLAP_LIMIT then
    problem = ("each message would be in %d windows, and the limit is %d; use a longer step")
      :format(ms // step_ms, OVERLAP_LIMIT)
  end
  return (new_spec("hopping", problem, ms, step_ms, options))
end

---Windows that last until a key has had no message for `gap_ms`.
---@param gap_ms integer
---@param options? neap.WindowOptions
---@return neap.WindowSpec
function windows.session(gap_ms, options)
  return (new_spec("session", checks.duration("the gap", gap_ms, 1), gap_ms, 1, options))
end

---A window for each distinct set of a key's messages that are at most `difference_ms` apart.
---@param difference_ms integer
---@param options? neap.WindowOptions
---@return neap.WindowSpec
function windows.sliding(difference_ms, options)
  local problem = checks.duration("the difference", difference_ms, 0)
  return (new_spec("sliding", problem, problem and 0 or difference_ms + 1, 1, options))
end

---The hours, days, weeks or months of a time zone.
---@param unit "hour"|"day"|"week"|"month"
---@param options? neap.CalendarOptions
---@return neap.WindowSpec
function windows.calendar(unit, options)
  local zone = type(options) == "table" and options.zone or nil
  local problem
  if not CALENDAR_HOURS[unit] then
    problem = "the unit must be 'hour', 'day', 'week' or 'month', not " .. checks.show(unit)
  elseif zone ~= nil and type(zone) ~= "string" then
    problem = "the zone must be a name such as 'Europe/Berlin', not " .. checks.show(zone)
  else
    problem = select(2, native.calendar(unit, zone))
  end
  local longest_ms = (CALENDAR_HOURS[unit] or 0) * 3600000
  local spec = new_spec("calendar", problem, longest_ms, CALENDAR_STEP_MS, options) --[[@as table]]
  spec.unit, spec.zone = unit, zone
  return spec
end

---@param value any
---@return boolean
function windows.is_spec(value)
  return getmetatable(value) == Spec
end

return windows
