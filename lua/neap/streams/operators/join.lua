-- The stream-stream join. Each side keeps its messages by key and time, so a message finds its partners with one
-- seek, and lists them by time alone in an agenda, so that they expire without a scan.
local native = require "neap.native"
local Agenda = require "neap.streams.agenda"
local checks = require "neap.streams.checks"
local failures = require "neap.streams.failures"
local functions = require "neap.streams.functions"
local late = require "neap.streams.late"
local letters = require "neap.streams.letters"
local OperatorTime = require "neap.streams.operator_time"
local Pending = require "neap.streams.pending"
local State = require "neap.streams.state"
local Timeline = require "neap.streams.timeline"
local watermark = require "neap.streams.watermark"

local NEVER, TOMBSTONE, pack_time = Agenda.NEVER, native.TOMBSTONE, State.pack_time
local TIME_LIMIT_MS = checks.TIME_LIMIT_MS -- A bound past this stands for none.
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
---@field pending neap.streams.Pending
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
  if side.ahead_ms <= TIME_LIMIT_MS then side.agenda:add(time, pack_time(serial) .. name) end
  run:count(self.node.id, 1)
  return serial
end

---Joins a stored message with each partner that came before it.
---@param work neap.streams.Work
---@return boolean
function Join:meet_partners(work)
  local run, state, side = self.run, self.run.state, self.sides[work.side]
  local own_entry = side.messages:entry(work.name, work.time, work.serial)
  local guard = self.guard -- One bad message must not cost its partners their other pairs.
  local partners, last = self.sides[LEFT + RIGHT - work.side].messages, work.time + side.ahead_ms
  for time, serial, partner, entry in partners:scan(work.name, work.from, work.from_serial, last) do
    if not run:spend() then
      work.from, work.from_serial = time, serial
      return false
    end
    if serial < work.serial then
      local own = state:get(own_entry) -- A copy for each pair, as the function may change it.
      if own[IS_ALONE] then state:set(own_entry, { own[VALUE] }) end
      if partner[IS_ALONE] then state:set(entry, { partner[VALUE] }) end
      local left, right = own[VALUE], partner[VALUE]
      if work.side == RIGHT then left, right = right, left end
      local identity = string.pack("i8i8", work.serial, serial)
      if time > work.time then
        run:at(time, guard, self.send, time, identity, left, right, work.key, work.headers)
      else
        guard(self.send, work.time, identity, left, right, work.key, work.headers)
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

---The last time that a partner of a side's first message can have.
---@param side neap.streams.JoinSide
---@return integer
local function next_end(side)
  return side.agenda.due == NEVER and NEVER or side.agenda.due + side.ahead_ms
end

---The earliest time of a message that may yet go on alone.
---@return integer
function Join:first_alone()
  local left, right = self.sides[LEFT], self.sides[RIGHT]
  return math.min(left.is_outer and left.agenda.due or NEVER, right.is_outer and right.agenda.due or NEVER)
end

function Join:set_alarm()
  local alarm, last = self.time.alarm, math.min(next_end(self.sides[LEFT]), next_end(self.sides[RIGHT]))
  if alarm and last ~= NEVER then alarm(last + 1 + self.time:grace_ms()) end
end

---Expires the messages of the outer sides, in order of time. The end of the stream sends all, and so closes as far as
---the last of them, like a window.
---@param has_ended boolean
---@param furthest integer
function Join:expire_outer(has_ended, furthest)
  local left, right = self.sides[LEFT], self.sides[RIGHT]
  while true do
    local index = right.is_outer and next_end(right) < next_end(left) and RIGHT or LEFT
    local last = next_end(self.sides[index])
    if last == NEVER or last >= self.time:limit() and not has_ended or not self.run:spend() then return end
    local time, name = self.sides[index].agenda:pop()
    if has_ended and time <= furthest + watermark.PATIENCE_MS then self.time:raise_limit(last + 1) end
    self:expire(index, time, name)
  end
end

