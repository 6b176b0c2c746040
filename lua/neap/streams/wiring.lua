-- Turns a graph into one task's chain of closures.
local native = require "neap.native"
local input = require "neap.streams.operators.input"
local metrics = require "neap.streams.metrics"
local partitioning = require "neap.streams.partitioning"
local stateless = require "neap.streams.operators.stateless"

local wiring = {}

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

---Functions see tables and stores as of a result's time, which the task's watermark has passed if it was held back.
---@param run neap.streams.Run
local function hold_expiry(run)
  local holders = {}
  for _, part in pairs(run.parts) do
    holders[#holders + 1] = part.earliest
  end
  if #holders == 0 then return end
  local function hold()
    local earliest = math.maxinteger
    for i = 1, #holders do
      earliest = math.min(earliest, holders[i]())
    end
    native.hold_expiry(run.context, earliest)
  end
  hold()
  run:follow(hold)
end

---@param nodes neap.streams.Node[]
---@param run neap.streams.Run
local function open_parts(nodes, run)
  local timed, operators = {}, 0
  for _, node in ipairs(nodes) do
    if node.settings.timestamp then
      timed[node.id] = timed[node.id] or {}
      table.insert(timed[node.id], node)
    end
    if node.traits.sets_aside then operators = operators + 1 end
  end
  run.has_several_operators = operators > 1
  for _, node in ipairs(nodes) do
    if node.traits.keyed then partitioning.expect_equal_counts(node, run) end
    if node.traits.sided then partitioning.expect_equal_serdes(node, run) end
    local module = node.traits.module and require("neap.streams.operators." .. node.traits.module)
    run.parts[node] = module and module.open(node, run)
  end
  hold_expiry(run)
  for _, readings in pairs(timed) do
    input.set_timestamp(run.context, readings)
  end
end

---@param nodes neap.streams.Node[]
---@param run neap.streams.Run
---@return table<string, fun(envelope: neap.Envelope)> # by the id of an input or a repartition
function wiring.connect(nodes, run)
  open_parts(nodes, run)
  local entries, readers, counted, turns = {}, {}, metrics.open(nodes, run), run.turns
  for i = #nodes, 1, -1 do
    local node, targets = nodes[i], {}
    for _, child in ipairs(node.children) do
      targets[#targets + 1] = entries[child.node][child.node.traits.sided and child.side or 1]
    end
    local part, push = run.parts[node], counted(node, fan_out(targets))
    entries[node] = part and { part.connect(push) } or { stateless[node.operator](node, run, push) }
    if node.operator == "input" or node.operator == "partition_by" then
      readers[node.id] = readers[node.id] or {}
      table.insert(readers[node.id], 1, table.remove(entries[node]))
    end
    if turns then turns:guard_entries(node, entries[node]) end
  end
  for id, list in pairs(readers) do
    if turns then turns:guard_readers(list) end
    readers[id] = fan_out(list)
  end
  return readers
end

return wiring
