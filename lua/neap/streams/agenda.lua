-- An operator's entries in order of the time at which they fall due. The earliest time is kept in memory, so
-- finding that nothing is due costs one comparison, and finding what is due costs one seek for each.
local State = require "neap.streams.state"

---@class neap.streams.Agenda
---@field run neap.streams.Run
---@field prefix string
---@field beyond string # after its last key
---@field due integer # nothing falls due before this
local Agenda = { NEVER = math.maxinteger }
Agenda.__index = Agenda

-- A call's writes and sends wait in memory until it returns, so many entries are spread over several calls.
Agenda.BUDGET = 10000

---@param run neap.streams.Run
---@param id string
---@param letter string
---@return neap.streams.Agenda
function Agenda.open(run, id, letter)
  local prefix, beyond = State.prefix(id, letter), State.prefix(id, string.char(letter:byte() + 1))
  local first = run.state:range(prefix, beyond)()
  local due = first and State.unpack_time(first, #prefix + 1) or Agenda.NEVER
  return setmetatable({ run = run, prefix = prefix, beyond = beyond, due = due }, Agenda)
end

---What the keys of entries that fall due at `time` start with. Whoever writes one calls `expect`.
---@param time integer
---@return string
function Agenda:prefix_at(time)
  return self.prefix .. State.pack_time(time)
end

---@param time integer
function Agenda:expect(time)
  if time < self.due then self.run:set(self, "due", time) end
end

---@param time integer
---@param name string
function Agenda:add(time, name)
  self.run.state:set(self:prefix_at(time) .. name, true)
  self:expect(time)
end

---Removes and visits the entries due by `limit`, earliest first. A visitor may add later ones.
---@param limit integer
---@param budget number
---@param visit fun(time: integer, name: string, value: any)
---@return boolean finished # false if the budget ran out first
function Agenda:drain(limit, budget, visit)
  local run, time_at = self.run, #self.prefix + 1
  for key, value in run.state:range(self:prefix_at(self.due), self.beyond) do
    local time = State.unpack_time(key, time_at)
    if time ~= self.due then run:set(self, "due", time) end
    if time > limit or budget == 0 then return time > limit end
    budget = budget - 1
    run.state:set(key, nil)
    visit(time, key:sub(time_at + 8), value)
  end
  run:set(self, "due", Agenda.NEVER)
  return true
end

return Agenda
