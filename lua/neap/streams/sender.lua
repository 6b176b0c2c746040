-- The side of partition_by that writes: messages, and notes on how far this task has come.
--
-- A note to every partition costs a record each, so the watermark is announced only once it has passed a time at
-- which something downstream can close. Under a backlog even that waits for every so many messages; meanwhile a
-- message that is behind the watermark carries it along, so that it is late exactly when it would be in a live run.
local neap = require "neap"
local functions = require "neap.streams.functions"
local notes = require "neap.streams.notes"
local State = require "neap.streams.state"
local watermark = require "neap.streams.watermark"

local NONE, IDLE = watermark.NONE, watermark.IDLE

-- Under a backlog, and when caught up: at most one record of watermark for this many messages, or milliseconds.
local MESSAGES_PER_RECORD = 64
local MS_PER_RECORD = 5
local BURST_MS = 10000
-- A receiver forgets who is idle when it starts.
local REPEAT_IDLE_MS = 30000

---@class neap.streams.Sender
---@field node neap.streams.Node
---@field run neap.streams.Run
---@field upstream neap.streams.Read
---@field partitions integer
---@field saved { marks: table<integer, integer>, reach: integer?, final: boolean? } # as last announced
---@field marks table<integer, integer> # by idle_ms: the watermark when it last was worth announcing
---@field worth table<integer, integer> # by idle_ms: the watermark from which it is worth announcing again
---@field idle_ms integer? # the longest idle_ms for which it was announced to be idle
---@field dormant boolean # receivers may have stopped waiting for this task
---@field carry_below integer # a message earlier than this carries the watermark
---@field rested_ms integer # when the announcements so far will have been paid for
---@field repeat_ms integer
local Sender = {}
Sender.__index = Sender

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Sender
function Sender.open(node, run)
  local saved = run:keep(State.prefix(node.id, "O"), { marks = {} })
  if saved.reach == notes.ENDLESS then saved.reach = nil end
  -- It may have said that it was idle, and then crashed before a checkpoint.
  local may_seem_idle = #node.demand.idle_limits > 1 and run.context.container.model:horizon(0) == notes.ENDLESS
  local self = setmetatable({
    node = node,
    run = run,
    upstream = watermark.upstream(run, node),
    partitions = run.context.container.model:partition_count(node.id),
    saved = saved,
    marks = {},
    worth = {},
    dormant = saved.reach ~= nil or may_seem_idle,
    carry_below = NONE,
    rested_ms = 0,
    repeat_ms = 0,
  }, Sender)
  for _, idle_ms in ipairs(node.demand.idle_limits) do
    self.marks[idle_ms] = saved.marks[idle_ms]
    self.worth[idle_ms] = watermark.next_boundary(node.demand, saved.marks[idle_ms])
  end
  return self
end

---@param marks table<integer, integer>
---@return neap.streams.Note
function Sender:progress(marks)
  local pairs_of_marks = neap.json.array {}
  for _, idle_ms in ipairs(self.node.demand.idle_limits) do
    if marks[idle_ms] then table.insert(pairs_of_marks, { idle_ms, marks[idle_ms] }) end
  end
  return { sender = self.run.context.task.model.changelog_partition, marks = pairs_of_marks }
end

---Tells every receiver all that is saved, and whether this task is idle.
---@param idle_ms integer?
function Sender:announce(idle_ms)
  local run, note, now_ms = self.run, self:progress(self.saved.marks), neap.now_ms()
  if idle_ms then note.idle_ms, note.sent_ms = idle_ms, now_ms end
  note.reach, note.final = self.saved.reach, self.saved.final
  run:set(self, "idle_ms", idle_ms)
  run:set(self, "dormant", idle_ms ~= nil or note.reach ~= nil)
  run:set(self, "repeat_ms", now_ms + REPEAT_IDLE_MS)
  local options = { headers = { notes.to_header(note) } }
  for partition = 0, self.partitions - 1 do
    options.partition = partition
    run.collector:send(self.node.id, nil, nil, options)
  end
end

---@param reach integer?
---@param final boolean?
function Sender:set_end(reach, final)
  self.run:set(self.saved, "reach", reach)
  self.run:set(self.saved, "final", final)
end

---How far into the inputs reaches all that has passed through here; nil while more is to come.
---@return integer?
function Sender:current_reach()
  local run, reach, reads_input = self.run, 0, false
  if run.final == nil then return nil end
  for _, source in ipairs(self.node.sources) do
    local part = run.parts[source]
    if source.kind == "input" then
      if not part.ended then return nil end
      reads_input = true
    else
      local received = (part --[[@as neap.streams.Receiver]]).reach
      if not received then return nil end
      reach = notes.add_reach(reach, received)
    end
  end
  local horizon = run.context.container.model:horizon(run.context.task.model.changelog_partition)
  return notes.add_reach(reach, reads_input and horizon or 0)
