-- An operator's entries in order of the time at which they fall due. The earliest time is kept in memory, so
-- finding that nothing is due costs one comparison, and finding what is due costs one seek for each.
local State = require "neap.streams.state"

local pack_time, unpack_time = State.pack_time, State.unpack_time

---@class neap.streams.Agenda
---@field run neap.streams.Run
---@field prefix string
---@field beyond string # after its last key
---@field due integer # nothing falls due before this
local Agenda = { NEVER = math.maxinteger }
Agenda.__index = Agenda

---@param run neap.streams.Run
---@param id string
---@param letter string
---@return neap.streams.Agenda
function Agenda.open(run, id, letter)
  local prefix, beyond = State.bounds(id, letter)
  local first = run.state:range(prefix, beyond)()
  local due = first and unpack_time(first, #prefix + 1) or Agenda.NEVER
  return setmetatable({ run = run, prefix = prefix, beyond = beyond, due = due }, Agenda)
end

---What the keys of entries that fall due at `time` start with. Whoever writes one calls `expect`.
---@param time integer
---@return string
function Agenda:prefix_at(time)
  return self.prefix .. pack_time(time)
end

---@param time integer
function Agenda:expect(time)
  if time < self.due then self.run:set(self, "due", time) end
end

---@param time integer
---@param name string
---@param value any
function Agenda:add(time, name, value)
  self.run.state:set(self.prefix .. pack_time(time) .. name, value or true)
  self:expect(time)
end

---The time of the first entry from `time` on.
---@param time integer
---@return integer
function Agenda:first_from(time)
  local key = self.run.state:range(self:prefix_at(time), self.beyond)()
  return key and unpack_time(key, #self.prefix + 1) or Agenda.NEVER
end

---A store seeks only forwards, so this halves the range.
---@param beyond integer # a time that no entry has reached
---@return integer
function Agenda:last(beyond)
  local last = self.due
  while last < beyond - 1 do
    local middle = last + (beyond - last) // 2
    if self:first_from(middle) ~= Agenda.NEVER then last = middle else beyond = middle end
  end
  return last
end

---@param time integer
---@param name string
function Agenda:remove(time, name)
  self.run.state:set(self:prefix_at(time) .. name, nil)
  if time == self.due then self.run:set(self, "due", self:first_from(time)) end
end

---Removes the first entry, for a caller that takes turns between agendas.
---@return integer time
---@return string name
---@return any value
function Agenda:pop()
  local key, value = self.run.state:range(self:prefix_at(self.due), self.beyond)()
  ---@cast key string
  local time, name = self.due, key:sub(#self.prefix + 9)
  self:remove(time, name)
  return time, name, value
end

---Removes and visits the entries due by `limit`, earliest first, for as long as the call has room. A visitor may
---add later ones.
---@param limit integer
---@param visit fun(time: integer, name: string, value: any)
function Agenda:drain(limit, visit)
  if self.due > limit or self.due == Agenda.NEVER then return end
  local run, time_at = self.run, #self.prefix + 1
  for key, value in run.state:range(self:prefix_at(self.due), self.beyond) do
    local time = unpack_time(key, time_at)
    if time ~= self.due then run:set(self, "due", time) end
    if time > limit or not run:spend() then return end
    run.state:set(key, nil)
    visit(time, key:sub(time_at + 8), value)
  end
  run:set(self, "due", Agenda.NEVER)
end

return Agenda
