-- Works out how time flows through a graph: whose watermarks each operator follows, and what those after it need.
local functions = require "neap.streams.functions"

local analysis = {}

---What the operators downstream of a node need to know of its watermark and its messages.
---@class neap.streams.Demand
---@field idle_limits integer[] # their values of idle_ms, ascending, with 0 for none; empty if none needs a watermark
---@field grids { step_ms: integer, offset_ms: integer }[] # the watermarks at which something can close
---@field slack_ms integer? # a message no further behind than this is never late; nil if none ever is
---@field every_move boolean? # something before the next partition_by depends on each millisecond of it
---@field arguments integer # how many of value, key and meta a message must bring with it

local STARTS_A_STAGE = { input = true, partition_by = true }
local SIMPLE = { filter = true, map = true, flat_map = true }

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
  node.time_sources, node.sources, node.lead_ms = {}, {}, 0
  node.retimed = node.kind == "window" or node.kind == "join" or node.settings.timestamp == true
  for _, parent in ipairs(node.parents) do
    add_missing(node.sources, STARTS_A_STAGE[parent.kind] and { parent } or parent.sources)
    local has_watermark = STARTS_A_STAGE[parent.kind] or parent.kind == "window"
    add_missing(node.time_sources, has_watermark and { parent } or parent.time_sources)
    node.retimed = node.retimed or parent.retimed
    node.lead_ms = math.max(node.lead_ms, parent.lead_ms)
  end
  if node.kind == "window" then node.lead_ms = node.lead_ms + node.settings.length_ms end
end

---@param node neap.streams.Node
---@return integer
local function arguments_needed(node)
  if SIMPLE[node.kind] then return math.max(functions.arity(node.functions[1]), node.demand.arguments) end
  return node.kind == "send_to" and not node.retimed and 1 or 3
end

---Adds to `demand` what `child` needs, for itself and for all that follows it.
---@param demand neap.streams.Demand
---@param child neap.streams.Node
local function add_needs(demand, child)
  local settings, grids, slack_ms = child.settings, child.demand.grids, child.demand.slack_ms
  demand.arguments = math.max(demand.arguments, arguments_needed(child))
  demand.every_move = demand.every_move or child.kind == "join" or settings.kind == "session"
    or child.kind ~= "partition_by" and child.demand.every_move
  add_missing(demand.idle_limits, child.demand.idle_limits)
  if child.kind == "join" or child.kind == "window" then add_missing(demand.idle_limits, { 0, settings.idle_ms }) end

  if child.kind == "join" then
    table.insert(demand.grids, { step_ms = settings.ttl_ms, offset_ms = 0 })
  elseif child.kind == "window" then
    if settings.time == "processing" then return end
    slack_ms = settings.grace_ms
    grids = { { step_ms = settings.step_ms, offset_ms = settings.length_ms + settings.grace_ms } }
    for _, grid in ipairs(child.demand.grids) do
      table.insert(grids, { step_ms = grid.step_ms, offset_ms = grid.offset_ms + settings.grace_ms })
    end
  end
  add_missing(demand.grids, grids)
  if slack_ms then demand.slack_ms = math.min(slack_ms, demand.slack_ms or slack_ms) end
end

---Fills in each node's time_sources, sources, retimed, lead_ms and demand.
---@param nodes neap.streams.Node[]
function analysis.annotate(nodes)
  for _, node in ipairs(nodes) do
    look_upstream(node)
  end
  for i = #nodes, 1, -1 do
    local demand = { idle_limits = {}, grids = {}, arguments = 1 }
    for _, child in ipairs(nodes[i].children) do
      add_needs(demand, child.node)
    end
    table.sort(demand.idle_limits)
    nodes[i].demand = demand
  end
end

return analysis
