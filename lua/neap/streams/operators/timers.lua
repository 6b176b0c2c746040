-- The timers of one `process`, and the Context whose scheduler sets them. The task's own would not do: its watermark
-- waits for the repartitions after the operator, which wait for these timers.
local Agenda = require "neap.streams.agenda"
local checks = require "neap.streams.checks"
local letters = require "neap.streams.letters"
local State = require "neap.streams.state"

local LIMIT_MS = checks.TIME_LIMIT_MS

---@class neap.streams.Timers
---@field run neap.streams.Run
---@field id string
---@field prefix string # by key, each timer's time and whether that is event time
---@field by_event neap.streams.Agenda
---@field by_clock neap.streams.Agenda
---@field firing string? # the name of the last to fire
---@field others_set integer # rises when an event timer is set, other than that one
local Timers = {}
Timers.__index = Timers

---@param run neap.streams.Run
---@param id string
---@return neap.streams.Timers
function Timers.open(run, id)
  return setmetatable({
    run = run,
    id = id,
    prefix = State.prefix(id, letters.TIMERS),
    by_event = Agenda.open(run, id, letters.EVENT_TIMERS),
    by_clock = Agenda.open(run, id, letters.CLOCK_TIMERS),
    others_set = 0,
  }, Timers)
end

---@param name string
function Timers:delete(name)
  local timer = self.run.state:get(self.prefix .. name)
  if not timer then return end
  self.run.state:set(self.prefix .. name, nil);
  (timer[2] and self.by_event or self.by_clock):remove(timer[1], name)
  self.run:count(self.id, -1)
end

---@param name string
---@param at_ms integer
---@param in_event_time boolean
function Timers:set(name, at_ms, in_event_time)
  self:delete(name)
  self.run.state:set(self.prefix .. name, { at_ms, in_event_time });
  (in_event_time and self.by_event or self.by_clock):add(at_ms, name)
  self.run:count(self.id, 1)
  if in_event_time and name ~= self.firing then self.others_set = self.others_set + 1 end
end

---Uses up an agenda's first timer.
---@param agenda neap.streams.Agenda
---@return integer time
---@return string name
function Timers:pop(agenda)
  local time, name = agenda:pop()
  self.run.state:set(self.prefix .. name, nil)
  self.run:count(self.id, -1)
  self.firing = name
  return time, name
end

---@param key any
---@return string
local function name_of(key)
  if key == nil then error("a timer needs a key, and this is nil", 3) end
  return State.pack_key(key)
end

---@param options any
---@return string? problem
local function check_options(options)
  if type(options) == "function" then return "the timers of a process are durable, so take no callback" end
  return checks.options(options, { time = true })
    or options and options.time ~= nil and options.time ~= "event" and options.time ~= "processing"
      and "a timer's time must be \"event\" or \"processing\""
    or nil
end

---Stands for `handle` in all but the given fields.
---@param handle any
---@param fields table
---@return any
local function override(handle, fields)
  return setmetatable(fields, {
    __index = function(_, name)
      local field = handle[name]
      if type(field) ~= "function" then return field end
      return function(self, ...) return field(self == fields and handle or self, ...) end
    end,
  })
end

---@param has_on_timer boolean
---@return neap.Context
function Timers:context(has_on_timer)
  local scheduler = {}

  function scheduler.schedule(own, key, at_ms, options)
    local problem = own ~= scheduler and "call schedule with a colon"
      or not has_on_timer and "a timer arrives at on_timer, and the object has no such method"
      or (not math.type(at_ms) or at_ms ~= at_ms)
        and "a timer's time must be in ms, not " .. checks.show_private(at_ms)
      or check_options(options)
    if problem then error(problem, 2) end
    at_ms = math.ceil(math.max(-LIMIT_MS, math.min(at_ms, LIMIT_MS)))
    self:set(name_of(key), at_ms, options ~= nil and options.time == "event")
  end

  function scheduler.delete(own, key)
    if own ~= scheduler then error("call delete with a colon", 2) end
    self:delete(name_of(key))
  end

  local context = self.run.context
  return override(context, { task = override(context.task, { scheduler = scheduler }) })
end

return Timers
