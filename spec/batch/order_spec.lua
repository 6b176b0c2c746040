-- Seeded runs of a batch task through retries, bad records, reloads, restarts, crashes and rebalances.
local batch = require "spec.support.batch"

local SEEDS = tonumber(os.getenv "NEAP_MODEL_SEEDS") or 25
local STEPS = 40
local PARTITIONS = 3

local random = math.random

-- Each call notes "VERDICT PARTITION LENGTH ENTRIES" and then the stream and offset of each record.
local TASK = [[
  function Task:start(context)
    math.randomseed(context.job.config:get_integer "app.seed", neap.now_ms())
    note("start " .. context.task.model.changelog_partition)
  end
  function Task:put(records)
    local entries, listed, verdict = 0, {}, math.random(4) == 1 and "retry" or "ok"
    for _ in pairs(records) do entries = entries + 1 end
    for i, record in ipairs(records) do
      listed[i] = ("%s/%d:%d"):format(record.stream, record.partition, record.offset)
      if record.value == "bad" and verdict == "ok" then verdict = "raise" end
    end
    note(("%s %d %d %d %s"):format(verdict, records[1].partition, #records, entries, table.concat(listed, " ")))
    if verdict == "retry" then error(neap.retry(math.random(50))) end
    assert(verdict == "ok")
  end]]

local function send_some(job, logs)
  local stream, partition, list = random(2) == 1 and "a" or "b", random(PARTITIONS) - 1, {}
  local log = logs[stream .. "/" .. partition]
  for i = 1, random(12) do
    local roll = random(20)
    local value = roll == 1 and "bad" or roll == 2 and "?" or "good"
    log.next = log.next + (random(5) == 1 and random(3) or 0) -- As compaction leaves them.
    list[i] = { value = value, raw_value = value == "?" or nil, partition = partition, offset = log.next }
    list[i].timestamp = random(1000)
    if value == "good" then log.good[#log.good + 1] = log.next end
    log.next = log.next + 1
  end
  job:send_all(stream, list)
end

local function some_tasks()
  local partitions = {}
  for partition = 0, PARTITIONS - 1 do partitions[#partitions + 1] = random(3) > 1 and partition or nil end
  return partitions
end

-- `may_repeat` says that a crash has made it fair to deliver records again.
local function check(notes, logs, limit, may_repeat, retried)
  for _, line in ipairs(notes) do
    local started = line:match "^start (%d+)"
    if started then retried[started] = nil end
    local verdict, partition, length, entries, listed = line:match "^(%a+) (%d+) (%d+) (%d+) (.*)"
    if verdict then
      local highest, count = {}, 0
      assert(not retried[partition] or retried[partition] == listed, "a retry brought other records: " .. line)
      retried[partition] = verdict == "retry" and listed or nil
      for name, digits in listed:gmatch "(%S+):(%d+)" do
        local log, offset = logs[name], tonumber(digits)
        assert(offset > (highest[name] or -1) and name:sub(3) == partition, "out of order: " .. line)
        highest[name], count = offset, count + 1
        if verdict == "ok" then
          if may_repeat[name] and log.place[offset] then log.taken = math.min(log.taken, log.place[offset] - 1) end
          may_repeat[name] = nil
          assert(offset == log.good[log.taken + 1], "a record is missing or repeated before " .. name .. " in " .. line)
          log.taken = log.taken + 1
          log.place[offset] = log.taken
        end
      end
      assert(count >= 1 and count <= limit and count == tonumber(length) and length == entries, "no sequence: " .. line)
    end
  end
end

local function run(seed)
  math.randomseed(seed)
  local limit, logs, may_repeat, retried = random(8), {}, {}, {}
  local job = batch.start(TASK, {
    inputs = "{ a = {}, b = {} }",
    partitions = PARTITIONS,
    config = {
      ["app.seed"] = seed, ["task.on.error"] = "skip", ["task.commit.ms"] = 100,
      ["task.batch.size"] = limit, ["task.batch.linger.ms"] = random(0, 1) * 20,
    },
  })
  for partition = 0, PARTITIONS - 1 do
    for _, stream in ipairs { "a", "b" } do
      logs[stream .. "/" .. partition] = { next = 0, good = {}, taken = 0, place = {} }
    end
  end

  for _ = 1, STEPS do
    local roll = random(20)
    if roll == 1 then
      assert(job:reload {})
    elseif roll == 2 then
      job:restart()
    elseif roll == 3 then
      job:crash()
      for name in pairs(logs) do may_repeat[name] = true end
      job:restart()
    elseif roll <= 5 then
      job:assign(some_tasks())
    elseif roll <= 11 then
      job:advance(random(80))
    else
      send_some(job, logs)
    end
    check(batch.notes(job), logs, limit, may_repeat, retried)
  end

  job:assign { 0, 1, 2 }
  job:advance(60000)
  check(batch.notes(job), logs, limit, may_repeat, retried)
  for name, log in pairs(logs) do
    assert(log.taken == #log.good, "records were not delivered from " .. name)
    assert((job:checkpoint(name:sub(1, 1), tonumber(name:sub(3))) or 0) == log.next, "wrong checkpoint in " .. name)
  end
end

describe("batches, through retries, bad records, reloads, restarts, crashes and rebalances", function()
  after_each(batch.clean_up)

  it("are gapless sequences whose offsets increase, and miss no record", function()
    for seed = 1, SEEDS do
      local ok, problem = pcall(run, seed)
      assert(ok, ("seed %d: %s"):format(seed, problem))
      batch.clean_up()
    end
  end)
end)
