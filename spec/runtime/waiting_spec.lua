local batch = require "spec.support.batch"

local notes, records = batch.notes, batch.records

local PUT = "function Task:put(records) note(show(records)) end "

describe("at the end of the input", function()
  after_each(batch.clean_up)

  for _, method in ipairs { "flush", "pre_commit" } do
    it("a retry from " .. method .. " is waited for, and nothing is read again", function()
      local job = batch.start(PUT .. ([[
        function Task:%s() if neap.now_ms() < 100 then error(neap.retry(100)) end note "settled" end
        function Task:on_end_of_stream() note "end" end
        function Task:close() note "close" end]]):format(method))
      job:send_all("a", records { 1, 2 })
      job:finish()
      job:advance(99)
      assert.are.same({ "1 2", "end" }, notes(job))

      job:advance(1)
      assert.are.same({ "settled", "close" }, notes(job))
      assert.is_false(job:is_running())
      assert.are.equal(2, job:checkpoint "a")
    end)
  end

  it("a stop ends that wait", function()
    local job = batch.start(PUT .. "function Task:flush() error(neap.retry(3600000)) end")
    job:send("a", nil, 1)
    job:finish()
    job:stop()

    assert.is_false(job:is_running())
    assert.are.equal(0, job:checkpoint "a" or 0)
  end)

  it("new code that raises in close is held, rather than run over and over", function()
    local job = batch.start(PUT)
    job:send("a", nil, 1)
    assert(job:reload { task = batch.source(PUT .. 'function Task:close() error "typo" end') })
    job:finish()
    job:advance(10000)
    assert.are.same({ "1" }, notes(job))
    assert.are.equal("held", job:status().tasks[1].state)

    assert(job:reload { task = batch.source(PUT) })
    assert.is_false(job:is_running())
    assert.are.equal(1, job:checkpoint "a")
  end)
end)

describe("a task that waits to flush", function()
  after_each(batch.clean_up)

  it("does not hold up another task's handover under exactly_once", function()
    local job = batch.start([[
      function Task:process(envelope, collector)
        self.stuck = envelope.partition == 0
        collector:send("out", nil, envelope.value)
      end
      function Task:flush() if self.stuck and not FREE then error(neap.retry(3600000)) end end
    ]], { partitions = 2, config = { ["job.guarantee"] = "exactly_once" } })
    job:send_all("a", records({ "stuck" }, 0))
    job:send_all("a", records({ "free" }, 1))
    job:assign { 0 }
    assert.are.equal(1, #job:status().tasks)

    job:eval "FREE = true"
    job:assign { 0, 1 }
    job:advance(3600000)
    assert.are.equal(2, #job:output "out")
  end)

  it("does not spin when pre_commit keeps retrying with no delay", function()
    local job = batch.start(PUT .. [[
      function Task:flush() end
      function Task:pre_commit()
        CALLS = (CALLS or 0) + 1
        assert(CALLS < 5000, "spinning")
        if neap.now_ms() < 20 then error(neap.retry(0)) end
      end]], { config = { ["task.commit.ms"] = 10 } })
    job:send("a", nil, 1)
    job:advance(30)

    assert.are.equal(1, job:checkpoint "a")
  end)
end)

describe("a batch that waits through two reloads", function()
  after_each(batch.clean_up)

  it("reaches code that has process in place of put", function()
    local job = batch.start("function Task:put() error(neap.retry(1000)) end")
    job:send_all("a", records { 1, 2 })
    assert(job:reload { task = batch.source(PUT .. "function Task:start() error(neap.retry(1000)) end") })
    assert(job:reload { task = batch.source "function Task:process(envelope) note(envelope.value) end" })
    job:send("a", nil, 3)

    assert.are.same({ "1", "2", "3" }, notes(job))
  end)
end)
