-- An operator's work that can be too much for one call, such as the pairs of a hot key. What a call leaves undone
-- is stored, so it goes on after a crash, a reload or a rebalance.
local native = require "neap.native"
local Agenda = require "neap.streams.agenda"
local functions = require "neap.streams.functions"

---Plain data. Whoever does the work notes in it how far that has come.
---@class neap.streams.Work
---@field time integer # the time in hand meanwhile
---@field headers neap.streams.Headers
---@field [string] any

---@class neap.streams.Pending
---@field run neap.streams.Run
---@field queue neap.streams.Agenda # by serial number
---@field proceed fun(work: neap.streams.Work): boolean # for as long as `run:spend()` allows; says if it is done
local Pending = {}
Pending.__index = Pending

---@param run neap.streams.Run
---@param id string
---@param letter string
---@param proceed fun(work: neap.streams.Work): boolean
---@return neap.streams.Pending
function Pending.open(run, id, letter, proceed)
  local self = setmetatable({ run = run, queue = Agenda.open(run, id, letter), proceed = proceed }, Pending)
  run:on_step(function() self:resume() end)
  if self.queue.due ~= Agenda.NEVER then run:pause() end
  return self
end

---Leaves all of it to the calls that follow.
---@param work neap.streams.Work
function Pending:defer(work)
  work.headers = functions.headers_to_keep(work.headers)
  self.queue:add(self.run:next_serial(), "", work)
  self.run:pause()
end

---Does as much as this call has room for, unless other work is ahead of it.
---@param work neap.streams.Work
function Pending:start(work)
  if self.queue.due ~= Agenda.NEVER or not self.proceed(work) then self:defer(work) end
end

function Pending:resume()
  local run, queue = self.run, self.queue
  while queue.due ~= Agenda.NEVER and run:spend() do
    local serial, _, work = queue:pop()
    native.set_time(run.context, work.time, true)
    if not self.proceed(work) then queue:add(serial, "", work) end
  end
  native.set_time(run.context, math.mininteger)
end

return Pending
