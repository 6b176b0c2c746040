-- Draws the ways to run a case, and runs it on Neap.
--
-- A way has the guarantee, the commit period, the first concurrency, the service's weather, and a list of events, each
-- { kind, after_ms } and what that kind needs.
local Service = require "spec.waits.simulation.service"
local answers = require "spec.waits.simulation.answers"
local cases = require "spec.waits.simulation.cases"
local json = require("neap").json
local pick = require("spec.time.same_answer.input").pick
local testing = require "neap.testing"

local runs = {}

local random = math.random

local JOB = "spec/waits/simulation/job"
local PATIENCE_MS = 3600 * 1000

local function draw_concurrency()
  return random(2, pick { 4, 16, 64 })
end

function runs.serial()
  return { guarantee = "at_least_once", commit_ms = 5000, concurrency = 1, events = {},
    weather = { seed = 0, delay_ms = 0, failure_rate = 0, slow_rate = 0 } }
end

local function draw_way(case, kinds)
  local way = { guarantee = pick { "at_least_once", "exactly_once" }, commit_ms = pick { 5, 40, 1000 },
    concurrency = draw_concurrency(), events = {}, drain_ms = pick { 0, 30, 2000 } }
  way.weather = { seed = random(1 << 30), delay_ms = pick { 3, 50, 200 }, failure_rate = 0,
    slow_rate = pick { 0, 0.03 } }
  for i = 1, 16 do
    local event = { kind = pick(kinds), after_ms = random(0, way.weather.delay_ms * pick { 1, 4 }) }
    if case.ending == "live" and random(2) == 1 then event.kind, event.count = "arrivals", random(pick { 3, 30 }) end
    event.concurrency = random(8) == 1 and 1 or draw_concurrency()
    event.host, event.ms, event.tasks = pick { "one.invalid", "two.invalid" }, pick { 300, 5000, 90000 }, {}
    for task = 0, case.tasks - 1 do event.tasks[#event.tasks + 1] = random(2) == 1 and task or nil end
    way.events[i] = event
  end
  return way
end

-- With delays, and nothing worse.
function runs.calm(case)
  return draw_way(case, { "pauses" })
end

function runs.disturbed(case)
  local kinds = { "pauses", "pauses" }
  for _, kind in ipairs { "crashes", "crashes", "stops", "reloads", "reassignments", "outages" } do
    kinds[#kinds + 1] = random(3) > 1 and kind or nil
  end
  local way = draw_way(case, kinds)
  way.is_flaky, way.weather.failure_rate = true, pick { 0, 0.03, 0.2 }
  return way
end

local Run = {}
Run.__index = Run

local function module_of(value)
  return ('return require("neap").json.decode(%q)'):format(json.encode(value))
end

-- Gives the modules that change.
function Run:next_life(concurrency)
  self.life = self.life + 1
  self.service.concurrency[self.life] = concurrency
  return { life = module_of { number = self.life, concurrency = concurrency, is_flaky = self.way.is_flaky } }
end

function Run:count_metrics()
  if self.job:metric "neap_call_conflicts_total" > 0 then self.count "conflicts" end
  if self.job:metric "neap_retries_total" > 0 then self.count "retries" end
end

function Run:restart(event)
  self:count_metrics()
  self.service:cancel(self.life)
  self.job:restart { modules = self:next_life(event.concurrency), run_until = self.run_until }
end

function Run:assign(tasks)
  if self.job:is_running() then self.job:assign(tasks) end
end

local EVENTS = {}

function EVENTS.pauses() end

function EVENTS.arrivals(run, event)
  local records, first = run.case.records.a, run.arrived + 1
  run.arrived = math.min(run.arrived + event.count, #records)
  run.job:send_all("a", table.move(records, first, run.arrived, 1, {}))
end

function EVENTS.outages(run, event)
  run.service.away_until[event.host] = run.job:now_ms() + event.ms
end

function EVENTS.crashes(run, event)
  run.job:crash()
  run.may_repeat = run.way.guarantee == "at_least_once"
  run:restart(event)
end

function EVENTS.stops(run, event)
  run.job:stop()
  assert(not run.job:is_running(), "the job has not stopped")
  run:restart(event)
end

function EVENTS.reloads(run, event)
  local has_reloaded, reason = run.job:reload(run:next_life(event.concurrency))
  assert(has_reloaded or not run.job:is_running(), reason)
  run.service:cancel(run.life - 1)
end

function EVENTS.reassignments(run, event)
  local all = {}
  for task = 1, run.case.tasks do all[task] = task - 1 end
  run:assign(event.tasks)
  run.service:cancel(run.life, event.tasks)
  run.job:advance(event.after_ms)
  run:assign(all)
  -- With only some of its tasks, the container may have come to the end.
  if not run.job:is_running() then run:restart(event) end
end

function Run:advance(ms)
  self.job:advance(ms)
  self.service:check()
end

function Run:start()
  local case, way = self.case, self.way
  local modules, records = self:next_life(way.concurrency), { rows = case.rows }
  modules.plan = module_of(case.plan)
  local partitions = { spread = 3 }
  for _, id in ipairs(case.inputs) do partitions[id], records[id] = case.tasks, self.run_until and case.records[id] end
  -- The job has no input yet, so it cannot fail before the spec holds it.
  self.job = testing.start(JOB, {
    modules = modules,
    partitions = partitions,
    now_ms = cases.NOW_MS,
    config = {
      ["job.guarantee"] = way.guarantee, ["task.commit.ms"] = way.commit_ms, ["task.drain.ms"] = way.drain_ms,
    },
    http = function(request) return self.service:serve(request) end,
  })
  self.job:crash()
  self.service:cancel(self.life)
  self.job:restart { modules = self:next_life(way.concurrency), records = records, run_until = self.run_until }
end

function Run:play()
  self:start()
  for _, event in ipairs(self.way.events) do
    self:advance(event.after_ms)
    if not self.job:is_running() then return end
    if self.service:in_flight() > 1 then self.count(event.kind .. " with calls in progress") end
    EVENTS[event.kind](self, event)
  end
  if not self.run_until then
    EVENTS.arrivals(self, { count = #self.case.records.a })
    self.job:finish()
  end
  local step_ms = 10
  while self.job:is_running() do
    if self.job:now_ms() > cases.NOW_MS + PATIENCE_MS then
      error("the job does not come to its end: " .. json.encode(self.job:status().tasks), 0)
    end
    self:advance(step_ms)
    step_ms = step_ms * 5 // 4
  end
end

function Run:answer()
  local answer, descriptor = {}, self.case.plan.descriptor
  for output in pairs(descriptor.outputs) do
    for _, record in ipairs(self.job:output(output)) do answers.add_record(answer, output, record) end
  end
  local stores = { self.case.plan.timer and "__timers" or nil }
  -- When an expired entry goes is up to the clock. What calls could see of it is in their sums.
  for name, store in pairs(descriptor.stores) do stores[#stores + 1] = not store.ttl_ms and name or nil end
  for _, name in ipairs(stores) do
    for task = 0, self.case.tasks - 1 do
      for key, value in self.job:store(name, task):all() do answers.add_entry(answer, name, task, key, value) end
    end
  end
  return answer
end

function Run:__close()
  if self.job then self.job:close() end
end

-- Gives the answer, whether its outputs may repeat, and the requests that were repeated.
function runs.play(case, way, count)
  local run <close> = setmetatable({ case = case, way = way, count = count, life = 0, arrived = 0,
    run_until = case.ending ~= "live" and case.ending or nil }, Run)
  way.weather.timeout_ms = cases.TIMEOUT_MS
  run.service = Service.new(way.weather, function() return run.job and run.job:now_ms() or cases.NOW_MS end,
    function(stream, task) return run.job:checkpoint(stream, task) end, count)

  local has_ended, failure = pcall(run.play, run)
  local may_fail = case.raises and case.plan.descriptor.config["task.on.error"] == "fail"
  failure = not has_ended and (may_fail and failure:match "the job failed: [^\n]*" or error(failure, 0))
  run.service:check()
  run:count_metrics()
  local answer = run:answer()
  answer.failure = failure and { failure } or nil
  return answer, run.may_repeat, run.service.repeats
end

return runs
