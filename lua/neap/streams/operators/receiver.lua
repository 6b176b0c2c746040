-- The side of partition_by that reads: it passes messages on, and tells the core what the senders' notes say.
--
-- A sender that has ended says how far into the inputs it reached. That counts only if it is as far as this run
-- goes, so the notes of an earlier run are ignored, and those from before a crash or a move still hold.
local native = require "neap.native"
local Held = require "neap.streams.held"
local letters = require "neap.streams.letters"
local notes = require "neap.streams.notes"
local State = require "neap.streams.state"
local watermark = require "neap.streams.watermark"

---@class neap.streams.Receiver: neap.streams.Part
---@field node neap.streams.Node
---@field run neap.streams.Run
---@field senders { reach: integer?, final: boolean?, ended_ms: integer? }[] # from partition 0 on
---@field started_ms integer # what was idle before may have a backlog by now
---@field horizons integer[] # by sender: the reach that ends it in this run
---@field held neap.streams.Held # at most one message
---@field reach integer? # the senders' together, once each has one
local Receiver = {}
Receiver.__index = Receiver

---The reach at which each task that can send to `node` ends in this run.
---@param node neap.streams.Node
---@param model neap.ContainerModel
---@return integer[]
local function horizons_of(node, model)
  local count, relayed, reads_input = 0, 0, false
  for _, source in ipairs(node.sources) do
    count = math.max(count, model:partition_count(source.id))
    reads_input = reads_input or source.operator == "input"
    for _, horizon in ipairs(source.operator == "input" and {} or horizons_of(source, model)) do
      relayed = notes.add_reach(relayed, horizon)
    end
  end
  local horizons = {}
  for i = 1, count do
    horizons[i] = notes.add_reach(relayed, reads_input and model:horizon(i - 1) or 0)
  end
  return horizons
end

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Receiver
function Receiver.open(node, run)
  local self = setmetatable({
    node = node,
    run = run,
    senders = run:keep(State.prefix(node.id, letters.RECEIVER), {}),
    started_ms = native.wall_ms(),
    horizons = horizons_of(node, run.context.container.model),
    ended = false,
  }, Receiver)
  for i = 1, #self.horizons do
    local sender = self.senders[i] or {} --[[@as table]]
    local mark = sender.marks and sender.marks[0] -- Format 1 kept the watermark here.
    if sender.reach == notes.ENDLESS then sender.reach = nil end
    self.senders[i], sender.marks = sender, nil
    self:tell_core(i, { marks = { { 0, mark } } })
  end
  return self
end

---@param i integer
---@param note neap.streams.Note
---@param silent_ms integer? # nil if that has not changed
function Receiver:tell_core(i, note, silent_ms)
  local sender, highest = self.senders[i], note.marks[1] and note.marks[1][1] == 0 and note.marks[1][2]
  local mark = note.watermark or highest
  local ended = sender.final and sender.reach and sender.reach >= self.horizons[i]
  -- In what version 1.0.0 stored or sent, one wrong clock could put it anywhere.
  if not highest or highest > native.real_ms() + 2 * watermark.PATIENCE_MS + self.node.lead_ms then
    highest, mark = watermark.NONE, watermark.NONE
  end
  native.note_sender(self.run.context, self.node.id, i - 1, ended, highest, mark, silent_ms or -1,
    highest ~= watermark.NONE and not note.made_up)
end

-- A reach short of the horizon is passed on too. Containers that saw different ends would otherwise wait for each
-- other across two repartitions; this way the one with the nearer end finishes, and the other takes over its tasks.
function Receiver:check_end()
  local run, complete = self.run, true
  if run.final == nil or self.ended then return end
  ---@type integer?
  local reach = 0
  for i, horizon in ipairs(self.horizons) do
    local sender = self.senders[i]
    if not reach or not sender.reach or run.final and not sender.final then
      reach, complete = nil, false
    else
      reach, complete = notes.add_reach(reach, sender.reach), complete and sender.reach >= horizon
    end
  end
  run:set(self, "reach", reach)
  if complete then
    run:set(self, "ended", true)
    run.coordinator:end_input(self.node.id)
  end
end

---To call when one of the job's inputs has ended, as only then are the horizons sure to be known.
function Receiver:review()
  self.run:set(self, "horizons", horizons_of(self.node, self.run.context.container.model))
  for i, horizon in ipairs(self.horizons) do
    -- One that has had nothing to read since an earlier run need not speak in this one, and is silent since then.
    local sender = self.senders[i]
    local is_unchanged = sender.ended_ms and sender.ended_ms < self.started_ms and sender.reach == horizon
    self:tell_core(i, { marks = {} }, is_unchanged and self.started_ms - sender.ended_ms or nil)
  end
  self:check_end()
end

---@param note neap.streams.Note
function Receiver:heed(note)
  local run, i = self.run, note.sender + 1
  local sender = self.senders[i]
  if not sender then return end
  -- A note with no reach means that the sender is at work again.
  if not note.reach or not sender.reach or note.reach > sender.reach or note.reach == sender.reach and note.final then
    if note.reach ~= sender.reach then run:set(sender, "ended_ms", note.reach and native.wall_ms()) end
    run:set(sender, "reach", note.reach)
    run:set(sender, "final", note.final)
  end
  self:tell_core(i, note, note.idle_ms and note.sent_ms >= self.started_ms and note.idle_ms or 0)
  self:check_end()
  run:advance()
end

---@param push neap.streams.Push
---@return fun(envelope: neap.Envelope)
function Receiver:entry(push)
  local run, turns, HEADER = self.run, self.run.turns, notes.HEADER
  run:start_count(self.node.id)
  self.held = Held.open(run, self.node, self.node.id, push)
  -- Entries are made once all operators follow the watermark, so this comes after them.
  run:follow(function()
    if self.held.agenda.due ~= watermark.ENDED then self.held:release_first() end
  end)
  return function(envelope)
    local text = envelope:header(HEADER)
    if text then
      if turns then turns:take(envelope) end
      local note = notes.parse(self.node, text)
      if note.sender then self:heed(note) end
      if not note.message then return end
      local all = envelope.headers
      local headers, time = #all > 1 and table.move(all, 1, #all - 1, 1, {}) or nil, note.timestamp or envelope.time
      if time ~= envelope.time then native.set_time(run.context, time) end
      if run:is_paused() then -- What its note closes must be sent first.
        self.held:add(time, envelope.value, envelope.key, time, headers)
      else
        push(envelope.value, envelope.key, time, headers)
      end
    else
      push(envelope.value, envelope.key, envelope.time, envelope)
    end
    if turns then turns:take(envelope) end
    if run.must_advance then run:advance() end
  end
end

return Receiver
