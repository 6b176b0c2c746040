-- Runs seeded cases on Neap, through faults, and compares what it sends with what the model does.
--
--   NEAP_MODEL_SEEDS=200 build/neap test spec/streams/model
--   NEAP_MODEL_FIRST_SEED=123 NEAP_MODEL_SEEDS=1 build/neap test spec/streams/model --filter left_join
local compare_lines = require "spec.support.compare_lines"
local graph = require "spec.support.graph"
local input = require "spec.streams.model.input"
local model = require "spec.streams.model.model"

local check = {}

local USUAL_SEEDS = 3
local SEEDS = tonumber(os.getenv "NEAP_MODEL_SEEDS") or USUAL_SEEDS
local FIRST_SEED = tonumber(os.getenv "NEAP_MODEL_FIRST_SEED") or 1

local MOVED = ':partition_by("%s-1", by_key)'
local MOVED_TWICE = ':partition_by("%s-1", function(_, key) return key and key .. "!" end)'
  .. ':partition_by("%s-2", function(_, key) return key and key:sub(1, -2) end)'

-- What lies between the inputs and the streams `a` and `b` that a case's graph starts from.
local ONE, THREE = { name = "one partition", partitions = 1 }, { name = "three partitions", partitions = 3 }
check.MOVED = {
  { name = "one partition, repartitioned", partitions = 1, a = MOVED, b = MOVED },
  { name = "three partitions, repartitioned", partitions = 3, a = MOVED, b = MOVED },
  { name = "two partitions, one input repartitioned twice", partitions = 2, a = MOVED_TWICE, reorders = true },
}
check.ALL = { ONE, THREE, table.unpack(check.MOVED) }
check.FEW = { ONE, THREE, check.MOVED[2] }

-- Once CALLS_LEFT is used up, `step` stalls the task. That leaves work unfinished at any point of the graph.
local PRELUDE = [[
local function step(value)
  CALLS_LEFT = (CALLS_LEFT or math.huge) - 1
  if CALLS_LEFT < 0 then error(neap.retry(1)) end
  return value
end
local function passes(value) return step(not value or value.id ~= 0) end
local function show(stream, output) stream:map(step):send_to(output or "out") end
local function id(value) return value and value.id or "-" end
local function both(left, right) return id(left) .. "+" .. id(right) end
]]

local function body_of(case)
  local lines = { PRELUDE }
  for _, stream in ipairs(case.streams) do
    if stream ~= "rows" then
      table.insert(lines, ("local %s = graph:input %q%s:filter(passes)\n")
        :format(stream, stream, (case.shape[stream] or ""):format(stream, stream)))
    end
  end
  return table.concat(lines) .. case.graph
end

