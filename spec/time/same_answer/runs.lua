-- The ways to run a case on Neap. Each gives { outputs, state, expiring, may_repeat }, and notes its steps in `steps`.
local input = require "spec.time.same_answer.input"
local model = require "spec.time.same_answer.model"
local testing = require "neap.testing"

local runs = {}

local pick, random = input.pick, math.random

local DAY_MS = 24 * 3600 * 1000
local RETRY_MS = 10
-- After a minute a silent partition no longer holds back the others, and the promise ends.
local CLOCK_LIMIT_MS = 50000

-- Once `left` more steps are made, every call stalls. That leaves work unfinished at any point of the job.
local TRAP = ([[
local trap = { left = math.huge }
function trap.step()
  trap.left = trap.left - 1
  if trap.left < 0 then error(require("neap").retry(%d)) end
end
return trap
]]):format(RETRY_MS)

local function to_send(lane, record)
  return { key = record.key, value = record.value, timestamp = record.timestamp, partition = lane.partition }
end

local function start(case, records, now_ms)
  local partitions = {}
  for _, list in ipairs { case.inputs, case.tables } do
    for _, source in ipairs(list) do partitions[source.id] = source.partitions end
  end
  return testing.start("job.lua", {
    modules = { job = case.descriptor, code = case.code, trap = TRAP },
    partitions = partitions,
    now_ms = now_ms or input.START_MS + pick { 1, 30, 400 } * DAY_MS,
    records = records,
    run_until = records and "end",
  })
end

local function answer_of(case, job)
  assert(not job:is_running(), "the job did not come to its end")
  local answer = { outputs = {}, state = {}, expiring = {} }
  for i, record in ipairs(job:output "out") do answer.outputs[i] = record.value end
  for _, record in ipairs(case.code:find ":window" and job:output "__late" or {}) do
    table.insert(answer.outputs, "late: " .. record.raw_value)
  end
  for id, store in pairs(case.stores) do
    for partition = 0, case.tasks - 1 do
      for key, value in job:store(id, partition):all() do
        table.insert(store.ttl_ms and answer.expiring or answer.state, model.entry(case, id, partition, key, value))
      end
    end
  end
  return answer
end

function runs.backlog(case)
  local records = {}
  for _, lanes in ipairs { case.lanes, case.tables } do
    for _, lane in ipairs(lanes) do
      records[lane.stream] = records[lane.stream] or {}
      for _, record in ipairs(lane.records) do table.insert(records[lane.stream], to_send(lane, record)) end
    end
  end
  local job <close> = start(case, records)
  return answer_of(case, job)
end

