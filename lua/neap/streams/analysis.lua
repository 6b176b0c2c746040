-- Works out how time flows through a graph: whose watermarks each operator follows, and what those after it need.
local functions = require "neap.streams.functions"
local watermark = require "neap.streams.watermark"

local analysis = {}

---What the operators downstream of a node need to know of its watermark and its messages.
---@class neap.streams.Demand
---@field idle_limits integer[] # how long each waits for a silent partition, ascending; empty if none needs a watermark
---@field grids { step_ms: integer, offset_ms: integer }[] # the watermarks at which something can close
---@field flush_limits table<integer, true> # those that are an idle_ms, and so close all windows
---@field patience_ms integer? # the longest that the next windows and joins wait for one
---@field slack_ms integer? # the least grace_ms of the next windows
---@field adapts boolean? # one of those has none, and waits for the disorder that has been seen
---@field closes boolean? # there is a window or a join, for which a pane could be late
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
local function add_missing(list, items)
  for _, item in ipairs(items) do
    local present = false
    for _, other in ipairs(list) do
      present = present or other == item
    end
    if not present then list[#list + 1] = item end
  end
end

---@param node neap.streams.Node
local function look_upstream(node)
  node.time_sources, node.sources, node.partners, node.lead_ms = {}, {}, {}, 0
  for _, parent in ipairs(node.parents) do
    add_missing(node.sources, STARTS_A_STAGE[parent.kind] and { parent } or parent.sources)
    local has_watermark = STARTS_A_STAGE[parent.kind] or parent.kind == "window"
    add_missing(node.time_sources, has_watermark and { parent } or parent.time_sources)
    node.lead_ms = math.max(node.lead_ms, parent.lead_ms)
  end
  for _, source in ipairs((node.kind == "window" or node.kind == "join") and node.sources or {}) do
    for _, other in ipairs(node.sources) do
      if other.id ~= source.id then table.insert(source.partners, { source = other, operator = node }) end
    end
  end
  if node.kind == "window" then node.lead_ms = node.lead_ms + node.settings.length_ms end
end

---@param node neap.streams.Node
---@return integer
local function arguments_needed(node)
  if SIMPLE[node.kind] then return math.max(functions.arity(node.functions[1]), node.demand.arguments) end
  return node.kind == "send_to" and node.lead_ms == 0 and 1 or 3
end

---Adds to `demand` what `child` needs, for itself and for all that follows it.
---@param demand neap.streams.Demand
---@param child neap.streams.Node
local function add_needs(demand, child)
  local settings, after = child.settings, child.demand
  local grids, slack_ms, adapts = after.grids, after.slack_ms, after.adapts
  local is_timed = child.kind == "join" or child.kind == "window"
  demand.arguments = math.max(demand.arguments, arguments_needed(child))
  demand.every_move = demand.every_move or child.kind == "join" or settings.kind == "session"
    or child.kind ~= "partition_by" and after.every_move
  add_missing(demand.idle_limits, after.idle_limits)
  if is_timed or child.kind == "partition_by" then
    add_missing(demand.idle_limits, { watermark.PATIENCE_MS, settings.idle_ms })
  end
  for idle_ms in pairs(after.flush_limits) do demand.flush_limits[idle_ms] = true end
  if settings.idle_ms then demand.flush_limits[settings.idle_ms] = true end
  local patience_ms = is_timed and (settings.idle_ms or watermark.PATIENCE_MS) or after.patience_ms
  if patience_ms then demand.patience_ms = math.max(patience_ms, demand.patience_ms or 0) end
  if settings.time == "processing" then return end

  if child.kind == "partition_by" then
    add_missing(demand.grids, { ANNOUNCE_EVERY })
    add_missing(demand.meets, { child })
  elseif child.kind == "join" then
    table.insert(demand.grids, { step_ms = settings.ttl_ms, offset_ms = 0 })
  elseif child.kind == "window" then
    local grace_ms = settings.grace_ms or 0
    slack_ms, adapts = settings.grace_ms, not settings.grace_ms
    grids = { { step_ms = settings.step_ms, offset_ms = settings.length_ms + grace_ms } }
    for _, grid in ipairs(after.grids) do
      table.insert(grids, { step_ms = grid.step_ms, offset_ms = grid.offset_ms + grace_ms })
    end
  end
  add_missing(demand.grids, grids)
  add_missing(demand.meets, after.meets)
  if is_timed then add_missing(demand.meets, child.sources) end
  if slack_ms then demand.slack_ms = math.min(slack_ms, demand.slack_ms or slack_ms) end
  demand.adapts, demand.closes = demand.adapts or adapts, demand.closes or is_timed or after.closes
end

---Fills in each node's time_sources, sources, partners, lead_ms, demand and peers.
---@param nodes neap.streams.Node[]
function analysis.annotate(nodes)
  for _, node in ipairs(nodes) do
    look_upstream(node)
  end
  for i = #nodes, 1, -1 do
    local node, demand = nodes[i], { idle_limits = {}, flush_limits = {}, grids = {}, meets = {}, arguments = 1 }
    for _, child in ipairs(node.children) do
      add_needs(demand, child.node)
    end
    table.sort(demand.idle_limits)
    local all = table.move(node.sources, 1, #node.sources, 1, {})
    add_missing(all, demand.meets)
    if node.kind == "partition_by" then add_missing(all, { node }) end
    node.demand, node.peers = demand, table.move(all, #node.sources + 1, #all, 1, {})
  end
end

return analysis
