-- NEAP_KILLS=20 and NEAP_OUTAGE_SECONDS=120 make the full runs. From 30 s, an outage is also a stall.
local command = require "spec.support.command"
local enrichment = require "spec.support.kafka_enrichment"
local kafka = require "spec.support.kafka"

local KILLS = tonumber(os.getenv "NEAP_KILLS") or 3
local OUTAGE_SECONDS = tonumber(os.getenv "NEAP_OUTAGE_SECONDS") or 5
local MANY = enrichment.CONCURRENCY // 4

describe("a job whose calls wait for a service", function()
  after_each(command.clean_up)

  for _, guarantee in ipairs { "at_least_once", "exactly_once" } do
    it(("is exact through %d kill -9s among calls in progress, under %s"):format(KILLS, guarantee), function()
      local run = enrichment.start { config = { ["job.guarantee"] = guarantee, ["processor.id"] = "one" } }
      local kills, hits = 0, 0
      -- Only a kill that follows a new checkpoint and cuts several calls short counts.
      while hits < KILLS do
        assert.is_true(kills < 2 * KILLS + 3, ("only %d of %d kills met calls in progress"):format(hits, kills))
        local before = run:committed()
        if run.fed - before < 2500 then run:feed(2500) end
        local process = run.job:spawn()
        kafka.await(process, function() return run:committed() > before end, "a new checkpoint")
        command.sleep(math.random(0, 300))
        assert.are.equal(128 + 9, process:kill().status)
        kills, hits = kills + 1, hits + (run:waiting(process) > 1 and 1 or 0)
        if kills % 3 == 0 then command.remove(run.job.state) end
      end
      run:assert_exact(run.job:spawn())
      local counts = run.service:counts()
      assert.is_true(counts.requests > run.fed, "no request was made again")
      assert.is_true(counts.most_at_once > MANY, counts.most_at_once .. " requests at once")
    end)
  end

  -- Both share one outage, which is what takes the time.
  it(("waits quietly for %d s while it refuses or is frozen, names it, and goes on"):format(OUTAGE_SECONDS), function()
    local function start()
      local run = enrichment.start { config = { ["job.guarantee"] = "exactly_once", ["task.on.error"] = "skip",
        ["app.timeout.ms"] = 700, ["kafka.consumer.max.poll.interval.ms"] = 3000 } }
      run.process = run.job:watch()
      run:feed(2000)
      return run
    end
    local function unanswered(run)
      local series = ('neap_http_requests_total{host="%s",status="none"}'):format(run.service.host)
      return tonumber(run.process.get("/metrics"):match(series:gsub("%p", "%%%0") .. " (%d+)")) or 0
    end
    local function memory_mb(run)
      return command.read(("/proc/%d/status"):format(run.process.pid)):match "RssAnon:%s*(%d+)" / 1024
    end
    local refused, frozen = start(), start()
    local runs = { refused, frozen }
    for _, run in ipairs(runs) do
      kafka.await(run.process, function() return run:committed() > 0 end, "a checkpoint")
      run.generation = run.job.broker:generation(run.job.group)
    end

    refused.service:stop()
    frozen.service.process:signal "STOP"
    for _, run in ipairs(runs) do run:feed(1000) end
    for _, run in ipairs(runs) do
      kafka.await_wait(run.process, "service", 2) -- Each call has now failed once.
      run.early = { unanswered = unanswered(run), memory_mb = memory_mb(run), ms = command.now_ms() }
      assert.is_true(run.early.unanswered > 0, "the metrics do not name the host")
    end
    for _, run in ipairs(runs) do
      local wait = kafka.await_wait(run.process, "service", OUTAGE_SECONDS)
      assert.matches(run.service.host, wait.detail, 1, true)
      assert.is_true(run.process.metric "neap_stalled_seconds" >= OUTAGE_SECONDS - 1)
      if OUTAGE_SECONDS >= 30 then kafka.assert_stall(run.process, "service", run.service.host) end
      local probes, seconds = unanswered(run) - run.early.unanswered, (command.now_ms() - run.early.ms) / 1000
      assert.is_true(probes <= 5 + seconds / 4, ("%d requests in %.0f s"):format(probes, seconds))
      assert.is_true(memory_mb(run) <= run.early.memory_mb * 1.05 + 2,
        ("memory grew from %.1f to %.1f MB"):format(run.early.memory_mb, memory_mb(run)))
    end

    refused.service:restart()
    frozen.service.process:signal "CONT"
    for _, run in ipairs(runs) do
      run.job:await_checkpoint(run.process)
      kafka.await_ready(run.process)
      assert.are.equal(0, run.process.metric "neap_task_restarts_total" or 0)
      assert.are.equal(run.generation, run.job.broker:generation(run.job.group))
      run:assert_exact(run.process)
    end
  end)

  -- Each begins a change, and returns a function that waits for its end and gives the containers that then run.
  local CHANGES = {}

  function CHANGES.reload(job, process)
    command.replace(job.folder .. "/task.lua", "-- Edited\n" .. command.read(job.folder .. "/task.lua"))
    process:signal "HUP"
    return function()
      process:wait_for_log "reloaded:"
      return process
    end
  end

  function CHANGES.stop(job, process)
    process:signal "TERM"
    return function()
      kafka.assert_ends(0, process:wait())
      return job:spawn()
    end
  end

  function CHANGES.rebalance(job, process)
    local second = job:spawn { "--state-dir", command.folder() }
    kafka.await(second, function() return select(2, job.admin:group(job.group)) == 2 end, "a second member")
    return function()
      second:wait_for_log "assigned"
      return process, second
    end
  end

  -- The service is frozen, so the calls are sure to be in progress when the change begins.
  local function start_with_calls(drain_ms)
    local run = enrichment.start { partitions = 2,
      config = { ["job.guarantee"] = "exactly_once", ["task.drain.ms"] = drain_ms } }
    run:feed(20)
    local process = run.job:spawn()
    run.job:await_checkpoint(process)
    run.service.process:signal "STOP"
    run:feed(2 * enrichment.CONCURRENCY)
    process:wait_until(function() return run:waiting(process) > enrichment.CONCURRENCY + MANY end, "both tasks' calls")
    return run, process
  end

  for _, name in ipairs { "reload", "stop", "rebalance" } do
    it(("lets them end before a %s, and so makes each request once"):format(name), function()
      local run, process = start_with_calls(20000)
      local await_change = CHANGES[name](run.job, process)
      command.sleep(500)
      assert.are.equal(0, process:count_log "reloaded:")
      assert.is_true(process:is_running())
      run.service.process:signal "CONT"
      run:assert_exact(await_change())
      assert.are.equal(run.fed, run.service:counts().requests)
    end)

    it(("cancels them after task.drain.ms at a %s, and processes their messages again"):format(name), function()
      local run, process = start_with_calls(500)
      local committed, began_ms = run:committed(), command.now_ms()
      local containers = { CHANGES[name](run.job, process)() }
      assert.is_true(command.now_ms() - began_ms >= 500, "it did not wait for its calls")
      assert.are.equal(committed, run:committed())
      run.service.process:signal "CONT"
      run:assert_exact(table.unpack(containers))
      assert.is_true(run.service:counts().requests > run.fed, "no request was made again")
    end)
  end
end)

