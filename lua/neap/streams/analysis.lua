-- Works out how time flows through a graph: whose watermarks each operator follows, and what those after it need.
local functions = require "neap.streams.functions"
local watermark = require "neap.streams.watermark"

local analysis = {}

---What the operators downstream of a node need to know of its watermark and its messages.
---@class neap.streams.Demand
---@field idle_limits integer[] # how long each waits for a silent partition, ascending; empty if none needs a watermark
---@field grids { step_ms: integer, offset_ms: integer }[] # the watermarks at which something can close
---@field flush_limits table<integer, true> # those at which an operator stops waiting, once all is silent
---@field patience_ms integer? # the longest that the next operators which follow time wait for one
---@field slack_ms integer? # the least grace of the next operators for which a message can be late
---@field adapts boolean? # one of those has none, and waits for the disorder that has been seen
---@field closes boolean? # there is an operator that follows time, for which a pane could be late
---@field meets neap.streams.Node[] # the repartitions that its messages pass, and the sources of those that they meet
---@field every_move boolean? # something before the next partition_by depends on each millisecond of it
---@field arguments integer # how many of value, key and meta a message must bring with it

local STARTS_A_STAGE = { input = true, partition_by = true }
local SIMPLE = { filter = true, map = true, flat_map = true }
-- A task's own watermark follows a repartition this closely, whatever comes after that.
local ANNOUNCE_EVERY = { step_ms = 10000, offset_ms = 0 }