end

---Whether a watermark that is worth announcing may go now.
---@return boolean
function Sender:may_announce()
  local run, follows_input = self.run, false
  for _, source in ipairs(self.node.sources) do
    local part = run.parts[source] --[[@as neap.streams.Input]]
    follows_input = follows_input or source.kind == "input" and part.present and not part.ended
  end
  -- What came through another partition_by was rationed there.
  if not follows_input then return true end
  -- The offset makes the choice repeatable. The divisor is odd, since transactions can leave only odd offsets.
  if run.envelope and run.envelope.offset % (MESSAGES_PER_RECORD * self.partitions + 1) == 0 then return true end
  if not run.coordinator:is_caught_up() then return false end
  local now_ms = neap.now_ms()
  if self.rested_ms > now_ms + BURST_MS then return false end
  run:set(self, "rested_ms", math.max(self.rested_ms, now_ms) + MS_PER_RECORD * self.partitions)
  return true
end

---Reads the watermarks upstream.
---@return integer? highest # of those that are worth announcing
---@return integer? idle_ms # the longest for which all upstream is idle
function Sender:look()
  local idle_limits, highest, longest_idle_ms = self.node.demand.idle_limits, nil, nil
  for i = 1, #idle_limits do
    local idle_ms = idle_limits[i]
    local mark, worth = self.upstream(idle_ms), self.worth[idle_ms]
    if mark == IDLE then longest_idle_ms = idle_ms end
    if mark < IDLE and mark >= worth and mark > (self.marks[idle_ms] or NONE) then
      self.run:set(self.marks, idle_ms, mark)
    end
    mark = self.marks[idle_ms]
    if mark and mark >= worth and mark > (highest or NONE) then highest = mark end
  end
  return highest, longest_idle_ms
end

function Sender:advance()
  local run, demand = self.run, self.node.demand
  local news, idle_ms = self:look()
  local reach = self:current_reach()
  local changed = idle_ms ~= self.idle_ms

  -- An end that is in the checkpoint is not announced again, so that a resumed run writes the same records.
  if reach and (reach ~= self.saved.reach or run.final ~= self.saved.final) then
    self:set_end(reach, run.final)
    changed = true
  end
  if news and (changed or self:may_announce()) then
    for limit, mark in pairs(self.marks) do
      run:set(self.saved.marks, limit, mark)
      run:set(self.worth, limit, watermark.next_boundary(demand, mark))
    end
    news, changed = nil, true
  end
  if changed or idle_ms and neap.now_ms() >= self.repeat_ms then self:announce(idle_ms) end

  local carry_below = news and demand.slack_ms and news - demand.slack_ms or NONE
  if carry_below ~= self.carry_below then run:set(self, "carry_below", carry_below) end
  if news then run:continue(MS_PER_RECORD * math.max(self.partitions, 20)) end
  if idle_ms then run:wake(self.repeat_ms) end
end

---@return neap.streams.Push
function Sender:entry()
  local node, run, options = self.node, self.run, {}
  local id, retimed, after_window = node.id --[[@as string]], node.retimed, node.lead_ms > 0
  local key_of, meta = functions.adapt(node.functions[1], 3)
  local HEADER = notes.HEADER

  return function(value, old_key, timestamp, headers)
    local key = key_of(value, old_key, meta and meta(timestamp, headers))
    -- A number turns into its text, as in any send.
    if key ~= nil and type(key) ~= "string" and type(key) ~= "number" and node.settings.key == "string" then
      node:refuse(("the key is a %s, not a string; convert it, or name another serde as in { key = \"json\" }")
        :format(type(key)))
    end
    if self.dormant then
      self:set_end(nil, nil)
      self:announce()
      run.must_advance = true
    end

    -- Kafka replaces a time of 0 with the present, and refuses one that is negative or far ahead.
    local time_fits = timestamp > 0 and not after_window
    local note = timestamp < self.carry_below and self:progress(self.marks) or nil
    -- The receiver heeds only the last such header, so a script's own must be followed by one of ours.
    if note or not time_fits or type(headers) ~= "userdata" and headers
      or headers and (headers --[[@as neap.Envelope]]):header(HEADER) then
      note = note or {}
      note.message, note.timestamp = true, not time_fits and timestamp or nil
      headers = functions.with_header(headers, notes.to_header(note))
    end
    -- Messages with no key belong together too.
    options.partition = key == nil and 0 or nil
    options.timestamp, options.headers = retimed and time_fits and timestamp or nil, headers
    run.collector:send(id, key, value, options)
  end
end

return Sender
