-- Lets the messages of a graph with state run ahead of their turn, as far as the first operator that has any.
--
-- Operators keep state in Lua's tables, which no conflict check covers. So a message waits there for its turn, and only
-- then does what a serial run does before the message: it lets the operators act on the watermark.
local native = require "neap.native"

---@class neap.streams.Turns
---@field run neap.streams.Run
---@field ahead table<neap.Envelope, true> # the messages that have yet to take their turn
---@field inputs table<string, neap.streams.Input> # by id, the first to read it
---@field has_early_effects boolean # a function before the first such operator may use a store or the collector
local Turns = {}
Turns.__index = Turns

---@param run neap.streams.Run
---@param nodes neap.streams.Node[]
---@param has_stores boolean # of the job's own
---@return neap.streams.Turns
function Turns.new(run, nodes, has_stores)
  local self = setmetatable({ run = run, ahead = run.ahead, inputs = {}, has_early_effects = has_stores }, Turns)
  local is_early = {}
  for _, node in ipairs(nodes) do
    is_early[node] = node.operator == "input"
    for _, parent in ipairs(node.traits.runs_ahead and node.parents or {}) do
      is_early[node] = is_early[node] or is_early[parent]
    end
    if is_early[node] and node.operator == "sink" then self.has_early_effects = true end
  end
  return self
end

---@param envelope neap.Envelope
function Turns:take(envelope)
  if not self.ahead[envelope] then return end
  native.await_turn()
  self.ahead[envelope] = nil
  local run, input = self.run, self.inputs[envelope.stream]
  if run.journal[2] ~= 0 then run:begin(run.collector, run.coordinator) end
  run.budget = run.BUDGET
  if not (input and input.must_advance(envelope.time)) then return end
  if self.has_early_effects then native.begin_again() end
  run:advance(envelope)
end

---For each node, from the last to the first. Until a message takes its turn, its headers are its envelope.
---@param node neap.streams.Node
---@param entries neap.streams.Push[]
function Turns:guard_entries(node, entries)
  local ahead = self.ahead
  if node.operator == "input" then self.inputs[node.id] = self.run.parts[node] --[[@as neap.streams.Input]] end
  for side, push in pairs(node.traits.runs_ahead and {} or entries) do
    entries[side] = function(value, key, time, headers, existed)
      if ahead[headers] then self:take(headers --[[@as neap.Envelope]]) end
      return push(value, key, time, headers, existed)
    end
  end
end

---Of a graph's several readings of one input, only the first runs ahead.
---@param readers fun(envelope: neap.Envelope)[]
function Turns:guard_readers(readers)
  for i = 2, #readers do
    local read = readers[i]
    readers[i] = function(envelope)
      self:take(envelope)
      return read(envelope)
    end
  end
end

---@param read fun(envelope: neap.Envelope)
---@param envelope neap.Envelope
---@param collector neap.Collector
---@param coordinator neap.Coordinator
function Turns:process(read, envelope, collector, coordinator)
  local run = self.run
  run.collector, run.coordinator, self.ahead[envelope] = collector, coordinator, true
  -- What a serial run does before the message may take away the cause of an error.
  local _ <close> = self.has_early_effects and setmetatable({}, {
    __close = function(_, problem)
      if problem ~= nil and self.ahead[envelope] then native.begin_again() end
    end,
  })
  read(envelope)
  self:take(envelope)
  if run.failed then run:finish() end
end

return Turns
