-- Turns a graph into one task's chain of closures.
local input = require "neap.streams.input"
local join = require "neap.streams.join"
local metrics = require "neap.streams.metrics"
local Receiver = require "neap.streams.receiver"
local Sender = require "neap.streams.sender"
local stateless = require "neap.streams.stateless"
local Window = require "neap.streams.window"

local wiring = {}

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
local function open_repartition(node, run)
  local sender, receiver = Sender.open(node, run), Receiver.open(node, run)
  -- A task with no partition of anything upstream has nothing to tell, and nobody waits for it.
  if run.context.task.model.changelog_partition < #receiver.horizons then
    run:follow(function() sender:advance() end)
  end
  function receiver.connect(push) return sender:entry(), receiver:entry(push) end
  return receiver
end

---One function that calls each of several with the same arguments.
---@param targets function[]
---@return function
local function fan_out(targets)
  if #targets == 1 then return targets[1] end
  return function(...)
    for i = 1, #targets do
      targets[i](...)
    end
  end
end

---@param nodes neap.streams.Node[]
---@param run neap.streams.Run
local function open_parts(nodes, run)
  local openers = { input = input.open, window = Window.open, join = join.open, partition_by = open_repartition }
  local timed, operators = {}, 0
  for _, node in ipairs(nodes) do
    if node.settings.timestamp then
      timed[node.id] = timed[node.id] or {}
      table.insert(timed[node.id], node)
    end
    if node.kind == "window" or node.kind == "join" then operators = operators + 1 end
  end
  run.has_several_operators = operators > 1
  for _, node in ipairs(nodes) do
    run.parts[node] = openers[node.kind] and openers[node.kind](node, run)
  end
  Window.hold_expiry(run)
  for _, readings in pairs(timed) do
    input.set_timestamp(run.context, readings)
  end
end

---@param nodes neap.streams.Node[]
---@param run neap.streams.Run
---@return table<string, fun(envelope: neap.Envelope)> # by the id of an input or a repartition
function wiring.connect(nodes, run)
  open_parts(nodes, run)
  local entries, readers, counted = {}, {}, metrics.open(nodes, run)
  for i = #nodes, 1, -1 do
    local node, targets = nodes[i], {}
    for j, child in ipairs(node.children) do
      targets[j] = entries[child.node][child.node.kind == "join" and child.side or 1]
    end
    local part, push = run.parts[node], counted(node, fan_out(targets))
    entries[node] = part and { part.connect(push) } or { stateless[node.kind](node, run, push) }
    if node.kind == "input" or node.kind == "partition_by" then
      readers[node.id] = readers[node.id] or {}
      table.insert(readers[node.id], 1, entries[node][#entries[node]])
    end
  end
  for id, list in pairs(readers) do
    readers[id] = fan_out(list)
  end
  return readers
end

return wiring
