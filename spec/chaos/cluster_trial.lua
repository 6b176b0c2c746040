-- Takes several jobs at once through the faults of one cluster, and times their stalls.
--
-- The jobs read one input, which never pauses. A job's stall lasts from a fault's end until, in every partition, it
-- has checkpointed a record that was written after that end, and no earlier transaction holds up its output's readers.
-- The next fault waits for that. A job that fails is left out from then on, and the others go on.
local Run = require "spec.chaos.run"
local cluster_faults = require "spec.chaos.cluster_faults"
local command = require "spec.support.command"
local report = require "spec.chaos.report"
local tally = require "spec.support.kafka_tally"
local uv = require "luv"

local cluster_trial = {}

-- Frequent heartbeats only shorten a broker's start and its clean stop.
cluster_trial.PROPERTIES = [[
default.replication.factor=3
min.insync.replicas=2
broker.heartbeat.interval.ms=500
]]

local STALL_LIMIT_S = 40
-- How often input is written, and checkpoints are made. Any oftener, and the brokers of six jobs saturate two cores.
local STEP_MS = 1000
local LOOK_EVERY_MS = 250
local USUAL_FAULT_S = 12
local MIN_RECORDS_PER_S = 400 -- Enough for each partition to get some soon.

local Trial = {}
Trial.__index = Trial

