local batch = require "spec.support.batch"
local command = require "spec.support.command"

describe("a timer that is always due", function()
  after_each(batch.clean_up)

  local RESTLESS = [[
    function Task:process() self.done = true end
    function Task:on_timer()
      self.firings = (self.firings or 0) + 1
      assert(self.firings < 1000, "no message got through")
      if not self.done then self.context.task.scheduler:schedule("again", 0) end
    end
    function Task:start(context) context.task.scheduler:schedule("again", 0) end]]

  it("lets messages through", function()
    local backlog = { { value = 1, partition = 0 }, { value = 2, partition = 1 } }
    local job = batch.start(RESTLESS, { partitions = 2, records = { a = backlog } })

    assert.are.equal(2, job:metric "neap_messages_in_total")
  end)

  it("lets them through on files too", function()
    local folder = command.folder {
      ["job.lua"] = [[return require("neap").application {
        name = "restless", task = "task", inputs = { a = {} }, config = { ["app.notes"] = "/dev/null" } }]],
      ["task.lua"] = batch.source(RESTLESS),
      lines = "1\n",
    }
    local run = command.run({ "run", ".", "--input", "a=lines", "--input", "a=lines" }, { cwd = folder })

    assert.are.equal(0, run.status, run.stderr)
  end)
end)

describe("changes that outgrow the cache with no checkpoint", function()
  after_each(batch.clean_up)

  it("let the job go idle, and leave memory at the next commit", function()
    local job = batch.start([[
      function Task:process(envelope, _, coordinator)
        if envelope.value == "commit" then return coordinator:commit(neap.CURRENT_TASK) end
        self.context.task:store "big":put(tostring(envelope.value), ("x"):rep(500000))
      end]], { declare = "stores = { big = {} }", config = { ["task.commit.ms"] = -1, ["state.cache.mb"] = 1 } })
    local function cached_bytes()
      job:status() -- Brings the gauges up to date.
      return job:metric "neap_state_cache_bytes"
    end
    job:send_all("a", batch.records { 1, 2, 3, 4, 5, 6 })
    assert.is_true(cached_bytes() > 1 << 20)

    job:send("a", nil, "commit")
    assert.is_true(cached_bytes() < 1 << 20)
    job:crash()
    assert.are.equal(500000, #job:store "big":get "1")
  end)
end)

describe("a large save of a local copy", function()
  after_each(batch.clean_up)

  local TURN = 512

  -- In its first turn, the first task fills the cache. It then notes how many messages the second has had.
  local function start(when_seen)
    local records = {}
    for i = 1, 12 * TURN do records[i] = { value = i, partition = i <= TURN + 1 and 0 or 1 } end
    return batch.start(([[
      local TURN, seen = %d, 0
      function Task:process(envelope, _, coordinator)
        if envelope.partition == 1 then seen = seen + 1 %s return end
        if envelope.value > TURN then return note(seen) end
        for i = 1, 100 do self.context.task:store "big":put(envelope.value .. "-" .. i, i) end
      end]]):format(TURN, when_seen), {
      declare = "stores = { big = {} }", config = { ["state.cache.mb"] = 1 }, partitions = 2, records = { a = records },
    })
  end

  local function count_entries(job)
    local count = 0
    for _ in job:store("big", 0):all() do count = count + 1 end
    return count
  end

  it("lets the other tasks take turns until it is done", function()
    local job = start ""

    assert.is_true(tonumber(batch.notes(job)[1]) >= 6 * TURN)
    assert.are.equal(100 * TURN, count_entries(job))
  end)

  it("loses nothing if the job stops halfway through it", function()
    local job = start "if seen == 4 * TURN then coordinator:shutdown(neap.ALL_TASKS_IN_CONTAINER) end"
    assert.are.same({}, batch.notes(job))

    job:restart()
    assert.are.equal(100 * TURN, count_entries(job))
  end)
end)

describe("a sink with no new messages", function()
  after_each(batch.clean_up)

  it("is still flushed at each interval, which writes nothing", function()
    local job = batch.start('function Task:put() end function Task:flush() note(neap.now_ms()) end',
      { config = { ["task.commit.ms"] = 10 } })
    job:send("a", nil, 1)
    local flushes = job:metric "neap_flushes_total"
    job:advance(30)

    assert.are.same({ "10", "20", "30" }, batch.notes(job))
    assert.are.same({ 1, flushes }, { job:metric "neap_checkpoints_total", job:metric "neap_flushes_total" })
  end)
end)
