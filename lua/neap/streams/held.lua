-- Messages that an operator keeps until the watermark lets them go on, in order of time.
local native = require "neap.native"
local Agenda = require "neap.streams.agenda"
local failures = require "neap.streams.failures"
local functions = require "neap.streams.functions"
local letters = require "neap.streams.letters"
local State = require "neap.streams.state"
local watermark = require "neap.streams.watermark"

---@class neap.streams.Held
---@field run neap.streams.Run
---@field id string # under which they are counted
---@field agenda neap.streams.Agenda
---@field last_prefix string? # by key, the place and name of its last message
---@field lead_ms integer
---@field plausible integer
---@field deliver fun(time: integer, name: string, message: table)
---@field guard neap.streams.Guard
local Held = {}
Held.__index = Held

---@param run neap.streams.Run
---@param id string
---@return neap.streams.Agenda
function Held.agenda_of(run, id)
  return Agenda.open(run, id, letters.HELD)
end

---@param run neap.streams.Run
---@param node neap.streams.Node
---@param id string # under which they are stored
---@param deliver neap.streams.Push
---@return neap.streams.Held
function Held.open(run, node, id, deliver)
  return setmetatable({
    run = run,
    id = node.id,
    lead_ms = node.lead_ms,
    plausible = math.mininteger,
    agenda = Held.agenda_of(run, id),
    last_prefix = node.parents[1].has_value_times and State.prefix(id, letters.LAST_HELD) or nil,
    deliver = function(_, _, message)
      run:at(message.time, deliver, message.value, message.key, message.time, message.headers)
    end,
    guard = failures.guard(run, node, function(_, _, message)
      return ("the message of time %d and key %s"):format(message.time, native.private(message.key)),
        message.key, message.value
    end),
  }, Held)
end

---@return integer # a time past this is a wrong clock's
function Held:look_at_clock()
  self.plausible = native.real_ms() + watermark.PATIENCE_MS + self.lead_ms
  return self.plausible
end

---Where a message stands among the others. Where values have times of their own, a tombstone's timestamp is on another
---clock, and in a backfill far ahead. So it only keeps its place behind its key's messages, as a wrong clock's does.
---@param value any
---@param key any
---@param time integer
---@return integer
function Held:place_of(value, key, time)
  local is_ahead = time > self.plausible and time > self:look_at_clock()
  if not is_ahead and (value ~= nil or not self.last_prefix) then return time end
  local last = self.last_prefix and self.run.state:get(self.last_prefix .. State.pack_key(key))
  return last and last[1] or math.mininteger
end

---@param place integer
---@param value any
---@param key any
---@param time integer
---@param headers neap.streams.Headers
function Held:add(place, value, key, time, headers)
  local run, name = self.run, State.pack_time(self.run:next_serial())
  if self.last_prefix and place >= self:place_of(nil, key, time) then
    run.state:set(self.last_prefix .. State.pack_key(key), { place, name })
  end
  self.agenda:add(place, name, { value = value, key = key, time = time, headers = functions.headers_to_keep(headers) })
  run:count(self.id, 1)
end

function Held:release_first()
  local state, place, name, message = self.run.state, self.agenda:pop()
  local entry = self.last_prefix and self.last_prefix .. State.pack_key(message.key)
  if entry and (state:get(entry) or {})[2] == name then state:set(entry, nil) end
  self.run:count(self.id, -1)
  self.guard(self.deliver, place, name, message)
end

return Held