---@generic T
---@param list T[]
---@param items T[]
---@return T[] list
local function add_missing(list, items)
  for _, item in ipairs(items) do
    local present = false
    for _, other in ipairs(list) do
      present = present or other == item
    end
    if not present then list[#list + 1] = item end
  end
  return list
end

---The nearest operators with a watermark of their own, from `node` up.
---@param node neap.streams.Node
---@return neap.streams.Node[]
function analysis.time_sources_of(node)
  return (STARTS_A_STAGE[node.operator] or node.holds) and { node } or node.time_sources
end

---The nearest inputs and repartitions, from `node` up.
---@param node neap.streams.Node
---@return neap.streams.Node[]
function analysis.sources_of(node)
  return STARTS_A_STAGE[node.operator] and { node } or node.sources
end

---@param node neap.streams.Node # a lookup
---@return neap.streams.Node[]
function analysis.both_time_sources(node)
  local stream, rows = analysis.time_sources_of(node.parents[1]), analysis.time_sources_of(node.parents[2])
  return add_missing(add_missing({}, stream), rows)
end

---Whether a message from one of these could overtake an older one. A task merges its inputs by time, and what comes
---from one operator keeps its order; but a repartition has many senders.
---@param sources neap.streams.Node[]
---@return boolean
local function can_overtake(sources)
  for _, source in ipairs(sources) do
    if source.operator ~= "input" then return #sources > 1 or source.operator == "partition_by" end
  end
  return false
end

---The parent whose older messages must come first, where they could be overtaken: a table's changes, or those that may
---set a timer or make a version of a running total.
---@param node neap.streams.Node
---@return neap.streams.Node?
local function find_awaited(node)
  if node.operator == "lookup" and not node.settings.as_of and can_overtake(analysis.both_time_sources(node)) then
    return node.parents[2]
  end
  local needs_order = node.operator == "process" and functions.has_on_timer(node.functions[1])
    or (node.operator == "aggregate" or node.operator == "top") and #node.lookups > 0
  return needs_order and can_overtake(analysis.time_sources_of(node.parents[1])) and node.parents[1] or nil
end

---@param node neap.streams.Node
---@param nodes neap.streams.Node[]
local function find_placement(node, nodes)
  node.placed_by, node.partners = {}, {}
  for _, parent in ipairs(node.parents) do
    local origin = nodes[parent.settings.returns_to] or parent
    add_missing(node.placed_by, STARTS_A_STAGE[origin.operator] and { origin } or origin.placed_by)
  end
  for _, source in ipairs(node.traits.keyed and node.placed_by or {}) do
    for _, other in ipairs(node.placed_by) do
      if other.id ~= source.id then table.insert(source.partners, { source = other, operator = node }) end
    end
  end
end

---@param node neap.streams.Node
local function look_upstream(node)
  local operator = node.operator
  node.time_sources, node.sources, node.lead_ms, node.awaits = {}, {}, 0, find_awaited(node)
  node.holds = operator == "window" or operator == "process" or operator == "join" and node.kind ~= "join"
    or node.awaits ~= nil
  for side, parent in ipairs(node.parents) do
    -- A lookup's results have its messages' times. Its table matters only to those that wait for it.
    local is_looked_up = node.operator == "lookup" and side == 2
    if not is_looked_up or node.holds then add_missing(node.sources, analysis.sources_of(parent)) end
    if not is_looked_up then add_missing(node.time_sources, analysis.time_sources_of(parent)) end
    node.lead_ms = math.max(node.lead_ms, parent.lead_ms)
  end
  if node.operator == "window" then node.lead_ms = node.lead_ms + node.settings.length_ms end
end

---@param node neap.streams.Node
---@return integer
local function arguments_needed(node)
  if SIMPLE[node.operator] then return math.max(functions.arity(node.functions[1]), node.demand.arguments) end
  return node.operator == "send_to" and node.lead_ms == 0 and 1 or 3
end

---How closely an operator follows the watermark.
---@param node neap.streams.Node
---@return integer? step_ms # nil if it does not
---@return boolean? every_move
local function time_needed(node)
  local settings = node.settings
  if node.operator == "window" then return settings.step_ms, settings.step_ms == 1 end
  if node.holds or settings.bound_ms then return 1, true end
  if node.operator == "lookup" and not settings.as_of then return watermark.PATIENCE_MS, false end
end

---@param demand neap.streams.Demand
---@param child neap.streams.Node
---@param side integer
---@param is_timed boolean
local function add_patience(demand, child, side, is_timed)
  local after, idle_ms = child.demand, child.settings.idle_ms
  local patience_ms = is_timed and (idle_ms or watermark.PATIENCE_MS) or after.patience_ms
  if child.awaits == child.parents[side] then
    add_missing(demand.idle_limits, { watermark.PAUSE_MS })
    demand.flush_limits[watermark.PAUSE_MS] = true
  end
  if child.operator == "process" then idle_ms = watermark.PATIENCE_MS end
  add_missing(demand.idle_limits, after.idle_limits)
  if is_timed or child.operator == "partition_by" then
    add_missing(demand.idle_limits, { watermark.PATIENCE_MS, idle_ms })
  end
  for limit_ms in pairs(after.flush_limits) do demand.flush_limits[limit_ms] = true end
  if idle_ms then demand.flush_limits[idle_ms] = true end
  if patience_ms then demand.patience_ms = math.max(patience_ms, demand.patience_ms or 0) end
end

---Adds to `demand` what `child` needs, for itself and for all that follows it.
---@param demand neap.streams.Demand
---@param child neap.streams.Node
---@param side integer
local function add_needs(demand, child, side)
  local settings, after = child.settings, child.demand
  local grids, slack_ms, adapts = after.grids, after.slack_ms, after.adapts
  local step_ms, every_move = time_needed(child)
  demand.arguments = math.max(demand.arguments, arguments_needed(child))
  if child.operator == "lookup" and side == 2 and settings.as_of then return end
  demand.every_move = demand.every_move or every_move or child.operator ~= "partition_by" and after.every_move
  add_patience(demand, child, side, step_ms ~= nil)
  if settings.time == "processing" then return end

  if child.operator == "partition_by" then
    add_missing(demand.grids, { ANNOUNCE_EVERY })
    add_missing(demand.meets, { child })
  elseif child.operator == "window" then
    local grace_ms = settings.grace_ms or 0
    slack_ms, adapts = settings.grace_ms, not settings.grace_ms
    grids = { { step_ms = settings.step_ms, offset_ms = settings.length_ms + grace_ms } }
    for _, grid in ipairs(after.grids) do
      table.insert(grids, { step_ms = grid.step_ms, offset_ms = grid.offset_ms + grace_ms })
    end
  elseif step_ms then
    table.insert(demand.grids, { step_ms = step_ms, offset_ms = 0 })
    adapts = adapts or child.holds and not settings.bound_ms
    local grace_ms = settings.bound_ms and (settings.grace_ms or settings.bound_ms)
    if grace_ms then slack_ms = math.min(grace_ms, slack_ms or grace_ms) end
  end
  add_missing(demand.grids, grids)
  add_missing(demand.meets, after.meets)
  if step_ms then add_missing(demand.meets, child.sources) end
  if slack_ms then demand.slack_ms = math.min(slack_ms, demand.slack_ms or slack_ms) end
  demand.adapts, demand.closes = demand.adapts or adapts, demand.closes or step_ms ~= nil or after.closes
end

---Fills in each node's placed_by, partners, time_sources, sources, awaits, holds, lead_ms, demand and peers.
---@param nodes neap.streams.Node[]
function analysis.annotate(nodes)
  for _, node in ipairs(nodes) do
    find_placement(node, nodes)
    look_upstream(node)
  end
  for i = #nodes, 1, -1 do
    local node, demand = nodes[i], { idle_limits = {}, flush_limits = {}, grids = {}, meets = {}, arguments = 1 }
    for _, child in ipairs(node.children) do
      add_needs(demand, child.node, child.side)
    end
    table.sort(demand.idle_limits)
    local all = add_missing(add_missing({}, node.sources), demand.meets)
    if node.operator == "partition_by" then add_missing(all, { node }) end
    node.demand, node.peers = demand, table.move(all, #node.sources + 1, #all, 1, {})
  end
end

---@param node neap.streams.Node
---@param found table<neap.streams.Node, true>
---@return table<neap.streams.Node, true> found # it, and all that is upstream of it
local function add_ancestors(node, found)
  if found[node] then return found end
  found[node] = true
  for _, parent in ipairs(node.parents) do add_ancestors(parent, found) end
  return found
end

---The inputs that a task is to read a little ahead, as they make a table in which the messages of others look.
---@param nodes neap.streams.Node[]
---@return table<string, true>
function analysis.find_looked_up(nodes)
  local ids = {}
  for _, node in ipairs(nodes) do
    if node.operator == "lookup" then
      local of_stream = add_ancestors(node.parents[1], {})
      for other in pairs(add_ancestors(node.parents[2], {})) do
        if other.operator == "input" and not of_stream[other] then ids[other.id] = true end
      end
    end
  end
  return ids
end

return analysis
