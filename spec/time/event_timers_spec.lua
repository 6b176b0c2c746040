local script = require "spec.support.script"

local T, MINUTE = 1700000000000, 60000

-- A value is { at, timer, drop, put, get }, with times counted from T. The task tells all that happens.
local TASK = [[
  local T, Task = 1700000000000, {}
  function Task:init(context) self.scheduler, self.store = context.task.scheduler, context.task:store "recent" end
  function Task:handle(envelope, collector)
    local key, value = envelope.key, envelope.value
    if RETRY then error(neap.retry(60000)) end
    if value.timer then self.scheduler:schedule(key, T + value.timer, { time = "event" }) end
    if value.drop then self.scheduler:delete(key) end
    if value.put then self.store:put(key, value.put) end
    local found = value.get and " " .. tostring(self.store:get(key)) or ""
    collector:send("out", key, ("%s %d%s"):format(key, envelope.time - T, found))
  end
  function Task:on_timer(key, collector, coordinator)
    if key == "again" then self.scheduler:schedule(key, coordinator:watermark() + 10, { time = "event" }) end
    if key == "remind" then self.scheduler:schedule("cancel", coordinator:watermark() + 10, { time = "event" }) end
    if key == "count" then
      self.store:put("counted", true)
      self.scheduler:schedule(key, coordinator:watermark() + 10, { time = "event" })
    end
    collector:send("out", key, ("timer %s%s"):format(key, self.store:get(key) and " " .. self.store:get(key) or ""))
  end
  function Task:on_end_of_stream(collector) collector:send("out", nil, "end") end
]]
local METHODS = {
  process = "Task.process = Task.handle; return Task",
  put = "function Task:put(list, out) for _, each in ipairs(list) do self:handle(each, out) end end return Task",
}

local function start(inputs, options)
  options = options or {}
  for _, input in pairs(inputs) do input.time = "at" end
  options.job = { inputs = inputs, stores = { recent = { ttl_ms = 100, ttl_time = "event" } } }
  options.modules, options.method = { task = TASK .. METHODS[options.method or "process"] }, nil
  return script.start(options)
end

local function record(key, at, value)
  value = value or {}
  value.at = T + at
  return { key = key, value = value }
end

local function send(job, stream, ...)
  job:send_all(stream, { record(...) })
end

