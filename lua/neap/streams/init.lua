-- The streams API. A graph is compiled into an ordinary task, so the core knows nothing of operators.
local neap = require "neap"
local native = require "neap.native"
local analysis = require "neap.streams.analysis"
local functions = require "neap.streams.functions"
local graph = require "neap.streams.graph"
local metrics = require "neap.streams.metrics"
local Run = require "neap.streams.run"
local State = require "neap.streams.state"
local wiring = require "neap.streams.wiring"

local streams = {}

---@class neap.streams.Plan
---@field repartitions { id: string, key: string, value: string }[]
---@field operator_state boolean
---@field looked_up table<string, true> # the inputs of tables that a join_table reads
---@field operators table[] # for the status
---@field timestamps table<string, { time_unit: string? }> # by input, those that have a function

---@class neap.streams.Task
---@field nodes neap.streams.Node[]
---@field run neap.streams.Run
---@field readers table<string, fun(envelope: neap.Envelope)>
---@field only_reader fun(envelope: neap.Envelope)|false # saves asking each envelope for its stream
---@field objects table[]

local BUDGET, runs_ahead = Run.BUDGET, native.runs_ahead

local function ignore() end

---@param task neap.streams.Task
---@param envelope neap.Envelope
---@param collector neap.Collector
---@param coordinator neap.Coordinator
local function process_stateless(task, envelope, collector, coordinator)
  local run = task.run
  run.collector, run.coordinator = collector, coordinator
  return (task.only_reader or task.readers[envelope.stream] or ignore)(envelope)
end

---@param task neap.streams.Task
---@param envelope neap.Envelope
---@param collector neap.Collector
---@param coordinator neap.Coordinator
local function process(task, envelope, collector, coordinator)
  local run, read = task.run, task.only_reader or task.readers[envelope.stream] or ignore
  if run.turns and runs_ahead() then return run.turns:process(read, envelope, collector, coordinator) end
  -- Every message comes here, so these are called only when they have work to do.
  if run.journal[2] ~= 0 or not run.coordinator then run:begin(collector, coordinator) end
  run.budget = BUDGET
  read(envelope)
  if run.failed then run:finish() end
end

---@param task neap.streams.Task
---@param stream string
---@param final boolean
---@param collector neap.Collector
---@param coordinator neap.Coordinator
local function on_input_end(task, stream, final, collector, coordinator)
  local run = task.run
  run:begin(collector, coordinator)
  run:set(run, "final", final)
  for _, node in ipairs(task.nodes) do
    if node.operator == "input" and node.id == stream then run:set(run.parts[node], "ended", true) end
    if node.operator == "partition_by" then (run.parts[node] --[[@as neap.streams.Receiver]]):review() end
  end
  run:advance()
  run:finish()
end

---@param nodes neap.streams.Node[]
---@param descriptor table
---@return neap.streams.Plan plan
---@return string? only_input # if the task reads nothing else
local function make_plan(nodes, descriptor)
  local plan, read, count = { repartitions = {}, operator_state = false, timestamps = {} }, {}, 0
  for _, node in ipairs(nodes) do
    plan.operator_state = plan.operator_state or node.traits.stateful == true
    if node.operator == "input" then read[node.id] = true end
    if node.settings.timestamp then
      plan.timestamps[node.id] = { time_unit = node.settings.time_unit or (plan.timestamps[node.id] or {}).time_unit }
    end
    if node.operator == "partition_by" then
      table.insert(plan.repartitions, { id = node.id, key = node.settings.key, value = node.settings.value })
    end
  end
  for id in pairs(descriptor.inputs) do
    count = count + 1
    if not read[id] then
      neap.log.warn(("the graph does not read the input '%s', so its messages are ignored"):format(id))
    end
  end
  plan.looked_up = analysis.find_looked_up(nodes)
  plan.operators = metrics.describe(nodes)
  return plan, count == 1 and #plan.repartitions == 0 and next(read) or nil
end

---Runs `build` once to plan the job, and gives a task module that runs it again for each task.
---@param build fun(graph: neap.Graph)
---@param descriptor table
---@return table module
---@return neap.streams.Plan plan
function streams.compile(build, descriptor)
  local planned = graph.build(build, descriptor)
  if #planned == 0 then
    local info = debug.getinfo(build, "S")
    error(("%s:%d: the graph is empty; start one with graph:input(ID)"):format(info.short_src, info.linedefined), 0)
  end
  analysis.annotate(planned)
  local plan, only_input = make_plan(planned, descriptor)
  local Task = { process = process_stateless }

  ---@param task neap.streams.Task
  ---@param context neap.Context
  function Task.init(task, context)
    task.nodes = graph.build(build, descriptor)
    graph.expect_same(task.nodes, planned)
    analysis.annotate(task.nodes)
    task.run = Run.new(context, plan.operator_state and State.open(context) or nil)
    if plan.operator_state and context.job.config:get_integer "task.max.concurrency" > 1 then
      task.run.turns = require("neap.streams.turns").new(task.run, task.nodes, next(descriptor.stores or {}) ~= nil)
    end
    task.readers = wiring.connect(task.nodes, task.run)
    task.only_reader = task.readers[only_input] or false
    -- The last run may have left windows that only time will close.
    if plan.operator_state then task.run:wake(native.wall_ms()) end
    task.objects = functions.init(task.nodes, function(node)
      return task.run.parts[node] and task.run.parts[node].context or context
    end)
  end

  ---@param task neap.streams.Task
  function Task.close(task)
    local ok, problem = functions.close(task.objects)
    if not ok then error(problem, 0) end
  end

  if plan.operator_state then
    Task.process, Task.on_input_end = process, on_input_end
    ---@param task neap.streams.Task
    function Task.flush(task) task.run:save() end
  end
  return Task, plan
end

return streams