-- Gives bursts, as { lane, first, last }, of up to `longest` messages. The lane goes next for which `urgency(lane,
-- record)` is highest, but no row comes after a message that could need it.
local function interleave(case, longest, urgency)
  local bursts, sent = {}, setmetatable({}, { __index = function() return 0 end })
  local function take(lane, last)
    if last > sent[lane] then bursts[#bursts + 1] = { lane = lane, first = sent[lane] + 1, last = last } end
    sent[lane] = math.max(sent[lane], last)
  end
  local function take_rows(time)
    for _, rows in ipairs(case.tables) do
      local last = 0
      for i, row in ipairs(rows.records) do last = (row.is_first or row.time <= time) and i or last end
      take(rows, last)
    end
  end

  while true do
    local chosen, highest = nil, -math.huge
    for _, lane in ipairs(case.lanes) do
      local record = lane.records[sent[lane] + 1]
      local score = record and urgency(lane, record) or -math.huge
      if score > highest then chosen, highest = lane, score end
    end
    if not chosen then break end
    local last = math.min(sent[chosen] + random(longest), #chosen.records)
    for i = sent[chosen] + 1, last do take_rows(chosen.records[i].time) end
    take(chosen, last)
  end
  take_rows(math.huge)
  return bursts
end

-- Lanes may go at very different speeds, so that one is all read before another starts.
local function shuffle(case)
  local skew, speeds = pick { 1, 4, 100 }, {}
  for _, lane in ipairs(case.lanes) do speeds[lane] = skew ^ random(3) end
  return interleave(case, pick { 1, 3, 12 }, function(lane) return random() * speeds[lane] end)
end

local function send(job, burst, steps)
  local lane, records = burst.lane, {}
  for i = burst.first, burst.last do records[#records + 1] = to_send(lane, lane.records[i]) end
  steps[#steps + 1] = ("%s%s[%d-%d]"):format(lane.stream, lane.partition or "", burst.first, burst.last)
  job:send_all(lane.stream, records)
end

function runs.live(case, steps)
  local job <close> = start(case)
  for _, burst in ipairs(shuffle(case)) do send(job, burst, steps) end
  -- While all partitions are silent, time stands still.
  if random(2) == 1 then job:advance(3 * CLOCK_LIMIT_MS) end
  job:finish()
  return answer_of(case, job)
end

-- Silence cannot matter to input in order, unless a tombstone ends it: timers have then fired that it would delete.
local function may_be_silent(case)
  for _, lane in ipairs(case.kind == "task" and case.lanes or {}) do
    for _, record in ipairs(lane.records) do
      local silent_ms = record.watermark > 0 and record.time - record.watermark or 0
      if not record.value and silent_ms > CLOCK_LIMIT_MS then return false end
    end
  end
  return case.disorder == "none"
end

-- Each message is sent when it happens, so partitions fall silent for over a minute, and come back.
function runs.on_the_clock(case, steps, count)
  if not may_be_silent(case) then return runs.live(case, steps) end
  count "runs on the clock"
  local job <close> = start(case, nil, input.START_MS)
  for _, burst in ipairs(interleave(case, 1, function(_, record) return -record.time end)) do
    if burst.lane.partition then job:advance(burst.lane.records[burst.first].time - job:now_ms()) end
    send(job, burst, steps)
  end
  job:finish()
  return answer_of(case, job)
end

local function some_tasks(case, chance)
  local tasks = {}
  for partition = 0, case.tasks - 1 do
    if random() < chance then tasks[#tasks + 1] = partition end
  end
  return tasks
end

-- Each takes the run, whose job is running, and may leave the job stopped. Input then piles up until a restart.
local FAULTS = {
  crashes = function(run)
    run.job:crash()
    run.has_crashed = true
  end,
  stops = function(run) run.job:stop() end,
  reloads = function(run) assert(run.job:reload { code = ("%s-- %d"):format(run.case.code, random(1000000)) }) end,
  rebalances = function(run) run.job:assign(some_tasks(run.case, pick { 0, 0.5, 1 })) end,
  pauses = function(run)
    if run.is_clock_free then return run.job:advance(random(3 * CLOCK_LIMIT_MS)) end
    run.job:advance(math.max(0, math.min(pick { 150, 1000, 6000 }, run.clock_limit_ms - run.job:now_ms())))
  end,
}
local FAULT_NAMES = { "crashes", "crashes", "stops", "reloads", "rebalances", "rebalances", "pauses", "pauses" }

local function set_trap(job, steps_left)
  job:eval(('require("trap").left = %s'):format(steps_left))
end

local function send_with_fault(run, burst, steps, count)
  local job, fault, steps_left = run.job, pick(FAULT_NAMES), random(2) == 1 and random(0, 6)
  if steps_left then
    steps[#steps + 1] = ("(stall after %d)"):format(steps_left)
    set_trap(job, steps_left)
  end
  send(job, burst, steps)
  count(job:eval 'require("trap").left < 0' and fault .. " amid unfinished work" or fault)
  steps[#steps + 1] = fault
  FAULTS[fault](run)
  if steps_left and job:is_running() then
    set_trap(job, "math.huge")
    job:advance(RETRY_MS)
  end
end

function runs.disturbed(case, steps, count)
  local job <close> = start(case)
  local busy_lanes = 0
  for _, lane in ipairs(case.lanes) do busy_lanes = busy_lanes + (lane.records[1] and 1 or 0) end
  -- A lone partition has no other to overtake it, so there the clock must not matter at all.
  local run = { job = job, case = case, is_clock_free = busy_lanes == 1 }
  run.clock_limit_ms = job:now_ms() + CLOCK_LIMIT_MS

  local bursts = shuffle(case)
  for _, burst in ipairs(bursts) do
    if not job:is_running() and random(2) == 1 then
      local run_until = random(4) == 1 and "caught-up" or "never"
      steps[#steps + 1] = "restart until " .. run_until
      job:restart { run_until = run_until }
    end
    if job:is_running() and random(#bursts) <= 12 then
      send_with_fault(run, burst, steps, count)
    else
      send(job, burst, steps)
    end
  end
  if job:is_running() then
    job:assign(some_tasks(case, 1))
    job:finish()
  else
    job:restart { run_until = "end" }
  end
  local answer = answer_of(case, job)
  answer.may_repeat = run.has_crashed and case.guarantee == "at_least_once"
  return answer
end

return runs
