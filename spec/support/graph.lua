-- Starts streams jobs whose graph is given as text. Put `after_each(graph.clean_up)` in each spec file.
local testing = require "neap.testing"

local graph = {}

local jobs = {}

local JOB = [[
return require("neap").application {
  name = "graph", streams = "build",
  inputs = %s,
  outputs = { out = {}, other = {}, late = {}, dead = {} },
  %s
}]]

-- Kept to one line, so that line N of a spec's text is line N of the module.
local PRELUDE = 'local neap = require "neap"; '
  .. "local function zero() return 0 end; local function count(n) return n + 1 end; "
  .. "local function add(a, b) return a + b end; local function same(value) return value end; "
  .. "local function by_key(_, key) return key end; "
  .. "local function brief(pane, key) "
  .. 'return ("%s %d-%d %s"):format(key, pane.start_ms, pane.end_ms, pane.value) end; '
  .. "return function(graph) "

-- The modules of a job whose build function has this body. `options.inputs` and `.declare` go into the descriptor.
function graph.modules(body, options)
  options = options or {}
  return { job = JOB:format(options.inputs or "{ a = {} }", options.declare or ""), build = PRELUDE .. body .. "\nend" }
end

graph.TWO_INPUTS = "{ a = {}, b = {} }"

-- The remaining options are those of testing.start.
function graph.start(body, options)
  options = options or {}
  local job = testing.start("job.lua", {
    modules = graph.modules(body, options),
    partitions = options.partitions,
    config = options.config,
    now_ms = options.now_ms,
    records = options.records,
    run_until = options.run_until,
  })
  jobs[#jobs + 1] = job
  return job
end

function graph.reload(job, body)
  return job:reload { build = graph.modules(body).build }
end

-- Takes the values that reached an output.
function graph.values(job, output)
  local values = {}
  for i, record in ipairs(job:output(output or "out")) do values[i] = record.value end
  return values
end

function graph.sorted(job, output)
  local values = graph.values(job, output)
  table.sort(values)
  return values
end

-- Sends the value 1 under `key` to the input "a", at each of these event times.
function graph.send_at(job, key, times, partition)
  for _, time in ipairs(times) do job:send("a", key, 1, { timestamp = time, partition = partition }) end
end

-- The same, as a list of records for a backlog.
function graph.records_at(key, times, partition)
  local records = {}
  for i, time in ipairs(times) do records[i] = { key = key, value = 1, timestamp = time, partition = partition } end
  return records
end

function graph.count_state(job, partition)
  local count = 0
  for _ in job:store("__operators", partition):all() do count = count + 1 end
  return count
end

function graph.clean_up()
  for _, job in ipairs(jobs) do job:close() end
  jobs = {}
end

return graph
