-- The stream-stream join. Each side keeps its messages by key and time, so a message finds its partners with one
-- seek, and lists them by time alone in an agenda, so that they expire without a scan.
local native = require "neap.native"
local Agenda = require "neap.streams.agenda"
local Backlog = require "neap.streams.backlog"
local checks = require "neap.streams.checks"
local failures = require "neap.streams.failures"
local functions = require "neap.streams.functions"
local late = require "neap.streams.late"
local OperatorTime = require "neap.streams.operator_time"
local State = require "neap.streams.state"
local Timeline = require "neap.streams.timeline"
local watermark = require "neap.streams.watermark"

local NEVER, TOMBSTONE, pack_time = Agenda.NEVER, native.TOMBSTONE, State.pack_time
local LEFT <const>, RIGHT <const> = 1, 2
-- A stored message is its value; on an outer side and until it has a partner, then `true` and its headers.
local VALUE <const>, IS_ALONE <const>, HEADERS <const> = 1, 2, 3

---@class neap.streams.JoinSide
---@field messages neap.streams.Timeline
---@field agenda neap.streams.Agenda # an entry's name is the serial number and the key
---@field back_ms integer # how much earlier a message's partners can be
---@field ahead_ms integer # and how much later
---@field is_outer boolean

---@class neap.streams.Join: neap.streams.Part
---@field node neap.streams.Node
---@field run neap.streams.Run
---@field time neap.streams.OperatorTime
---@field sides neap.streams.JoinSide[]
---@field backlog neap.streams.Backlog
---@field former neap.streams.Agenda # of the messages that version 1.0.0 stored
---@field guard neap.streams.Guard
---@field send fun(time: integer, name: string, left: any, right: any, key: any, headers: neap.streams.Headers)
local Join = {}
Join.__index = Join

---@param side neap.streams.JoinSide
---@param name string
---@param time integer
---@param message table
---@return integer serial
function Join:keep(side, name, time, message)
  local run = self.run
  local serial = run:next_serial()
  run.state:set(side.messages:entry(name, time, serial), message)
  side.agenda:add(time, pack_time(serial) .. name)
  run:count(self.node.id, 1)
  return serial
end

---Joins a stored message with each partner that came before it.
---@param job neap.streams.Job
---@param is_resumed boolean
---@return boolean
function Join:meet_partners(job, is_resumed)
  local run, state, side = self.run, self.run.state, self.sides[job.side]
  local own_entry = side.messages:entry(job.name, job.time, job.serial)
  local guard = is_resumed and self.guard or failures.unguarded
  local partners = self.sides[LEFT + RIGHT - job.side].messages
  for time, serial, partner, entry in partners:scan(job.name, job.from, job.from_serial, job.time + side.ahead_ms) do
    if not run:spend() then
      job.from, job.from_serial = time, serial
      return false
    end
    if serial < job.serial then
      local own = state:get(own_entry) -- A copy for each pair, as the function may change it.
      if own[IS_ALONE] then state:set(own_entry, { own[VALUE] }) end
      if partner[IS_ALONE] then state:set(entry, { partner[VALUE] }) end
      local left, right = own[VALUE], partner[VALUE]
      if job.side == RIGHT then left, right = right, left end
      local identity = is_resumed and string.pack("i8i8", job.serial, serial) or ""
      if time > job.time then
        run:at(time, guard, self.send, time, identity, left, right, job.key, job.headers)
      else
        guard(self.send, job.time, identity, left, right, job.key, job.headers)
      end
    end
  end
  return true
end

---@param index integer # of the side
---@param time integer
---@param name string
function Join:expire(index, time, name)
  local run, side = self.run, self.sides[index]
  local entry = side.messages:entry(name:sub(9), time, State.unpack_time(name, 1))
  local message = side.is_outer and run.state:get(entry)
  run.state:set(entry, nil)
  run:count(self.node.id, -1)
  if not message or not message[IS_ALONE] then return end
  local left, right = message[VALUE], nil
  if index == RIGHT then left, right = right, left end
  run:at(time, self.guard, self.send, time, name, left, right, State.unpack_key(name, 9), message[HEADERS])
end

---The side whose first message expires first, and the last time that a partner of that can have.
---@return integer
---@return integer
function Join:next_to_expire()
  local left, right = self.sides[LEFT], self.sides[RIGHT]
  local left_end = left.agenda.due == NEVER and NEVER or left.agenda.due + left.ahead_ms
  local right_end = right.agenda.due == NEVER and NEVER or right.agenda.due + right.ahead_ms
  if left_end <= right_end then return LEFT, left_end end
  return RIGHT, right_end
end

---The earliest time of a message that may yet go on alone.
---@return integer
function Join:first_alone()
  local left, right = self.sides[LEFT], self.sides[RIGHT]
  return math.min(left.is_outer and left.agenda.due or NEVER, right.is_outer and right.agenda.due or NEVER)