local function text(value)
  if type(value) ~= "table" then return tostring(value) end
  local fields = {}
  for name, inner in pairs(value) do fields[#fields + 1] = name .. "=" .. text(inner) end
  table.sort(fields)
  return "{" .. table.concat(fields, ",") .. "}"
end

-- The ways to compare, as functions that make lines of { output, key, value, timestamp }.
local VIEWS = {}

VIEWS["in any order"] = function(sent)
  local lines = {}
  for i, record in ipairs(sent) do
    record.line = record.line or ("%s %s: %s at %s"):format(record.output, record.key, text(record.value),
      record.output == "dead" and "some time" or record.timestamp)
    lines[i] = record.line
  end
  return lines
end

VIEWS["in order"] = function(sent)
  local lines, counts = VIEWS["in any order"](sent), {}
  for i, record in ipairs(sent) do
    if record.output == "out" and record.key then
      counts[record.key] = (counts[record.key] or 0) + 1
      lines[i] = ("%s, as the key's number %d"):format(lines[i], counts[record.key])
    end
  end
  return lines
end

VIEWS["as a table"] = function(sent)
  local rows, lines = {}, {}
  for i, record in ipairs(sent) do
    local name = record.output == "dead" and i or record.output .. " " .. tostring(record.key)
    rows[name] = record.value and ("%s %s: %s"):format(record.output, record.key, text(record.value))
  end
  for _, line in pairs(rows) do lines[#lines + 1] = line end
  return lines
end

local FAULTS = {
  crashes = function(job) job:crash() end,
  stops = function(job) job:stop() end,
  reloads = function(job) assert(job:reload {}) end,
  rebalances = function(job) job:assign {} end,
}

local function start(case)
  local inputs = {}
  for _, stream in ipairs(case.streams) do inputs[#inputs + 1] = stream ~= "rows" and stream .. " = {}" or nil end
  -- Outputs of a run that crashes repeat under at_least_once, and so could not be compared.
  local config = { ["job.guarantee"] = "exactly_once", ["task.commit.ms"] = 2, ["log.level"] = "error" }
  if case.refuses_null_keys then config["task.on.error"], config["task.dead.letter.stream"] = "dead_letter", "dead" end
  return graph.start(body_of(case), { inputs = "{ " .. table.concat(inputs, ", ") .. " }", declare = case.declare,
    partitions = case.shape.partitions, config = config })
end

local function send(job, round)
  local first = 1
  for last, record in ipairs(round) do
    if not round[last + 1] or round[last + 1].stream ~= record.stream then
      local burst = {}
      for i = first, last do
        local it = round[i]
        burst[#burst + 1] = { key = it.key, value = it.value, timestamp = it.timestamp, partition = it.partition }
      end
      job:send_all(record.stream, burst)
      first = last + 1
    end
  end
end

-- The clock moves so little that no partition is ever silent.
local function play(job, round, all_tasks, take_output, count)
  if round.tasks then job:assign {} end
  if round.stall_after then job:eval("CALLS_LEFT = " .. round.stall_after) end
  take_output()
  send(job, round)
  if round.tasks then job:assign(round.tasks) end
  if round.fault then
    if round.commits then job:advance(3) end
    local has_sent = take_output() > 0
    if job:eval "(CALLS_LEFT or 0) < 0" then
      count "faults amid unfinished work"
      if has_sent and round.results then count(round.fault .. " between steps") end
    end
    FAULTS[round.fault](job)
    if not job:is_running() then job:restart() end
    job:eval "CALLS_LEFT = nil"
  end
  if round.fault or round.tasks then
    job:assign(all_tasks)
    job:advance(2)
  end
end

local function run(case, rounds, count)
  local job <close> = start(case)
  local expected = model.start(graph.modules(body_of(case)).build, case.shape.partitions, count)
  local sent, all_tasks, view = {}, {}, VIEWS[case.compare]
  for task = 1, case.shape.partitions do all_tasks[task] = task - 1 end

  local function take_output()
    local before = #sent
    for _, output in ipairs { "out", "other", "late", "dead" } do
      for _, record in ipairs(job:output(output)) do sent[#sent + 1], record.output = record, output end
    end
    return #sent - before
  end
  local function compare(when)
    take_output()
    compare_lines("what was sent " .. when, view(expected.sent), view(sent))
  end
  local function set_clock(ms)
    expected.set_clock(ms)
    job:advance(math.max(0, ms - job:now_ms()))
  end

  for number, round in ipairs(rounds) do
    if round.clock_ms then set_clock(round.clock_ms) end
    for _, record in ipairs(round) do
      if record.key == nil and record.value and case.refuses_null_keys then
        count "null keys that are bad records"
        table.insert(expected.sent, { output = "dead", value = record.value })
      else
        expected.read(record)
      end
    end
    play(job, round, all_tasks, take_output, count)
    if round.is_checked and not case.holds_back then
      job:advance(case.settle_ms or 0)
      compare("by round " .. number)
    end
  end

  if case.has_clock then set_clock(job:now_ms() + 20000) end
  job:advance(case.settle_ms or 0)
  take_output()
  local early = #sent
  job:finish()
  assert(not job:is_running(), "the job did not come to its end")
  expected.finish()
  compare "in all"
  if early > #sent / 2 then count "most results before the end" end
end

-- Takes away rounds, records and faults for as long as the case still fails. Gives the last failure.
local function shrink(case, rounds, failure)
  local deadline = os.clock() + 5
  local function keep_if_it_fails(undo)
    local passed, reason = pcall(run, case, rounds, function() end)
    if passed then undo() else failure = reason end
  end
  local function thin(list, is_needed)
    for i = #list, 1, -1 do
      if os.clock() < deadline and not is_needed(list[i]) then
        local removed = table.remove(list, i)
        keep_if_it_fails(function() table.insert(list, i, removed) end)
      end
    end
  end
  for _ = 1, 2 do
    thin(rounds, function(round) return round[1] and round[1].is_needed end)
    for _, round in ipairs(rounds) do
      thin(round, function(record) return record.is_needed end)
      local fault, stall_after = round.fault, round.stall_after
      if fault then
        round.fault, round.stall_after = nil, nil
        keep_if_it_fails(function() round.fault, round.stall_after = fault, stall_after end)
      end
    end
  end
  return failure
end

local function describe(rounds)
  local lines = {}
  for number, round in ipairs(rounds) do
    local records, rest = {}, {}
    for i = 1, math.min(#round, 30) do
      local record = round[i]
      records[i] = ("%s/%d %s: %s at %d"):format(record.stream, record.partition, record.key, text(record.value),
        record.timestamp)
    end
    for name, value in pairs(round) do rest[name] = type(name) == "string" and value or nil end
    lines[number] = ("round %d: %s %s"):format(number, table.concat(records, "; "), text(rest))
  end
  return table.concat(lines, "\n")
end

-- Runs a case for each seed and shape, and expects each of `features` to have come up. `draw(shape)` gives the case:
--   graph              the source, which starts from the streams `a` and `b` and may use PRELUDE
--   streams            those of "a", "b" and the job's table "rows" that get records ({ "a" })
--   declare            more of the job's descriptor
--   compare            one of VIEWS
--   holds_back         when its results come is not modelled, so they are compared only at the end
--   refuses_null_keys  such a record is expected as a dead letter
--   bursts             a hot key's input, in place of a drawn one
-- and what input.lua asks for.
function check.agrees(shapes, features, draw)
  local counts = {}
  local function count(feature) counts[feature] = (counts[feature] or 0) + 1 end
  for seed = FIRST_SEED, FIRST_SEED + SEEDS - 1 do
    -- Hot keys take long, so their seeds share the shapes out.
    for number, shape in ipairs(shapes.take_turns and { shapes[seed % #shapes + 1] } or shapes) do
      math.randomseed(seed, number)
      local case = draw(shape)
      case.shape, case.streams, case.turn = shape, case.streams or { "a" }, seed
      local rounds = case.bursts and input.hot_rounds(case, case.bursts) or input.rounds(case, input.records(case))
      local passed, failure = pcall(run, case, rounds, count)
      if not passed then
        failure = shrink(case, rounds, failure)
        error(("seed %d, %s:\n%s\n%s\n%s"):format(seed, shape.name, case.graph, describe(rounds), failure), 0)
      end
      graph.clean_up()
    end
  end

  if SEEDS < USUAL_SEEDS then return end
  for _, feature in ipairs { "faults amid unfinished work", table.unpack(features) } do
    assert(counts[feature], "no case had " .. feature)
  end
end

-- The same for a hot key, whose results each kind of fault must have cut short.
function check.agrees_when_hot(draw)
  check.agrees({ take_turns = true, table.unpack(check.FEW) },
    { "crashes between steps", "reloads between steps", "rebalances between steps" }, draw)
end

-- Text with each $name replaced.
function check.fill(template, values)
  return (template:gsub("%$([%w_]+)", values))
end

-- A burst of `count` records for `input.hot_rounds`. `make(i)` gives each one's key, time, and n or false for a delete.
function check.burst(stream, count, make, results)
  local burst = { results = results }
  for i = 1, count do
    local key, time, n = make(i)
    burst[i] = { stream = stream, key = key, timestamp = time, value = n ~= false and { id = i, n = n or 0 } or nil }
  end
  return burst
end

-- A burst that brings every partition of a stream to this time.
function check.everywhere(stream, time, results)
  return check.burst(stream, 12, function(i) return tostring(i), time end, results)
end

return check