describe("under exactly_once, a call that sleeps for longer than a transaction may last", function()
  local TIMEOUT_MS = 3000
  local ABORTED_WITHIN_MS = 1500 -- The broker looks for such transactions each second.

  after_each(command.clean_up)

  it("aborts nothing, and holds up no other task's commits", function()
    local job = kafka.job { partitions = 3, outputs = { output = { partitions = 1 } }, task = [[
      return { init = function(self, context) self.gate = context.job.config:get "app.gate" end,
        process = function(self, envelope, collector)
          collector:forward("output", envelope)
          while envelope.key == "sleeper" and not os.remove(self.gate) do require("neap").sleep(100) end
        end }]], config = { ["job.guarantee"] = "exactly_once", ["task.max.concurrency"] = 8, ["task.commit.ms"] = 100,
        ["task.callback.timeout.ms"] = 2000, ["kafka.producer.transaction.timeout.ms"] = TIMEOUT_MS } }
    job:produce("input", { "before\t0", "sleeper\t0", "after\t0" }, { "-p", 0 })
    local process, expected = job:watch { ["app.gate"] = job.folder .. "/gate" }, { "before" }
    kafka.await(process, function() return job:committed "input"[0] == 1 end, "a checkpoint up to the sleeper")

    local wake_ms = command.now_ms() + TIMEOUT_MS + ABORTED_WITHIN_MS
    repeat
      local is_last, key = command.now_ms() > wake_ms, "other" .. #expected
      job:produce("input", { key .. "\t0" }, { "-p", 1 + #expected % 2 })
      expected[#expected + 1] = key
      assert.are.same(expected, job:await_values(process, "output", #expected, "%k"))
      command.sleep(is_last and 0 or 500)
    until is_last
    kafka.await(process, function() return job:lag() == 2 end, "the other tasks' checkpoints")

    command.write(job.folder .. "/gate", "")
    job:await_checkpoint(process)
    table.move({ "sleeper", "after" }, 1, 2, #expected + 1, expected)
    assert.are.same(expected, job:values("output", "%k", { "-X", "isolation.level=read_uncommitted" }))
    assert.are.same(expected, job:await_values(process, "output", #expected, "%k"))
    assert.are.equal(0, process.metric "neap_checkpoint_failures_total" or 0)
    assert.are.equal(0, process.metric "neap_task_restarts_total" or 0)
  end)
end)
