local script = require "spec.support.script"
local run, mentions = script.run, script.mentions

local function checkpoints(job, count)
  local offsets = {}
  for partition = 0, count - 1 do offsets[partition + 1] = job:checkpoint("commands", partition) or "none" end
  return offsets
end

describe("a coordinator", function()
  after_each(script.close_all)

  describe("asked to commit", function()
    local function commit_from_task_0(scope)
      local job = script.start { partitions = 2, config = { ["task.commit.ms"] = -1 } }
      run(job, "nil", 1)
      run(job, "nil", 0)
      run(job, ("coordinator:commit(neap.%s)"):format(scope), 0)
      return checkpoints(job, 2)
    end

    it("checkpoints only the current task, with the current message", function()
      assert.are.same({ 2, "none" }, commit_from_task_0 "CURRENT_TASK")
    end)

    it("checkpoints all tasks in the container", function()
      assert.are.same({ 2, 1 }, commit_from_task_0 "ALL_TASKS_IN_CONTAINER")
    end)

    it("does so when the call returns, so the checkpoint holds all that the call did", function()
      local job = script.start { job = { stores = { totals = {} } }, config = { ["task.commit.ms"] = -1 } }
      run(job, "coordinator:commit(neap.CURRENT_TASK); task:store('totals'):put('after', 1)")
      job:crash()
      assert.are.equal(1, job:store("totals"):get "after")
    end)

    it("covers no later message of a backlog", function()
      local job = script.start { config = { ["task.commit.ms"] = -1 } }
      job:send_all("commands", script.records { "nil", "coordinator:commit(neap.CURRENT_TASK)", "nil", "nil" })
      assert.are.equal(2, job:checkpoint "commands")
    end)

    it("does not move the commit timer", function()
      local job = script.start { config = { ["task.commit.ms"] = 1000 } }
      job:advance(600)
      run(job, "coordinator:commit(neap.CURRENT_TASK)")
      run(job, "nil")
      job:advance(399)
      assert.are.equal(1, job:checkpoint "commands")
      job:advance(1)
      assert.are.equal(2, job:checkpoint "commands")
    end)

    it("covers all tasks under exactly_once", function()
      local job = script.start {
        partitions = 2, config = { ["job.guarantee"] = "exactly_once", ["task.flush.on.idle"] = false },
      }
      run(job, "nil", 1)
      run(job, "coordinator:commit(neap.CURRENT_TASK)", 0)
      assert.are.same({ 1, 1 }, checkpoints(job, 2))
    end)
  end)

  describe("given a vote to shut down", function()
    local VOTE = "coordinator:shutdown(neap.CURRENT_TASK)"

    it("keeps all tasks processing until the last has voted", function()
      local job = script.start { partitions = 3 }
      for voter = 0, 1 do
        run(job, VOTE, voter)
        run(job, VOTE, voter)
        for partition = 0, 2 do assert.are.equal(partition, run(job, "envelope.partition", partition)) end
      end
      run(job, VOTE, 2)
      assert.is_false(job:is_running())
      assert.are.same({ 4, 4, 3 }, checkpoints(job, 3))
    end)

    it("counts only the tasks that are in the container now", function()
      local job = script.start { partitions = 2 }
      run(job, VOTE, 0)
      job:assign { 0 }
      assert.is_false(job:is_running())
    end)
  end)

  it("asked to shut all down, lets no further message reach any task, and flushes what was sent", function()
    local job = script.start { partitions = 2, config = { ["task.flush.on.idle"] = false, ["task.commit.ms"] = -1 } }
    local records = script.records {
      "collector:send('out', nil, 'before')",
      "coordinator:shutdown(neap.ALL_TASKS_IN_CONTAINER); collector:send('out', nil, 'same call'); note 'shutdown'",
      "note 'message'",
    }
    for _ = 1, 2000 do records[#records + 1] = { value = "note 'message'", partition = 1 } end
    job:send_all("commands", records)
    assert.is_false(job:is_running())
    assert.are.equal("shutdown", table.remove(script.notes(job)))
    assert.are.same({ "before", "same call" }, script.sent(job))
  end)

  it("tells a task when it has reached the head of all its inputs", function()
    local ask = "note(coordinator:is_caught_up())"
    local job = script.start {
      job = { inputs = { commands = { value = "string", priority = 1 }, more = { value = "string" } } },
      records = { commands = script.records { ask, ask }, more = script.records { ask, ask } },
    }
    assert.are.same({ false, false, false, true }, script.notes(job))
  end)

  it("needs a scope", function()
    local job = script.start()
    for _, call in ipairs { "commit()", "commit 'all'", "shutdown()", "shutdown(true)" } do
      mentions(script.refusal(job, "coordinator:" .. call), "neap.CURRENT_TASK or neap.ALL_TASKS_IN_CONTAINER")
    end
    assert.is_true(job:is_running())
  end)

  it("lets a task end only the inputs that partition_by feeds", function()
    local job = script.start()
    mentions(script.refusal(job, "coordinator:end_input 'commands'"), "commands")
    assert.are.equal(1, run(job, "1"))
  end)
end)
