-- The rows that a graph's table had before, for a join_table that asks as of a message's time.
local Agenda = require "neap.streams.agenda"
local State = require "neap.streams.state"
local Timeline = require "neap.streams.timeline"

---@class neap.streams.Versions
---@field run neap.streams.Run
---@field rows neap.streams.Timeline # by the time at which each ended
---@field agenda neap.streams.Agenda
---@field are_needed boolean
---@field limits (fun(): integer)[] # each lookup's: the earliest time that it may yet ask for
local Versions = {}
Versions.__index = Versions

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Versions
function Versions.open(node, run)
  local self = setmetatable({
    run = run,
    rows = Timeline.open(run.state, State.prefix(node.id, "P")),
    agenda = Agenda.open(run, node.id, "p"),
    are_needed = #node.lookups > 0,
    limits = {},
  }, Versions)
  local function drop(time, name) run.state:set(self.rows:entry(name, time, 0), nil) end
  if self.are_needed or self.agenda.due ~= Agenda.NEVER then
    run:follow(function()
      local limit = Agenda.NEVER
      for _, limit_of in ipairs(self.limits) do limit = math.min(limit, limit_of()) end
      self.agenda:drain(limit, drop)
    end)
  end
  return self
end

---A change at `time` ends the version before it, and replaces those that are not before it.
---@param name string
---@param row neap.streams.Row? # the one that changes
---@param time integer
function Versions:add(name, row, time)
  if not row or row[2] >= time then
    row = nil
    for _, _, version, entry in self.rows:scan(name, time + 1, 0) do
      self.run.state:set(entry, nil)
      row = row or version[2] < time and version or nil
    end
  end
  if not row then return end
  self.run.state:set(self.rows:entry(name, time, 0), row)
  self.agenda:add(time, name)
end

---@param name string
---@param row neap.streams.Row? # the present one
---@param time integer
---@param or_earliest boolean # for a time before all versions
---@return neap.streams.Row?
function Versions:as_of(name, row, time, or_earliest)
  if row and row[2] <= time then return row end
  local _, _, version = self.rows:scan(name, time + 1, 0)()
  row = version or row
  if not row or row[2] <= time then return row end
  local was_deleted = self.rows:scan(name, math.mininteger, 0, time)() ~= nil
  return or_earliest and not was_deleted and row or nil
end

return Versions
