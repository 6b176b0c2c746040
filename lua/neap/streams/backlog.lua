-- An operator's work that can be too much for one call, such as the pairs of a hot key. What a call leaves undone
-- is stored, so it goes on after a crash, a reload or a rebalance.
local native = require "neap.native"
local Agenda = require "neap.streams.agenda"
local functions = require "neap.streams.functions"

---Plain data. Whoever works on it notes in it how far it has come.
---@class neap.streams.Job
---@field time integer # the time in hand while it is worked on
---@field headers neap.streams.Headers
---@field [string] any

---Works for as long as `run:spend()` allows, and says whether the job is done. `is_resumed` tells that the call is
---no longer that of the message which began it.
---@alias neap.streams.Work fun(job: neap.streams.Job, is_resumed: boolean): boolean

---@class neap.streams.Backlog
---@field run neap.streams.Run
---@field queue neap.streams.Agenda # by serial number
---@field work neap.streams.Work
local Backlog = {}
Backlog.__index = Backlog

---@param run neap.streams.Run
---@param id string
---@param letter string
---@param work neap.streams.Work
---@return neap.streams.Backlog
function Backlog.open(run, id, letter, work)
  local self = setmetatable({ run = run, queue = Agenda.open(run, id, letter), work = work }, Backlog)
  run:add_backlog(function() self:resume() end)
  if self.queue.due ~= Agenda.NEVER then run:pause() end
  return self
end

---Leaves all of a job to the calls that follow.
---@param job neap.streams.Job
function Backlog:defer(job)
  job.headers = functions.headers_to_keep(job.headers)
  self.queue:add(self.run:next_serial(), "", job)
  self.run:pause()
end

---Does as much of a job as this call has room for, unless others are ahead of it.
---@param job neap.streams.Job
function Backlog:start(job)
  if self.queue.due ~= Agenda.NEVER or not self.work(job, false) then self:defer(job) end
end

function Backlog:resume()
  local run, queue = self.run, self.queue
  while queue.due ~= Agenda.NEVER and run:spend() do
    local serial, _, job = queue:pop()
    native.set_time(run.context, job.time)
    if not self.work(job, true) then queue:add(serial, "", job) end
  end
  native.set_time(run.context, math.mininteger)
end

return Backlog
