-- The side of partition_by that writes: messages, and notes on how far this task has come.
--
-- A note to every partition costs a record each, so the watermark is announced only once it has passed a time at
-- which something downstream can close. Under a backlog even that waits for every so many messages; meanwhile a
-- message that is behind the watermark carries it along, so that it is late exactly when it would be in a live run.
local neap = require "neap"
local native = require "neap.native"
local functions = require "neap.streams.functions"
local letters = require "neap.streams.letters"
local notes = require "neap.streams.notes"
local State = require "neap.streams.state"
local watermark = require "neap.streams.watermark"

local NONE, ENDED = watermark.NONE, watermark.ENDED

-- Under a backlog, and when caught up: at most one record of watermark for this many messages, or milliseconds.
local MESSAGES_PER_RECORD = 64
local MS_PER_RECORD = 5
local BURST_MS = 10000
-- A receiver forgets who is idle when it starts, so an idle sender says so again.
local REPEAT_IDLE_MS = 30000
local CLOCK_POLL_MS = 1000

---@alias neap.streams.Marks { highest: integer, watermark: integer, real: boolean }

---@class neap.streams.Sender
---@field node neap.streams.Node
---@field run neap.streams.Run
---@field upstream neap.streams.Read
---@field follow function
---@field alarm fun(time: integer)?
---@field partitions integer
---@field saved { marks: neap.streams.Marks, idle_ms: integer?, reach: integer?, final: boolean? } # as last announced
---@field news neap.streams.Marks? # worth announcing, and not announced yet
---@field carry_below integer # a message earlier than this carries the news
---@field rested_ms integer # when the announcements so far will have been paid for
---@field repeat_ms integer
local Sender = {}
Sender.__index = Sender

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Sender
function Sender.open(node, run)
  local saved = run:keep(State.prefix(node.id, letters.SENDER), { marks = {} })
  if saved.reach == notes.ENDLESS then saved.reach = nil end
  if not saved.marks.highest then saved.marks = { highest = NONE, watermark = NONE, real = false } end
  return setmetatable({
    node = node,
    run = run,
    upstream = watermark.of(run, node.time_sources),
    follow = watermark.follower(run, node),
    alarm = watermark.alarm(run, node, CLOCK_POLL_MS),
    partitions = run.context.container.model:partition_count(node.id),
    saved = saved,
    carry_below = NONE,
    rested_ms = 0,
    repeat_ms = 0,
  }, Sender)
end

---@param marks neap.streams.Marks
---@return neap.streams.Note
function Sender:progress(marks)
  local note = { sender = self.run.context.task.model.changelog_partition, marks = neap.json.array {} }
  if marks.highest ~= NONE then
    note.marks[1], note.watermark, note.made_up = { 0, marks.highest }, marks.watermark, not marks.real or nil
  end
  return note
end

---Tells every receiver all that is saved.
function Sender:announce()
  local run, saved, now_ms = self.run, self.saved, native.wall_ms()
  local note = self:progress(saved.marks)
  if saved.idle_ms then note.idle_ms, note.sent_ms = saved.idle_ms, now_ms end
  note.reach, note.final = saved.reach, saved.final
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
    if source.operator == "input" then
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
---@param follows_others boolean
---@return boolean
function Sender:may_announce(follows_others)
  local run, follows_input = self.run, false
  for _, source in ipairs(self.node.sources) do
    local part = run.parts[source] --[[@as neap.streams.Input]]
    follows_input = follows_input or source.operator == "input" and part.present and not part.ended
  end
  -- What came through another partition_by was rationed there.
  if not follows_input then return true end
  -- The offset makes the choice repeatable. The divisor is odd, since transactions can leave only odd offsets.
  if run.envelope and run.envelope.offset % (MESSAGES_PER_RECORD * self.partitions + 1) == 0 then return true end
  -- A silent task's backlog is what the others sent it, which brings no such offset.
  if not follows_others and not run.coordinator:is_caught_up() then return false end
  local now_ms = native.wall_ms()
  if self.rested_ms > now_ms + BURST_MS then return false end
  run:set(self, "rested_ms", math.max(self.rested_ms, now_ms) + MS_PER_RECORD * self.partitions)
  return true
end