function Trial:announce(what)
  self.fault = ("fault %d (%s)"):format(self.number, what)
  report.say("%d/%d %s, at record %d", self.number, #self.plan, what, self.tally.fed)
end

function Trial:fail(run, problem)
  report.say("  %s FAILED: %s", run.name, problem)
  table.insert(self.problems, ("%s: %s"):format(run.name, problem:match "[^\n]*"))
end

-- Calls `action` for each job that is still going. If that raises, the job is over.
function Trial:each_run(action)
  for _, run in ipairs(self.runs) do
    if not run.is_over then
      local passed, problem = pcall(action, run)
      if not passed then
        if problem == report.INTERRUPTED then error(problem, 0) end
        run.is_over = true
        for _, process in pairs(run.containers) do process:signal "KILL" end
        self:fail(run, ("after %s, %s"):format(self.fault, problem))
      end
    end
  end
end

function Trial:topics()
  local topics = { self.tally.topic, "__consumer_offsets", "__transaction_state" }
  self:each_run(function(run)
    table.insert(topics, run.job.topics.output)
    table.insert(topics, run.job:changelog "totals")
  end)
  return topics
end

function Trial:await_in_sync()
  self.cluster:await_brokers()
  for _, topic in ipairs(self:topics()) do
    command.wait_until(function()
      for _, partition in pairs(self.cluster.admin:partitions(topic)) do
        if #partition.isr < #self.cluster.brokers then return command.sleep(LOOK_EVERY_MS) end
      end
      return true
    end, "three replicas of " .. topic .. " to be in sync", Run.PATIENCE_MS)
  end
end

-- The input

-- Spreads the records that are left over the faults that are left.
function Trial:records_per_s()
  local faults_left = #self.plan - self.number + 1
  return math.max((self.options.records - self.tally.fed) // (faults_left * USUAL_FAULT_S), MIN_RECORDS_PER_S)
end

-- The timer runs whenever this process waits. An error may not leave its callback.
function Trial:start_feed()
  self.feed = uv.new_timer()
  self.feed:start(0, STEP_MS, function()
    local fed, problem = pcall(self.tally.feed, self.tally, self:records_per_s() * STEP_MS // 1000)
    if not fed then self.feed_problem = problem end
  end)
end

-- Stalls

-- The first partition whose offset is below its mark plus `beyond`.
local function first_behind(offsets, marks, beyond)
  for partition = 0, #marks do
    if (offsets[partition] or 0) < marks[partition] + beyond then return partition end
  end
end

-- What the job has yet to do, if anything.
local function awaited(run, input_ends, output_ends)
  local partition = first_behind(run.job:committed "input", input_ends, 1)
  if partition then return "a checkpoint of partition " .. partition end
  partition = first_behind(run.job.admin:stable_ends(run.job.topics.output, run.tally.partitions), output_ends, 0)
  return partition and "the end of a transaction in the output's partition " .. partition
end

-- Waits until every job has gone on, and returns each one's stall in seconds. That includes the stall of the input's
-- writer, which is returned as `input`.
function Trial:await_progress()
  local began_ms, input_ends, output_ends, stalls = command.now_ms(), self.tally:ends(), {}, {}
  self:each_run(function(run) output_ends[run] = run.job:ends "output" end)
  repeat
    command.sleep(LOOK_EVERY_MS)
    if self.feed_problem then error(self.feed_problem, 0) end
    if not stalls.input and not first_behind(self.tally:ends(), input_ends, 1) then
      stalls.input = (command.now_ms() - began_ms) / 1000
    end
    local waiting = not stalls.input and command.now_ms() - began_ms < Run.PATIENCE_MS
    self:each_run(function(run)
      run:check_containers()
      if stalls[run] then return end
      local what = awaited(run, input_ends, output_ends[run])
      local waited_ms = command.now_ms() - began_ms
      if not what then
        stalls[run] = waited_ms / 1000
      elseif waited_ms > Run.PATIENCE_MS then
        error(("%.0f s passed without %s"):format(waited_ms / 1000, what), 0)
      else
        waiting = true
      end
    end)
  until not waiting
  return stalls
end

function Trial:judge(stalls)
  local figures = {}
  for i, run in ipairs(self.runs) do figures[i] = stalls[run] and ("%.1f"):format(stalls[run]) or "-" end
  report.say("  stalls, in s: %s; the input's own: %.1f", table.concat(figures, " "), stalls.input or math.huge)
  self:each_run(function(run)
    local stall = ("%.1f s, after %s"):format(stalls[run], self.fault)
    if stalls[run] > (run.longest_s or 0) then run.longest_s, run.longest = stalls[run], stall end
    if stalls[run] > STALL_LIMIT_S then self:fail(run, "it stalled for " .. stall) end
  end)
end

-- The whole

function Trial:inflict(fault)
  local make_whole = fault.inflict(self, fault)
  self:judge(self:await_progress())
  if make_whole then make_whole() end
  self:await_in_sync()
  -- Or one broker would come to lead everything.
  self.cluster.admin:elect_leader(nil, nil, "preferred")
end

function Trial:story()
  local counts, parts = {}, {}
  for _, fault in ipairs(self.plan) do counts[fault.kind] = (counts[fault.kind] or 0) + 1 end
  counts.container = nil
  for kind, count in pairs(counts) do parts[#parts + 1] = ("%s %d"):format(kind, count) end
  table.sort(parts)
  return ("%d faults of the cluster (%s) and %d kills of containers"):format(self.options.faults,
    table.concat(parts, ", "), self.options.kills)
end

-- Each of `variants` has the name, guarantee and command of a job.
function cluster_trial.run(cluster, variants, options)
  local began_ms = command.now_ms()
  local trial = setmetatable({ cluster = cluster, options = options, runs = {}, problems = {}, number = 0,
    fault = "the start", plan = cluster_faults.plan(options.faults, options.kills, options.kinds),
    tally = tally.create(cluster, options.partitions, options.repartitions) }, Trial)
  cluster:coordinator("any", "transaction") -- Makes its topic, even if no job needs it.
  for i, variant in ipairs(variants) do
    variant.options, variant.tally, variant.config = options, trial.tally, { ["task.commit.ms"] = STEP_MS }
    trial.runs[i] = Run.new(variant)
  end
  trial:each_run(Run.start_all)
  trial:each_run(Run.await_group)
  trial:start_feed()
  trial:await_progress()
  for number, fault in ipairs(trial.plan) do
    local going = false
    trial:each_run(function() going = true end)
    if not going then error(table.concat(trial.problems, "\n"), 0) end
    trial.number = number
    trial:inflict(fault)
  end
  trial.feed:close()
  trial.tally:feed(options.records - trial.tally.fed)
  trial.tally:flush()

  trial.fault = "the last fault"
  report.say("%d records through %s, in %.0f s", trial.tally.fed, trial:story(), (command.now_ms() - began_ms) / 1000)
  trial:each_run(function(run)
    report.say("%s: %s; its longest stall was %s", run.name, run:finish(true), run.longest)
  end)
  if #trial.problems > 0 then error(table.concat(trial.problems, "\n"), 0) end
end

return cluster_trial