-- The end of the stream does not expire an inner side, as a later run may bring partners.
function Join:advance()
  local holds = self.node.holds
  local has_ended, furthest = self.time:advance(holds and self:first_alone() ~= NEVER)
  if holds then self:expire_outer(has_ended, furthest) end
  local limit = self.time:limit()
  for index = LEFT, RIGHT do
    local side = self.sides[index]
    if not side.is_outer and side.agenda.due < limit - side.ahead_ms then
      side.agenda:drain(limit - side.ahead_ms - 1, function(time, name) self:expire(index, time, name) end)
    end
  end
  if self.time.alarm then self:set_alarm() end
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
    if time < limit and (side.back_ms <= TIME_LIMIT_MS or time + side.ahead_ms < limit) then
      local why = ("the join no longer waits for those before %d"):format(limit)
      if time + side.ahead_ms < limit and not other.messages:scan(name, from, 0, time + side.ahead_ms)() then
        return set_aside(value, key, time, headers, why)
      end
      count_late(time, why .. ", and has let some partners go")
    end
    local message = side.is_outer and { value, true, functions.headers_to_keep(headers) } or { value }
    self.pending:start {
      side = index, name = name, key = key, time = time, serial = self:keep(side, name, time, message),
      headers = headers, from = from, from_serial = 0,
    }
    if self.time.alarm then self:set_alarm() end
  end
end

---Version 1.0.0 kept each side's latest message of a key as { time, expiry, value }, with an agenda of its own.
function Join:migrate()
  local state, prefix = self.run.state, State.prefix(self.node.id, letters.LATEST)
  self.former:drain(NEVER, function(_, name)
    local kept = state:get(prefix .. name)
    if not kept then return end
    state:set(prefix .. name, nil)
    self:keep(self.sides[name:sub(1, 1) == "l" and LEFT or RIGHT], name:sub(2), kept[1], { kept[3] })
  end)
end

---A side has noted which messages have no partner only if it was outer, and when they expire only if it had a bound.
function Join:check_stored_sides()
  local run, node = self.run, self.node
  local saved = run:keep(State.prefix(node.id, letters.SIDES), {})
  for index, side in ipairs(self.sides) do
    local now, before = { is_outer = side.is_outer, expires = side.ahead_ms <= TIME_LIMIT_MS }, saved[index]
    local change = before and (now.is_outer and not before.is_outer and "learn which of them have had no partner"
      or now.expires and not before.expires and "give them a bound")
    node:refuse(change and run.entries[node.id] > 0
      and ("it still holds messages, and cannot %s; give it a new id"):format(change))
    run:set(saved, index, now)
  end
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Join
function Join.open(node, run)
  local settings = node.settings
  local self = setmetatable({ node = node, run = run, time = OperatorTime.open(run, node) }, Join)
  local function side(letter, agenda_letter, back_ms, ahead_ms, is_outer)
    return {
      messages = Timeline.open(run.state, State.prefix(node.id, letter)),
      agenda = Agenda.open(run, node.id, agenda_letter),
      back_ms = back_ms, ahead_ms = ahead_ms, is_outer = is_outer,
    }
  end
  self.sides = {
    side(letters.LEFT, letters.LEFT_BY_TIME, settings.before_ms, settings.after_ms, node.kind ~= "join"),
    side(letters.RIGHT, letters.RIGHT_BY_TIME, settings.after_ms, settings.before_ms, node.kind == "outer_join"),
  }
  run:start_count(node.id)
  self:check_stored_sides()
  self.pending = Pending.open(run, node.id, letters.JOIN_WORK, function(work) return self:meet_partners(work) end)
  self.guard = failures.guard(run, node, function(time, _, left, right, key)
    return ("the result of time %d and key %s"):format(time, native.private(key)), key, { left = left, right = right }
  end)
  self.former = Agenda.open(run, node.id, letters.LATEST_BY_EXPIRY)
  if self.former.due ~= NEVER then
    run:on_step(function() self:migrate() end)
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
    function self.earliest() return self.time:earliest(self:first_alone()) end
    function self.read(idle_ms) return self.time:read(idle_ms, self:first_alone()) end
  end
  run:follow(function() self:advance() end)
  return self
end

return Join
