-- Messages that an operator keeps until the watermark lets them go on, in order of time.
local native = require "neap.native"
local Agenda = require "neap.streams.agenda"
local failures = require "neap.streams.failures"
local functions = require "neap.streams.functions"
local State = require "neap.streams.state"

---@class neap.streams.Held
---@field run neap.streams.Run
---@field id string # under which they are counted
---@field agenda neap.streams.Agenda
---@field saved { latest: integer }
---@field deliver fun(time: integer, name: string, message: table)
---@field guard neap.streams.Guard
local Held = {}
Held.__index = Held

---@param run neap.streams.Run
---@param id string
---@return neap.streams.Agenda
function Held.agenda_of(run, id)
  return Agenda.open(run, id, "h")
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
    agenda = Held.agenda_of(run, id),
    saved = run:keep(State.prefix(id, "H"), { latest = math.mininteger }),
    deliver = function(_, _, message)
      run:at(message.time, deliver, message.value, message.key, message.time, message.headers)
    end,
    guard = failures.guard(run, node, function(_, _, message)
      return ("the message of time %d and key %s"):format(message.time, native.private(message.key)),
        message.key, message.value
    end),
  }, Held)
end

---@param value any
---@param key any
---@param time integer
---@param headers neap.streams.Headers
function Held:add(value, key, time, headers)
  local run, saved = self.run, self.saved
  if value ~= nil and (time > saved.latest or self.agenda.due == Agenda.NEVER) then run:set(saved, "latest", time) end
  -- A tombstone has only its record's timestamp, which in a backfill is far ahead of the values' times.
  self.agenda:add(value == nil and math.min(time, saved.latest) or time, State.pack_time(run:next_serial()),
    { value = value, key = key, time = time, headers = functions.headers_to_keep(headers) })
  run:count(self.id, 1)
end

function Held:release_first()
  self.run:count(self.id, -1)
  self.guard(self.deliver, self.agenda:pop())
end

return Held