end

function Join:set_alarm()
  local alarm, _, last = self.time.alarm, self:next_to_expire()
  if alarm and last ~= NEVER then alarm(last + 1 + self.time:grace_ms()) end
end

-- The end of the stream expires nothing of an inner join, as a later run may bring the other side. An outer join has
-- to send all, and so closes as far as the last of that, like a window.
function Join:advance()
  local has_ended, furthest = self.time:advance(self:first_alone() ~= NEVER)
  local flushes, limit = has_ended and self.node.holds, self.time:limit()
  while true do
    local index, last = self:next_to_expire()
    if last == NEVER or last >= limit and not flushes or not self.run:spend() then break end
    local time, name = self.sides[index].agenda:pop()
    if flushes and time <= furthest + watermark.PATIENCE_MS then self.time:raise_limit(last + 1) end
    self:expire(index, time, name)
  end
  self:set_alarm()
end

---@param index integer # of the side
---@return neap.streams.Push
function Join:entry(index)
  local node, side, other = self.node, self.sides[index], self.sides[LEFT + RIGHT - index]
  local set_aside, count_late = late.open(node, self.run)
  local report_keyless = self.run:reporter(node, "neap_streams_keyless_messages_total")

  return function(value, key, time, headers)
    if value == nil then return end
    if key == nil then
      report_keyless "a message with no key can match nothing; give it one with partition_by"
      if not side.is_outer then return end
      if index == LEFT then return self.send(time, "", value, nil, nil, headers) end
      return self.send(time, "", nil, value, nil, headers)
    end
    local name, limit = State.pack_key(key), self.time:limit()
    local from = math.max(time - side.back_ms, limit - other.ahead_ms)
    if time < limit and (side.back_ms <= checks.TIME_LIMIT_MS or time + side.ahead_ms < limit) then
      local why = ("the join has come to %d"):format(self.time.saved.reached)
      if time + side.ahead_ms < limit and not other.messages:scan(name, from, 0, time + side.ahead_ms)() then
        return set_aside(value, key, time, headers, why)
      end
      count_late(time, why .. ", and has let some partners go")
    end
    local message = side.is_outer and { value, true, functions.headers_to_keep(headers) } or { value }
    self.backlog:start {
      side = index, name = name, key = key, time = time, serial = self:keep(side, name, time, message),
      headers = headers, from = from, from_serial = 0,
    }
    if self.time.alarm then self:set_alarm() end
  end
end

---Version 1.0.0 kept each side's latest message of a key as { time, expiry, value }, with an agenda of its own.
function Join:migrate()
  local state, prefix = self.run.state, State.prefix(self.node.id, "J")
  self.former:drain(NEVER, function(_, name)
    local kept = state:get(prefix .. name)
    if not kept then return end
    state:set(prefix .. name, nil)
    self:keep(self.sides[name:sub(1, 1) == "l" and LEFT or RIGHT], name:sub(2), kept[1], { kept[3] })
  end)
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Join
function Join.open(node, run)
  local settings = node.settings
  local self = setmetatable({ node = node, run = run, time = OperatorTime.open(run, node) }, Join)
  local function side(letter, back_ms, ahead_ms, is_outer)
    return {
      messages = Timeline.open(run.state, State.prefix(node.id, letter)),
      agenda = Agenda.open(run, node.id, letter:lower()),
      back_ms = back_ms, ahead_ms = ahead_ms, is_outer = is_outer,
    }
  end
  self.sides = {
    side("L", settings.before_ms, settings.after_ms, node.kind ~= "join"),
    side("M", settings.after_ms, settings.before_ms, node.kind == "outer_join"),
  }
  run:start_count(node.id)
  self.backlog = Backlog.open(run, node.id, "B", function(...) return self:meet_partners(...) end)
  self.guard = failures.guard(run, node, function(time, _, left, right, key)
    return ("the result of time %d and key %s"):format(time, native.private(key)), key, { left = left, right = right }
  end)
  self.former = Agenda.open(run, node.id, "X")
  if self.former.due ~= NEVER then
    run:add_backlog(function() self:migrate() end)
    run:pause()
  end

  function self.connect(push)
    local fn, meta = functions.adapt(node.functions[1], 4)
    function self.send(time, _, left, right, key, headers)
      local joined = fn(left, right, key, meta and meta(time, headers))
      if joined == TOMBSTONE then return push(nil, key, time, headers) end
      if joined ~= nil then return push(joined, key, time, headers) end
    end
    return self:entry(LEFT), self:entry(RIGHT)
  end
  if node.holds then
    function self.earliest() return self:first_alone() end
    function self.read(idle_ms) return self.time:read(idle_ms, self:first_alone()) end
  end
  run:follow(function() self:advance() end)
  return self
end

return Join
