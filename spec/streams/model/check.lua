-- Runs seeded cases on Neap, through faults, and compares what it sends with what the model does.
--
--   NEAP_MODEL_SEEDS=200 build/neap test spec/streams/model
--   NEAP_MODEL_FIRST_SEED=123 NEAP_MODEL_SEEDS=1 build/neap test spec/streams/model --filter left_join
local compare_lines = require "spec.support.compare_lines"
local graph = require "spec.support.graph"
local input = require "spec.streams.model.input"
local model = require "spec.streams.model.model"
local testing = require "neap.testing"

local check = {}

local USUAL_SEEDS = 10
local SEEDS = tonumber(os.getenv "NEAP_MODEL_SEEDS") or USUAL_SEEDS
local FIRST_SEED = tonumber(os.getenv "NEAP_MODEL_FIRST_SEED") or 1

-- Every other case has so few results in a step that all of its work is cut up like a hot key's.
local SMALL_STEP = 4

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
local function key_of(n) return (n == 4 or n == 5) and ("long"):rep(150) .. ("+"):rep(n - 4) or tostring(n) end
local function has_key(_, key) return key ~= nil end
local function short(key) return key:sub(-20) end
local function id(value) return value and value.id or "-" end
local function both(left, right) return id(left) .. "+" .. id(right) end
]]

local function body_of(case, source)
  local lines = { PRELUDE }
  for _, stream in ipairs(case.streams) do
    if stream ~= "rows" then
      table.insert(lines, ("local %s = graph:input %q%s:filter(passes)\n")
        :format(stream, stream, (case.shape[stream] or ""):format(stream, stream)))
    end
  end
  return table.concat(lines) .. source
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

-- A key's final panes are in order, and so are its updates, but steps can cut in between the two.
VIEWS["in order"] = function(sent)
  local lines, counts = VIEWS["in any order"](sent), {}
  for i, record in ipairs(sent) do
    if record.output == "out" and record.key then
      local series = tostring(type(record.value) == "table" and record.value.final == true) .. record.key
      counts[series] = (counts[series] or 0) + 1
      lines[i] = ("%s, as the key's number %d"):format(lines[i], counts[series])
    end
  end
  return lines
end

VIEWS["to the second"] = function(sent)
  local lines = {}
  for i, line in ipairs(VIEWS["in any order"](sent)) do lines[i] = line:sub(1, -4) end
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
  local modules = graph.modules(body_of(case, case.former_graph or case.graph),
    { inputs = "{ " .. table.concat(inputs, ", ") .. " }", declare = case.declare })
  if case.step then modules.job = ('require("neap.streams.run").BUDGET = %d\n%s'):format(case.step, modules.job) end
  return testing.start("job.lua", { modules = modules, partitions = case.shape.partitions, config = config })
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

