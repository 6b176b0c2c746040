-- Seeded jobs that wait, run one message at a time, and then many at a time through delays and faults.
--
--   NEAP_WAIT_SEEDS=500 scripts/dev/test spec/waits/simulation_spec.lua
--   NEAP_WAIT_FIRST_SEED=123 NEAP_WAIT_SEEDS=1 scripts/dev/test --filter graph spec/waits/simulation_spec.lua
local answers = require "spec.waits.simulation.answers"
local cases = require "spec.waits.simulation.cases"
local model = require "spec.waits.simulation.model"
local runs = require "spec.waits.simulation.runs"

local USUAL_SEEDS = 10
local SEEDS = tonumber(os.getenv "NEAP_WAIT_SEEDS") or USUAL_SEEDS
local FIRST_SEED = tonumber(os.getenv "NEAP_WAIT_FIRST_SEED") or 1

local WAYS = { "calm", "disturbed", "disturbed" }

-- What the runs must have met, for the test to mean anything.
local FEATURES = {
  "conflicts", "requests in flight together", "retries", "no connection", "time-out", 429, 502, 503, 504, "Retry-After",
  "outage", "crashes with calls in progress", "stops with calls in progress", "reloads with calls in progress",
  "reassignments with calls in progress", "outages with calls in progress", "arrivals with calls in progress",
}

local KINDS = {
  { name = "basic", title = "a task, whose answer a model gives too" },
  { name = "task", title = "a task with two inputs, tables and disorder" },
  { name = "batches", title = "a task that takes batches" },
  { name = "graph", title = "a graph" },
}

-- After an error a batch comes again one record at a time, and a graph's next call makes the results that were undone.
local function check_asked_once(case, repeats)
  local redoes_work = case.raises and (case.kind == "batches" or case.kind == "graph")
  for _, request in ipairs(repeats) do
    if request.is_of_message or not redoes_work then error("this was asked twice: " .. request.name, 0) end
  end
end

local function check(kind, seed, count, progress)
  math.randomseed(seed, 0)
  local case = cases.draw(kind)
  progress.way = "serial"
  local expected = runs.play(case, runs.serial(), function() end)
  if kind == "basic" then model.check(case, expected) end

  for number, name in ipairs(WAYS) do
    math.randomseed(seed, number)
    local way = runs[name](case)
    progress.way = ("%s run %d, %s, concurrency %d"):format(name, number, way.guarantee, way.concurrency)
    local answer, may_repeat, repeats = runs.play(case, way, count)
    answers.compare(expected, answer, may_repeat, case.unordered)
    if name == "calm" then check_asked_once(case, repeats) end
  end
end

-- Runs a kind's seeds, once. It then has the features that they `met`, and any `failure`.
local function simulate(kind)
  if kind.met then return kind end
  local met, failed, first_failure = {}, {}, nil
  for seed = FIRST_SEED, FIRST_SEED + SEEDS - 1 do
    local progress = {}
    local has_passed, reason = pcall(check, kind.name, seed, function(feature) met[feature] = true end, progress)
    if not has_passed then
      failed[#failed + 1] = seed
      first_failure = first_failure or ("seed %d, %s: %s"):format(seed, progress.way, reason)
    end
  end
  kind.met, kind.failure = met, first_failure and first_failure .. "\nfailed seeds: " .. table.concat(failed, " ")
  return kind
end

describe("calls that wait give the answer of a serial run", function()
  for _, kind in ipairs(KINDS) do
    it("in " .. kind.title, function()
      if simulate(kind).failure then error(kind.failure, 0) end
      if SEEDS < USUAL_SEEDS or kind.name == "batches" then return end -- Batches never overlap.
      assert.is_true(kind.met.conflicts, "no run had a conflict")
    end)
  end

  if SEEDS < USUAL_SEEDS then return end
  it("through every kind of delay and fault", function()
    for _, feature in ipairs(FEATURES) do
      local is_met = false
      for _, kind in ipairs(KINDS) do is_met = is_met or simulate(kind).met[feature] or false end
      assert.is_true(is_met, "no run had " .. feature)
    end
  end)
end)
