-- Seeded jobs and input, run as a backlog, live in several interleavings, and through faults, against brute force.
--
--   NEAP_TIME_SEEDS=500 scripts/dev/test spec/time/same_answer_spec.lua
--   NEAP_TIME_FIRST_SEED=123 NEAP_TIME_SEEDS=1 scripts/dev/test spec/time/same_answer_spec.lua
local compare = require "spec.support.compare_lines"
local jobs = require "spec.time.same_answer.jobs"
local model = require "spec.time.same_answer.model"
local runs = require "spec.time.same_answer.runs"

local USUAL_SEEDS = 25
local SEEDS = tonumber(os.getenv "NEAP_TIME_SEEDS") or USUAL_SEEDS
local FIRST_SEED = tonumber(os.getenv "NEAP_TIME_FIRST_SEED") or 1

local RUNS = { "backlog", "live", "live", "on_the_clock", "disturbed", "disturbed" }

-- What the cases must have met, for the test to mean anything.
local FEATURES = {
  both = {
    "at_least_once", "exactly_once", "1 inputs", "2 inputs", "3 inputs", "1 tasks", "4 tasks", "empty partitions",
    "record timestamps", "times in ms", "times in s", "times in us", "times in ns", "times in RFC 3339",
    "tombstones", "growing disorder", "past rows of a global table", "past rows of a task's table", "deleted rows",
    "rows later than their message", "crashes", "crashes amid unfinished work", "reloads",
    "reloads amid unfinished work", "rebalances", "rebalances amid unfinished work", "stops", "pauses",
    "runs on the clock", "rows of the same time as their message",
  },
  task = {
    "timers replaced", "timers deleted", "timers set by timers", "timers fired by the watermark",
    "timers fired by the end", "expired entries", "entries still alive",
  },
  graph = {
    "timestamp functions", "graced disorder", "tumbling panes", "hopping panes", "session panes",
    "panes in further windows", "panes repartitioned", "messages repartitioned twice", "merges",
    "tombstones that survive", "pairs", "panes joined", "lone left messages", "lone right messages",
    "joins' results in windows",
  },
}

local function count_input(case, count)
  for _, feature in ipairs { case.guarantee, #case.inputs .. " inputs", case.tasks .. " tasks" } do count(feature) end
  for _, source in ipairs(case.inputs) do count(source.clock.name) end
  for _, lane in ipairs(case.lanes) do
    if not lane.records[1] then count "empty partitions" end
    for _, record in ipairs(lane.records) do
      if record.value == nil then count "tombstones" end
      if record.is_out_of_order then count(case.disorder .. " disorder") end
    end
  end
end

-- Gives nil, or all that is needed to look into the failure.
local function check(kind, seed, count)
  math.randomseed(seed, 0)
  local case = jobs.draw(kind)
  count_input(case, count)
  local expected = model.answer(case, count)
  for number, way in ipairs(RUNS) do
    math.randomseed(seed, number)
    local steps = {}
    local passed, reason = pcall(function()
      local answer = runs[way](case, steps, count)
      expected.expiring = expected.expiring or answer.expiring
      compare("the output", expected.outputs, answer.outputs, answer.may_repeat)
      compare("the final state", expected.state, answer.state)
      compare("the entries that have yet to expire", expected.expiring, answer.expiring)
    end)
    if not passed then
      return ("%s\n%s\nsteps: %s\n\nseed %d, run %d (%s), %d tasks, disorder %s: %s"):format(case.descriptor, case.code,
        table.concat(steps, " "), seed, number, way, case.tasks, case.disorder, reason)
    end
  end
end

describe("the same input gives the same answer, live, as a backlog and through faults,", function()
  for _, kind in ipairs { "task", "graph" } do
    it("in a " .. kind, function()
      local counts, failed, first_failure = {}, {}, nil
      local function count(feature) counts[feature] = (counts[feature] or 0) + 1 end
      for seed = FIRST_SEED, FIRST_SEED + SEEDS - 1 do
        local failure = check(kind, seed, count)
        if failure then failed[#failed + 1], first_failure = seed, first_failure or failure end
      end
      if first_failure then error(("%s\nfailed seeds: %s"):format(first_failure, table.concat(failed, " ")), 0) end

      if SEEDS < USUAL_SEEDS then return end
      for _, features in ipairs { FEATURES.both, FEATURES[kind] } do
        for _, feature in ipairs(features) do assert.is_not_nil(counts[feature], "no case had " .. feature) end
      end
    end)
  end
end)
