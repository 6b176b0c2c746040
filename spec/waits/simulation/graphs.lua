-- Draws the plan of a graph, for job/graph.lua.
--
-- When a record crosses a repartition is a matter of timing, and so is when the watermark follows it. So each operator
-- after one has its own store, output and no errors, since a dead letter would name the offset. With several tasks, the
-- order is open too: nothing there may depend on it.
local pick = require("spec.time.same_answer.input").pick
local programs = require "spec.waits.simulation.programs"

local graphs = {}

local random = math.random

local STATELESS = { "map", "map", "filter", "flat_map", "join_table" }
local STATEFUL = { "window", "window", "aggregate", "deduplicate", "process", "process" }

local function own_store(case, name)
  case.plan.descriptor.stores[name] = {}
  return name
end

local function draw_operator(case, palette, kind)
  palette.labels.last = palette.labels.last + 1
  local operator = { kind = kind, label = palette.labels.last, ms = pick { 200, 500, 1500 } }
  if kind == "join_table" then
    operator.table = palette.tables and pick(palette.tables)
    operator.kind = operator.table and kind or "map"
  end

  operator.is_object = kind == "process" or (kind == "map" or kind == "filter" or kind == "flat_map") and random(2) == 1
  local stores = operator.is_object and not case.is_unordered and palette.stores
  if stores and case.is_moved then stores = { own_store(case, "store" .. operator.label) } end
  palette = programs.with(palette, { stores = stores or false, writes = stores and true or false })
  if kind == "process" then
    palette.sends = true
    if random(2) == 1 and not case.is_moved then
      palette.due = own_store(case, "due" .. operator.label)
      operator.timer = programs.draw(palette, 3)
    end
  end
  operator.programs = programs.draw_many(palette, 4, 3)

  if case.is_moved or random(2) == 1 then operator.grace_ms = case.is_moved and 5000 or pick { 0, 400 } end
  operator.shape = pick { "tumbling", "hopping", "session" }
  operator.emit = not case.is_moved and random(3) == 1 and "updates" or nil
  operator.method, operator.keys = pick { "join", "left_join", "outer_join" }, pick { 2, 30 }
  return operator
end

local function add_output(case, operator)
  if not operator or operator.output then return end
  operator.output = "out" .. operator.label
  case.plan.descriptor.outputs[operator.output] = {}
  case.unordered[operator.output] = case.is_unordered
end

function graphs.add(case, palette)
  local plan = case.plan
  plan.descriptor.streams, plan.descriptor.outputs.__late = "graph", {}
  plan.heads, plan.chain, case.unordered = {}, {}, {}

  local function add(list, kind)
    -- A conflict may change how often a later function is called, and so which uuid it gets.
    local nonces = list ~= plan.chain and not list[1]
    table.insert(list, draw_operator(case, programs.with(palette, { nonces = nonces }), kind))
    if random(4) == 1 then add_output(case, list[#list]) end
  end
  local function add_stateless(list, least)
    for _ = 1, random(least, 2) do add(list, pick(STATELESS)) end
  end

  for _, id in ipairs(case.inputs) do
    plan.heads[id] = {}
    add_stateless(plan.heads[id], id == "a" and 1 or 0)
  end
  if #case.inputs == 2 then add(plan.chain, pick { "join", "join", "merge" }) end
  for _ = 1, random(0, 2) do
    if not case.is_moved and random(3) == 1 then
      add_output(case, plan.chain[#plan.chain])
      case.is_moved, case.is_unordered = true, case.tasks > 1
      palette = programs.with(palette, { raises = false })
      add(plan.chain, "partition_by")
      add_stateless(plan.chain, 1)
    end
    add(plan.chain, case.is_unordered and "window" or pick(STATEFUL))
    add_stateless(plan.chain, 0)
  end
  add_output(case, plan.chain[#plan.chain] or plan.heads.a[#plan.heads.a])
end

return graphs
