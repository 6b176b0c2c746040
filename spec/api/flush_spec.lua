local script = require "spec.support.script"
local run = script.run

local SEND = "collector:send('out', nil, envelope.offset)"
local PUT = "task:store('totals'):put('last', envelope.offset)"

local function start(config, partitions)
  return script.start { job = { stores = { totals = {} } }, config = config, partitions = partitions }
end

local function flushes(job, cause)
  return job:metric("neap_flushes_total", { cause = cause })
end

describe("flushing", function()
  after_each(script.close_all)

  it("sends a lone message's output as soon as the job is idle, with no checkpoint", function()
    local job = start()
    run(job, SEND .. PUT)
    assert.are.same({ 0 }, script.sent(job))
    assert.are.equal(0, job:checkpoint "commands" or 0)
    job:crash()
    assert.is_nil(job:store("totals"):get "last")
  end)

  it("happens once for each idle period, however long", function()
    local job = start { ["task.commit.ms"] = -1 }
    local before = flushes(job, "idle")
    for count = 1, 3 do
      run(job, SEND)
      job:advance(60000)
      assert.are.equal(before + count, flushes(job, "idle"))
    end
  end)

  it("waits for the end of a backlog", function()
    local job = start(nil, 2)
    local before, records = flushes(job, "idle"), {}
    for i = 1, 5000 do records[i] = { value = SEND, partition = i % 2 } end
    job:send_all("commands", records)
    assert.are.equal(before + 1, flushes(job, "idle"))
    assert.are.equal(5000, #job:output "out")
  end)

  describe("with task.flush.on.idle off", function()
    local LAZY = { ["task.flush.on.idle"] = false, ["task.commit.ms"] = 1000 }

    it("keeps output until the checkpoint, which never passes it", function()
      local job = start(LAZY)
      run(job, SEND)
      job:advance(999)
      assert.are.same({}, script.sent(job))
      job:advance(1)
      assert.are.same({ 0 }, script.sent(job))
      assert.are.equal(1, job:checkpoint "commands")
    end)

    it("still lets full batches leave", function()
      local job = start(LAZY)
      run(job, "for i = 1, 20000 do collector:send('out', nil, ('x'):rep(100)) end")
      assert.is_true(#job:output "out" > 0)
    end)

    it("sends output when a task asks, with no checkpoint", function()
      local job = start(LAZY)
      run(job, "coordinator:flush_producers();" .. SEND)
      assert.are.same({ 0 }, script.sent(job))
      assert.are.equal(0, job:checkpoint "commands" or 0)
    end)

    it("flushes state when a task asks, which sends nothing and is no checkpoint", function()
      local job = start(LAZY)
      local before = flushes(job)
      run(job, SEND .. PUT .. "coordinator:flush_state()")
      assert.are.equal(before + 1, flushes(job))
      assert.are.same({}, script.sent(job))
      assert.are.equal(0, job:store("totals"):get "last")
      job:crash()
      assert.is_nil(job:store("totals"):get "last")
    end)
  end)
end)

describe("a checkpoint", function()
  after_each(script.close_all)

  local COUNT = "local store = task:store 'totals'; store:put('n', (store:get 'n' or 0) + 1);" .. SEND

  it("is written every task.commit.ms, after the task's flush", function()
    local job = script.start { methods = "function Task:flush() note(neap.now_ms()) end" }
    for round = 1, 2 do
      run(job, "nil")
      job:advance(4999)
      assert.are.equal(round - 1, job:checkpoint "commands" or 0)
      job:advance(1)
      assert.are.equal(round, job:checkpoint "commands")
    end
    assert.are.same({ 5000, 10000 }, script.notes(job))
  end)

  for name, action in pairs {
    ["a clean stop"] = function(job) job:stop() end,
    ["a handover"] = function(job) job:assign { 1 } end,
    ["a failure"] = function(job) script.failure(run, job, "error 'broken'") end,
  } do
    it("is written at " .. name .. ", unless task.commit.ms is -1", function()
      for commit_ms, expected in pairs { [5000] = 1, [-1] = 0 } do
        local job = start({ ["task.commit.ms"] = commit_ms }, 2)
        run(job, COUNT)
        action(job)
        assert.are.equal(expected, job:checkpoint "commands" or 0)
      end
    end)
  end

  it("is never written by time when task.commit.ms is -1", function()
    local job = start { ["task.commit.ms"] = -1 }
    run(job, COUNT)
    job:advance(86400000)
    assert.are.equal(0, job:checkpoint "commands" or 0)
  end)

  it("comes early when the changed state grows large", function()
    local job = start()
    local records = {}
    for i = 1, 300 do records[i] = { value = "task:store('totals'):put('k' .. envelope.offset, ('x'):rep(500000))" } end
    job:send_all("commands", records)
    assert.is_true((job:checkpoint "commands" or 0) > 0)
  end)

  it("keeps state exact across a crash, while output may repeat", function()
    local job = start()
    run(job, COUNT)
    job:advance(5000)
    run(job, COUNT)
    job:crash()
    job:restart()
    assert.are.equal(2, job:store("totals"):get "n")
    assert.are.same({ 0, 1, 1 }, script.sent(job))
  end)

  it("keeps the state when offsets are moved back", function()
    local job = script.start {
      job = { stores = { totals = {} } },
      methods = [[
        function Task:init(context)
          self.context = context
          context.task:set_starting_offset(context.task.model.stream_partitions[1], "oldest")
        end
      ]],
    }
    run(job, COUNT)
    job:restart()
    assert.are.equal(2, job:store("totals"):get "n")
  end)

  describe("under exactly_once", function()
    it("is written on going idle, since output is not visible without one", function()
      local job = start { ["job.guarantee"] = "exactly_once" }
      run(job, COUNT)
      assert.are.same({ 0 }, script.sent(job))
      assert.are.equal(1, job:checkpoint "commands")
    end)

    it("lets no output repeat after a crash", function()
      local job = start { ["job.guarantee"] = "exactly_once", ["task.flush.on.idle"] = false }
      run(job, COUNT .. "coordinator:flush_producers()")
      assert.are.same({}, script.sent(job))
      job:crash()
      job:restart()
      job:advance(100)
      assert.are.same({ 0 }, script.sent(job))
      assert.are.equal(1, job:store("totals"):get "n")
    end)

    it("cannot be turned off", function()
      script.mentions(script.failure(start, { ["job.guarantee"] = "exactly_once", ["task.commit.ms"] = -1 }),
        "task.commit.ms", "exactly_once")
    end)
  end)
end)