-- Gives `play(round)`. A fault that is to come at a stall waits for that, perhaps for some rounds. Unless a round
-- moves the clock, no partition is ever silent.
local function player(job, partitions, take_output, count)
  local all_tasks, armed = {}, nil
  for task = 1, partitions do all_tasks[task] = task - 1 end

  local function strike_if_due(round)
    if not armed or armed.stall_after and job:eval "(CALLS_LEFT or 0) >= 0" then return end
    if armed.commits then job:advance(3) end
    if armed.stall_after then
      count "faults amid unfinished work"
      if round.clock_ms then count "faults amid timers" end
      if take_output() > 0 and (#round == 1 or round.results) then
        count "faults between steps"
        count(armed.fault .. " between steps")
      end
    end
    FAULTS[armed.fault](job)
    if not job:is_running() then job:restart() end
    job:eval "CALLS_LEFT = nil"
    job:assign(all_tasks)
    job:advance(2)
    armed = nil
  end

  return function(round)
    if round.tasks then job:assign {} end
    if round.fault then
      armed = round
      job:eval(("CALLS_LEFT = %s"):format(round.stall_after))
    end
    if armed then take_output() end
    while job:now_ms() < (round.clock_ms or 0) do
      job:advance(math.min(round.clock_ms - job:now_ms(), 500))
      strike_if_due(round)
    end
    send(job, round)
    for _, tasks in ipairs { round.tasks, all_tasks } do
      job:assign(tasks)
      strike_if_due(round)
    end
    strike_if_due(round)
  end
end

-- Starts another graph on the same state, and crashes it amid its first work.
local function deploy(job, build, count)
  job:restart { modules = { build = "CALLS_LEFT = CALLS_LEFT or 5; " .. build } }
  job:advance(3)
  if job:eval "CALLS_LEFT < 0" then count "crashes amid a new graph's first work" end
  job:crash()
  job:restart { modules = { build = build } }
  job:advance(2)
end

local function run(case, rounds, count)
  local job <close> = start(case)
  local build, is_former = graph.modules(body_of(case, case.graph)).build, case.former_graph ~= nil
  local expected = model.start(build, case.shape.partitions, count)
  local sent, view = {}, VIEWS[case.compare]

  local function take_output()
    local before = #sent
    for _, output in ipairs { "out", "other", "late", "dead" } do
      for _, record in ipairs(job:output(output)) do sent[#sent + 1], record.output = record, output end
    end
    return #sent - before
  end
  local function compare(when, held_back)
    local function lines_of(records)
      local due = {}
      for _, record in ipairs(records) do due[#due + 1] = record.output ~= held_back and record or nil end
      return view(due)
    end
    take_output()
    compare_lines("what was sent " .. when, lines_of(expected.sent), lines_of(sent))
  end
  -- After a partition_by, entries may expire a little later than they could.
  local function compare_entries(when)
    for id, entries in pairs(expected.entries) do
      local found, least, most = job:metric("neap_streams_stored_entries", { operator = id }), entries.count()
      if found < least or found > most and not (entries.expire and case.shape.a) then
        error(("'%s' has %d entries %s, not %d"):format(id, found, when, least), 0)
      end
    end
  end

  local play = player(job, case.shape.partitions, take_output, count)
  for number, round in ipairs(rounds) do
    if round.clock_ms then expected.set_clock(round.clock_ms) end
    for _, record in ipairs(round) do
      if record.key == nil and record.value and case.refuses_null_keys then
        count "null keys that are bad records"
        table.insert(expected.sent, { output = "dead", value = record.value })
      else
        expected.read(record)
      end
    end
    play(round)
    if is_former and 2 * number >= #rounds then
      deploy(job, build, count)
      is_former = false
    end
    if round.is_checked and not is_former and case.holds_back ~= true then
      compare("by round " .. number, case.holds_back)
      if not case.holds_back then compare_entries("after round " .. number) end
    end
  end

  take_output()
  local early = #sent
  job:eval "CALLS_LEFT = nil"
  job:finish()
  assert(not job:is_running(), "the job did not come to its end")
  expected.finish()
  compare "in all"
  if early > #sent / 2 then count "most results before the end" end
end

-- Takes away rounds, records and faults for as long as the case still fails. Gives the last failure.
local function shrink(case, rounds, failure)
  local deadline = os.clock() + 3
  local function kind_of(reason) return (reason:gsub("%d", ""):sub(1, 30)) end
  local function keep_if_it_fails(undo)
    local passed, reason = pcall(run, case, rounds, function() end)
    if passed or kind_of(reason) ~= kind_of(failure) then undo() else failure = reason end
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

-- Runs a case for each seed, with the shapes in turn, and expects each of `features` to have come up.
-- `draw(shape, seed)` gives the case:
--   graph              the source, which starts from the streams `a` and `b` and may use PRELUDE
--   former_graph       one that sends nothing, and runs in its place for the first half of the input
--   streams            those of "a", "b" and the job's table "rows" that get records ({ "a" })
--   declare            more of the job's descriptor
--   compare            one of VIEWS
--   holds_back         when its results come is not modelled, so they are compared only at the end; or one such output
--   refuses_null_keys  such a record is expected as a dead letter
--   bursts             a hot key's input, in place of a drawn one
-- and what input.lua asks for.
local function agrees(shapes, features, draw, seeds)
  local counts = {}
  local function count(feature) counts[feature] = (counts[feature] or 0) + 1 end
  for seed = FIRST_SEED, FIRST_SEED + seeds - 1 do
    math.randomseed(seed)
    local shape, lap = shapes[(seed - 1) % #shapes + 1], (seed - 1) // #shapes
    local case = draw(shape, seed)
    case.shape, case.streams, case.turn = shape, case.streams or { "a" }, seed + lap
    case.step = not case.bursts and seed % 2 == 0 and SMALL_STEP or nil
    local rounds = case.bursts and input.hot_rounds(case, case.bursts) or input.rounds(case, input.records(case))
    local passed, failure = pcall(run, case, rounds, count)
    if not passed then
      failure = shrink(case, rounds, failure)
      local report = ("seed %d, %s, steps of %s:\n%s\n%s\n%s")
        :format(seed, shape.name, case.step or "the usual size", case.graph, describe(rounds), failure)
      error(report:gsub(input.LONG, "long"), 0)
    end
  end

  if SEEDS < USUAL_SEEDS then return end
  for _, feature in ipairs { "faults amid unfinished work", table.unpack(features) } do
    assert(counts[feature], "no case had " .. feature)
  end
end

function check.agrees(shapes, features, draw)
  agrees(shapes, features, draw, SEEDS)
end

-- The same for a hot key, whose results each kind of fault must have cut short. These take longer, so there are fewer.
function check.agrees_when_hot(draw)
  agrees(check.FEW, { "crashes between steps", "reloads between steps", "rebalances between steps" }, draw,
    (SEEDS + 3) // 4)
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

-- Source text that shows a stream, and counts it in windows which have no grace for results that come in steps.
function check.with_window(stream)
  return ([[local results = %s
    show(results)
    results:partition_by("all", function() return "all" end)
      :window("last", neap.tumbling(1, { grace_ms = 0, late = "late" })):count():send_to "other"]]):format(stream)
end

-- A burst that brings every partition of a stream to this time.
function check.everywhere(stream, time, results)
  return check.burst(stream, 12, function(i) return tostring(i), time end, results)
end

return check
