-- A graph's table by time, for a join_table that asks as of a message's time. A key has versions only from a change
-- until the watermark has left its last one behind; otherwise its row answers for it.
local native = require "neap.native"
local Agenda = require "neap.streams.agenda"
local checks = require "neap.streams.checks"
local letters = require "neap.streams.letters"
local State = require "neap.streams.state"
local Timeline = require "neap.streams.timeline"
local watermark = require "neap.streams.watermark"

local NEWEST = math.mininteger

---@class neap.streams.Versions
---@field node neap.streams.Node
---@field run neap.streams.Run
---@field timeline neap.streams.Timeline # by negated time, each a list of the value; an empty one for a delete
---@field first_prefix string # by key, the time of its earliest
---@field agenda neap.streams.Agenda
---@field are_needed boolean
---@field limits (fun(): integer)[] # each lookup's: the earliest time that it may yet ask for
local Versions = {}
Versions.__index = Versions

---Drops the versions before one that no lookup is earlier than, and that one too if it is the last.
---@param time integer
---@param name string
function Versions:expire(time, name)
  local state, timeline = self.run.state, self.timeline
  if not state:get(timeline:entry(name, -time, 0)) then return end
  local is_last = timeline:scan(name, NEWEST, 0)() == -time
  for _, _, _, entry in timeline:scan(name, is_last and -time or 1 - time, 0) do state:set(entry, nil) end
  state:set(self.first_prefix .. name, not is_last and time or nil)
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Versions
function Versions.open(node, run)
  local self = setmetatable({
    node = node,
    run = run,
    timeline = Timeline.open(run.state, State.prefix(node.id, letters.VERSIONS)),
    first_prefix = State.prefix(node.id, letters.FIRST_VERSIONS),
    agenda = Agenda.open(run, node.id, letters.VERSIONS_BY_TIME),
    are_needed = #node.lookups > 0,
    limits = {},
  }, Versions)
  local function expire(time, name) return self:expire(time, name) end
  if self.are_needed or self.agenda.due ~= Agenda.NEVER then
    run:follow(function()
      local limit = Agenda.NEVER
      for _, limit_of in ipairs(self.limits) do limit = math.min(limit, limit_of()) end
      self.agenda:drain(limit, expire)
    end)
  end
  return self
end

---@param name string
---@param value any
---@param time integer
function Versions:put(name, value, time)
  local state, first = self.run.state, self.run.state:get(self.first_prefix .. name)
  state:set(self.timeline:entry(name, -time, 0), { value })
  if not first or time < first then state:set(self.first_prefix .. name, time) end
  self.agenda:add(time, name)
end

---A message of a to_table takes its place by its time. Any other change builds on those before it, so it counts
---from no earlier than they do; but a delete or a wrong clock can have a time that is far ahead, and gives way.
---@param name string
---@param row neap.streams.Row? # the one that changes
---@param value any
---@param time integer
function Versions:add(name, row, value, time)
  if not self.run.state:get(self.first_prefix .. name) then
    if row then self:put(name, row[1], row[2]) elseif value == nil then return end
  end
  if native.time_is_made_up(self.run.context) then -- It cannot be compared, so it takes the place of the last.
    return self:put(name, value, -(self.timeline:scan(name, NEWEST, 0)() or checks.TIME_LIMIT_MS))
  end
  for negated, _, version, entry in self.timeline:scan(name, NEWEST, 0, -time - 1) do
    if version[1] ~= nil and -negated <= native.real_ms() + watermark.PATIENCE_MS + self.node.lead_ms then
      if value == nil or self.node.operator ~= "to_table" then time = -negated end
      break
    end
    self.run.state:set(entry, nil)
  end
  self:put(name, value, time)
end

---@param name string
---@param row neap.streams.Row? # the present one
---@param time integer
---@return neap.streams.Row? # the earliest, if the time is before all of them
function Versions:as_of(name, row, time)
  local first = self.run.state:get(self.first_prefix .. name)
  if not first then return row end
  local negated, _, version = self.timeline:scan(name, -math.max(time, first), 0)()
  return negated and version[1] ~= nil and { version[1], -negated } or nil
end

return Versions