describe("an event timer", function()
  after_each(script.close_all)

  for method in pairs(METHODS) do
    it("fires when the watermark reaches it, before the message that does that, for " .. method, function()
      local job = start({ a = {} }, { method = method })
      send(job, "a", "x", 0, { timer = 50 })
      job:advance(10 * MINUTE)
      job:send_all("a", { record("y", 49), record("y", 50), record("y", 51) })

      assert.are.same({ "x 0", "y 49", "timer x", "y 50", "y 51" }, script.sent(job))
    end)
  end

  it("gives its own time to what it sends", function()
    local job = start { a = {} }
    job:send_all("a", { record("x", 0, { timer = 50 }), record("y", 999) })

    assert.are.same({ T, T + 50, T + 999 }, script.sent(job, "out", "timestamp"))
  end)

  it("is replaced and deleted by its key, and outlives a crash, a reload and a rebalance", function()
    local job = start({ a = {} }, { config = { ["job.guarantee"] = "exactly_once" } })
    job:send_all("a", { record("x", 0, { timer = 50 }), record("x", 1, { timer = 70 }), record("y", 2, { timer = 60 }),
      record("z", 3, { timer = 40 }), record("z", 4, { drop = true }) })
    job:crash()
    job:restart()
    assert.is_true(job:reload {})
    job:assign {}
    job:assign { 0 }
    script.sent(job)
    send(job, "a", "w", 80)

    assert.are.same({ "timer y", "timer x", "w 80" }, script.sent(job))
  end)

  it("waits for twice the disorder that its partition has shown", function()
    local job = start { a = {} }
    job:send_all("a", { record("x", 20, { timer = 50 }), record("y", 10), record("y", 69), record("y", 70) })

    assert.are.same({ "x 20", "y 10", "y 69", "timer x", "y 70" }, script.sent(job))
  end)

  it("keeps a later message back until the other inputs have reached it", function()
    local job = start { a = {}, b = {} }
    send(job, "a", "x", 0, { timer = 50 })
    send(job, "b", "x", 60, { drop = true })
    send(job, "a", "y", 40)
    assert.are.same({ "x 0", "y 40" }, script.sent(job))
    assert.are.same({ stream = "a", partition = 0 }, job:status().tasks[1].watermark_held_by)

    send(job, "a", "y", 70)
    assert.are.same({ "timer x", "x 60", "y 70" }, script.sent(job))
  end)

  it("does that for no longer than a minute of their silence", function()
    local job = start { a = {}, b = {} }
    job:send_all("a", { record("x", 0, { timer = 50 }), record("y", 60) })
    job:advance(MINUTE - 1)
    assert.are.same({ "x 0" }, script.sent(job))
    local wait = job:status().tasks[1].waiting_for
    script.mentions(wait.cause .. " " .. wait.detail, "watermark the input 'b'")

    job:advance(1)
    assert.are.same({ "timer x", "y 60" }, script.sent(job))
    assert.is_nil(job:status().tasks[1].waiting_for)
  end)

  it("leaves that message for the next run, in one that only catches up", function()
    local job = start({ a = {}, b = {} }, { run_until = "caught-up",
      records = { a = { record("x", 0, { timer = 50 }), record("x", 60, { drop = true }) }, b = { record("y", 10) } } })
    assert.is_false(job:is_running())
    script.mentions(script.log(job), "'a' is left for the next run from offset 1 on")
    job:restart { run_until = "caught-up", records = { b = { record("y", 70) } } }

    assert.are.same({ "x 0", "y 10", "timer x", "x 60", "y 70" }, script.sent(job))
  end)

  it("does not wait there for an input that no run has heard from for a minute", function()
    local job = start({ a = {}, b = {} }, { run_until = "caught-up",
      records = { a = { record("x", 0, { timer = 50 }), record("y", 60) } } })
    job:advance(MINUTE)
    assert.are.same({ "x 0" }, script.sent(job))
    job:restart { run_until = "caught-up", records = { a = { record("z", 70) } } }

    assert.are.same({ "timer x", "y 60", "z 70" }, script.sent(job))
  end)

  it("does not fire before a batch that a restart has to read again", function()
    local job = start({ a = {} }, { method = "put" })
    send(job, "a", "x", 0, { timer = 50 })
    job:eval "RETRY = true"
    job:send_all("a", { record("x", 10, { drop = true }), record("y", 60) })
    job:advance(5000)
    job:restart()

    assert.are.same({ "x 0", "x 10", "y 60" }, script.sent(job))
  end)

  it("fires by an input's idle_ms, though that has never had a message", function()
    local job = start({ a = { idle_ms = 1000 }, b = { idle_ms = 1000 } }, { now_ms = T })
    send(job, "a", "x", 0, { timer = 5000 })
    local other = start({ a = {}, b = { idle_ms = 1000 } }, { now_ms = T })
    send(other, "a", "x", 0, { timer = 5000 })
    job:advance(6000)
    other:advance(MINUTE)

    assert.are.same({ { "x 0", "timer x" }, { "x 0", "timer x" } }, { script.sent(job), script.sent(other) })
  end)

  it("fires at the end of the stream, where one that sets itself again does not go on for ever", function()
    local job = start { a = {} }
    job:send_all("a", { record("x", 0, { timer = 35 }), record("again", 1, { timer = 20 }) })
    job:finish()

    assert.are.same({ "x 0", "again 1", "timer again", "timer again", "timer x", "end" }, script.sent(job))
  end)

  it("that another sets at the end of the stream fires too, for a hundred rounds", function()
    local chain, endless = start { a = {} }, start { a = {} }
    send(chain, "a", "remind", 0, { timer = 10 })
    send(endless, "a", "count", 0, { timer = 10 })
    chain:finish()
    endless:finish()

    assert.are.same({ "remind 0", "timer remind", "timer cancel", "end" }, script.sent(chain))
    assert.are.equal(1 + 100 + 1, #script.sent(endless))
    script.mentions(script.log(endless), "after 100 rounds")
  end)

  it("fires in a silence if idle_ms lets the watermark follow the clock", function()
    local job = start({ a = { idle_ms = 5000 } }, { now_ms = T })
    send(job, "a", "x", 0, { timer = 10000 })
    job:advance(14999)
    assert.are.same({ "x 0" }, script.sent(job))

    job:advance(1)
    assert.are.same({ "timer x" }, script.sent(job))
  end)

  it("is refused with a callback, an unknown option, or no on_timer", function()
    local job = script.start()
    for arguments, problem in pairs {
      ['{ time = "event" }'] = "the task has no such method", ['{ time = "evnt" }'] = 'must be "event" or',
      ["{ event = true }"] = "unknown option 'event'", ['print, { time = "event" }'] = "not both",
    } do
      script.mentions(script.refusal(job, ('task.scheduler:schedule("k", 1, %s)'):format(arguments)), problem)
    end
  end)
end)

describe('a store with ttl_time = "event"', function()
  after_each(script.close_all)

  it("keeps an entry for that long in event time, whatever the clock does", function()
    local job = start { a = {} }
    send(job, "a", "x", 0, { put = "kept" })
    job:advance(10 * MINUTE)
    job:restart()
    job:send_all("a", { record("x", 99, { get = true }), record("x", 100, { get = true }) })

    assert.are.same({ "x 0", "x 99 kept", "x 100 nil" }, script.sent(job))
    assert.is_nil(job:store "recent":get "x")
  end)

  it("removes what a backfill has passed within a second, however long the TTL", function()
    local function with_ttl(minutes)
      return { modules = { job = ([[return require("neap").application { name = "spec", task = "task",
        inputs = { a = { time = "at" } }, outputs = { out = {} },
        stores = { recent = { ttl_ms = %d, ttl_time = "event" } } }]]):format(minutes * MINUTE) } }
    end
    local job = start { a = {} }
    job:restart(with_ttl(600))
    job:send_all("a", { record("x", 0, { put = "old" }), record("y", 700 * MINUTE, { put = "new" }) })
    job:advance(1000)
    job:send_all("a", { record("z", 700 * MINUTE) })
    job:restart(with_ttl(6000)) -- This would show an entry that was only hidden.

    assert.are.same({ y = "new" }, { x = job:store "recent":get "x", y = job:store "recent":get "y" })
  end)

  it("shows a timer what there was at its own time, however far the next message is", function()
    local job = start { a = {} }
    job:send_all("a", { record("x", 0, { put = "kept", timer = 99 }), record("y", 5000) })

    assert.are.same({ "x 0", "timer x kept", "y 5000" }, script.sent(job))
  end)
end)

describe("a task's watermark", function()
  after_each(script.close_all)

  local function watermarks(inputs, options)
    options = options or {}
    options.job = { inputs = inputs }
    options.modules = { task = "return { process = function(_, _, _, c) note(c:watermark() or false) end }" }
    return script.start(options)
  end

  it("is the lowest of its inputs', and says which that is", function()
    local job = watermarks { a = {}, b = {} }
    job:send("a", "k", 1, { timestamp = T + 5 })
    assert.are.same({ stream = "b", partition = 0 }, job:status().watermark_held_by)
    job:send("b", "k", 1, { timestamp = T + 9 })

    assert.are.same({ false, T + 5 }, script.notes(job))
    local status = job:status()
    assert.are.same({ T + 5, { stream = "a", partition = 0 } }, { status.watermark, status.watermark_held_by })
    assert.are.equal(T + 5, job:metric "neap_watermark_ms")
  end)

  it("goes on from its checkpoint, with the disorder that it has seen", function()
    local job = watermarks { a = {} }
    for _, time in ipairs { 100, 90 } do job:send("a", "k", 1, { timestamp = T + time }) end
    job:restart()
    for _, time in ipairs { 101, 150 } do job:send("a", "k", 1, { timestamp = T + time }) end

    assert.are.same({ T + 100, T + 130 }, script.notes(job))
  end)

  it("waits a minute at most for disorder", function()
    local job = watermarks { a = {} }
    for _, time in ipairs { 0, -99 * MINUTE, 3 * MINUTE } do job:send("a", "k", 1, { timestamp = T + time }) end

    assert.are.same({ T, T, T + 2 * MINUTE }, script.notes(job))
  end)

  it("stands still when all inputs are silent", function()
    local job = watermarks { a = {}, b = {} }
    job:send("a", "k", 1, { timestamp = T })
    job:send("b", "k", 1, { timestamp = T + 500000 })
    job:advance(10 * MINUTE)
    assert.are.equal(T, job:status().watermark)

    job:send("b", "k", 1, { timestamp = T + 600000 })
    assert.are.equal(T + 600000, job:status().watermark)
  end)

  it("is not moved by a tombstone, a made-up time or a time ahead of the real clock", function()
    local job = watermarks({ a = {} }, { now_ms = T + 999999 })
    job:send("a", "k", 1, { timestamp = T })
    job:send("a", "k", nil, { timestamp = T + 5000 })
    job:send("a", "k", 1)
    job:send("a", "k", 1, { timestamp = (os.time() + 3600) * 1000 })

    assert.are.same({ T, T, T, T }, script.notes(job))
  end)

  it("follows the records' timestamps once all their times have been too far ahead for a minute", function()
    local job = watermarks { a = { time = "at" } }
    for _, sent in ipairs { 0, MINUTE, MINUTE + 1 } do
      job:send("a", "k", { at = T + sent + 60 * MINUTE }, { timestamp = T + sent })
    end

    assert.are.same({ false, false, T + MINUTE + 1 }, script.notes(job))
  end)
end)