---Reads the watermark upstream.
---@return neap.streams.Marks marks
---@return boolean is_news # something downstream may close by it
---@return integer? idle_ms # the longest idle_ms downstream for which all upstream has been silent
---@return boolean follows_others
function Sender:look()
  local demand, told, longest_idle_ms = self.node.demand, self.saved.marks, nil
  local patience_ms = demand.patience_ms or watermark.PATIENCE_MS
  local highest, mark, silent_ms, real, furthest = self.upstream(patience_ms)
  for _, idle_ms in ipairs(demand.idle_limits) do
    if silent_ms >= idle_ms and demand.flush_limits[idle_ms] and highest ~= ENDED then longest_idle_ms = idle_ms end
  end
  local followed, _, are_real = self.follow(highest, silent_ms, real, patience_ms)
  if followed then highest, mark, real = followed, followed, are_real end
  -- One that ends before the others can follow them no further, but nothing more will come from it in this run.
  if self.run.final == false and silent_ms >= patience_ms and not longest_idle_ms then longest_idle_ms = patience_ms end
  if highest == ENDED then highest, mark = furthest, furthest end
  if highest == NONE or told.real and not real then return told, false, longest_idle_ms, false end
  if told.real == real then highest, mark = math.max(highest, told.highest), math.max(mark, told.watermark) end
  local is_news = told.real ~= real or highest >= watermark.next_boundary(demand, told.highest)
    or demand.adapts == true and mark >= watermark.next_boundary(demand, told.watermark)
  return { highest = highest, watermark = mark, real = real }, is_news, longest_idle_ms, followed ~= nil
end

function Sender:advance()
  local run, demand, saved = self.run, self.node.demand, self.saved
  local marks, is_news, idle_ms, follows_others = self:look()
  -- The first real time may take the watermark back, which cannot wait.
  local changed = idle_ms ~= saved.idle_ms or marks.real ~= saved.marks.real and saved.marks.highest ~= NONE
  local reach = self:current_reach()

  -- An end that is in the checkpoint is not announced again, so that a resumed run writes the same records.
  if reach and (reach ~= saved.reach or run.final ~= saved.final) then
    self:set_end(reach, run.final)
    changed = true
  end
  if changed or is_news and self:may_announce(follows_others) then
    run:set(saved, "marks", marks)
    run:set(saved, "idle_ms", idle_ms)
    self:announce()
    is_news = false
  elseif idle_ms and native.wall_ms() >= self.repeat_ms then
    self:announce()
  end

  if is_news or self.news then
    local late_below = demand.slack_ms and marks.highest - demand.slack_ms or NONE
    run:set(self, "news", is_news and marks or nil)
    run:set(self, "carry_below", is_news and math.max(late_below, demand.adapts and marks.watermark or NONE) or NONE)
  end
  if is_news then run:advance_soon(MS_PER_RECORD * math.max(self.partitions, 20)) end
  if idle_ms then run:wake(self.repeat_ms) end
  if self.alarm then
    self.alarm(math.max(watermark.next_boundary(demand, marks.watermark), marks.watermark + run.POLL_MS))
  end
end

---@return neap.streams.Push
function Sender:entry()
  local node, run, saved, options = self.node, self.run, self.saved, {}
  local id, takes_text = node.id --[[@as string]], node.settings.key == "string"
  local key_of, meta = functions.adapt(node.functions[1] or function(_, key) return key end, 3)
  local is_addressed = node.settings.returns_to ~= nil -- The key is a task's number.
  local HEADER, NULL = notes.HEADER, neap.json.null

  return function(value, old_key, timestamp, headers)
    local key = key_of(value, old_key, meta and meta(timestamp, headers))
    if key == NULL then key = nil end
    -- A number turns into its text, as in any send.
    if takes_text and key ~= nil and type(key) ~= "string" and not math.type(key) then
      node:refuse(('the key is a %s, not a string; convert it, or name another serde as in { key = "json" }')
        :format(type(key)))
    end
    if saved.reach or saved.idle_ms then -- Receivers may have stopped waiting for this task.
      self:set_end(nil, nil)
      run:set(saved, "idle_ms", nil)
      self:announce()
      run:advance_soon(0)
    end

    -- Kafka replaces a time of 0 with the present, and refuses one that is negative.
    local note = timestamp < self.carry_below and self:progress(self.news --[[@as neap.streams.Marks]]) or nil
    -- The receiver heeds only the last such header, so a script's own must be followed by one of ours.
    if note or timestamp <= 0 or type(headers) ~= "userdata" and headers
      or headers and (headers --[[@as neap.Envelope]]):header(HEADER) then
      note = note or {}
      note.message, note.timestamp = true, timestamp <= 0 and timestamp or nil
      headers = functions.with_header(headers, notes.to_header(note))
    end
    -- Messages with no key belong together too.
    options.partition, options.headers = key == nil and 0 or nil, headers
    if is_addressed then options.partition, key = key, nil end
    run.collector:send(id, key, value, options)
  end
end

return Sender
