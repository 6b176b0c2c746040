local batch = require "spec.support.batch"

local notes, records = batch.notes, batch.records

local NOTE = "function Task:put(records) note(show(records)) end\n"
local EVERY_SECOND = { config = { ["task.commit.ms"] = 1000 } }

-- Holds back all from `self.durable` on, as a sink with a buffer does.
local BUFFERING = NOTE .. [[
  function Task:pre_commit(offsets)
    offsets[1].offset = math.min(offsets[1].offset, DURABLE or 1)
    return offsets
  end]]

describe("flush", function()
  after_each(batch.clean_up)

  it("comes before each checkpoint and each stop, and pre_commit after it", function()
    local job = batch.start(NOTE .. [[
      function Task:flush() note "flush" end
      function Task:pre_commit() note "pre_commit" end
      function Task:close() note "close" end]], EVERY_SECOND)
    job:send("a", nil, 1)
    assert.are.same({ "1" }, notes(job))

    job:advance(1000)
    assert.are.same({ "flush", "pre_commit" }, notes(job))
    assert.are.equal(1, job:checkpoint "a")
    job:stop()
    assert.are.same({ "flush", "pre_commit", "close" }, notes(job))
  end)

  it("comes before a checkpoint that the task asks for, a reload and a handover", function()
    local job = batch.start([[
      function Task:put(_, _, coordinator) coordinator:commit(neap.CURRENT_TASK) end
      function Task:flush() note "flush" end]], { config = { ["task.commit.ms"] = -1 } })
    job:send("a", nil, 1)
    assert.are.same({ "flush" }, notes(job))

    assert.is_true(job:reload {})
    assert.are.same({ "flush" }, notes(job))
    job:assign {}
    assert.are.same({ "flush" }, notes(job))
  end)

  for _, method in ipairs { "flush", "pre_commit" } do
    it("fails the job with no checkpoint, even under skip, if " .. method .. " raises", function()
      local job = batch.start(NOTE .. ('function Task:%s() error "disk full" end'):format(method),
        { config = { ["task.commit.ms"] = 1000, ["task.on.error"] = "skip" } })
      job:send("a", nil, 1)

      assert.error_matches(function() job:advance(1000) end, "disk full")
      assert.is_false(job:is_running())
      assert.is_nil(job:checkpoint "a")
    end)
  end
end)

describe("pre_commit", function()
  after_each(batch.clean_up)

  it("is given the next offset to read in each of the task's partitions", function()
    local job = batch.start([[
      function Task:put() end
      function Task:pre_commit(offsets)
        for _, at in ipairs(offsets) do note(("%s %s %d %d"):format(at.stream, at.topic, at.partition, at.offset)) end
      end]], { inputs = '{ a = { topic = "alpha" }, b = {} }', partitions = 2 })
    job:send_all("a", records({ 1, 2 }, 1))
    job:send_all("b", records({ 1 }, 1))
    job:assign { 0 }

    assert.are.same({ "a alpha 1 2", "b b 1 1" }, notes(job))
  end)

  it("may hold the checkpoint back, and what it held back comes again after a restart", function()
    local job = batch.start(BUFFERING, EVERY_SECOND)
    job:send_all("a", records { "x", "y" })
    job:advance(1000)
    assert.are.equal(1, job:checkpoint "a")

    job:restart()
    assert.are.same({ "x y", "y" }, notes(job))
  end)

  it("may let the checkpoint catch up later, with no new record", function()
    local job = batch.start(BUFFERING, EVERY_SECOND)
    job:send_all("a", records { "x", "y" })
    job:advance(1000)
    job:eval "DURABLE = 2"
    job:advance(1000)

    assert.are.equal(2, job:checkpoint "a")
  end)

  it("has what it held back delivered again after a reload", function()
    local job = batch.start(BUFFERING)
    job:send_all("a", records { "x", "y", "z" })
    assert.is_true(job:reload {})

    assert.are.same({ "x y z", "y z" }, notes(job))
  end)

  it("cannot move an offset forward", function()
    local job = batch.start(NOTE .. "function Task:pre_commit(offsets) offsets[1].offset = 9; return offsets end")
    job:send("a", nil, 1)

    assert.error_matches(function() job:stop() end, "pre_commit.*9")
    assert.is_nil(job:checkpoint "a")
  end)

  for with, case in pairs {
    stores = { "", { declare = "stores = { totals = {} }" } },
    timers = { " function Task:on_timer() end" },
    exactly_once = { "", { config = { ["job.guarantee"] = "exactly_once" } } },
  } do
    it("is refused together with " .. with, function()
      assert.error_matches(function() batch.start(BUFFERING .. case[1], case[2]) end, "invalid.*pre_commit")
    end)
  end
end)
