local fixture = require "spec.waits.fixture"
local script = require "spec.support.script"

local start, keyed, distinct, upto = fixture.start, fixture.keyed, fixture.distinct, fixture.upto
local sent, notes = script.sent, script.notes

local ECHO = [[function Task:process(e, collector) collector:send("out", nil, tonumber(get(e.value))) end]]

describe("a task whose calls wait", function()
  after_each(script.close_all)

  it("takes one message at a time by default", function()
    local job = start(ECHO, { concurrency = 1 })
    job:send_all("a", distinct(3))
    job:advance(149)
    assert.are.same({ 1, 2 }, sent(job))
    assert.are.same({ 0, 50, 100 }, job.times)
  end)

  it("has as many in progress as task.max.concurrency says, and sends in the order read", function()
    local job = start([[function Task:process(e, collector)
      get(e.value .. "?ms=" .. 100 - e.value); collector:send("out", e.key, e.value)
    end]], { concurrency = 4 })
    job:send_all("a", distinct(6))
    job:advance(98)
    assert.are.same({}, sent(job))
    assert.are.equal(4, #job.requests)
    job:status()
    assert.are.equal(4, job:metric "neap_calls_in_progress")
    job:advance(1)
    assert.are.same({ 1, 2, 3, 4 }, sent(job))
    job:advance(100)
    assert.are.same({ 5, 6 }, sent(job))
  end)

  it("lets other tasks go on", function()
    local job = start([[function Task:process(e, collector)
      neap.sleep(e.value); collector:send("out", nil, e.value)
    end]], { partitions = 2, concurrency = 1 })
    job:send("a", nil, 1000, { partition = 0 })
    job:send("a", nil, 0, { partition = 1 })
    assert.are.same({ 0 }, sent(job))
  end)

  it("overlaps each of a call's requests with those of other calls", function()
    local job = start [[function Task:process(e, collector)
      get(e.value); neap.sleep(20); get(e.value); collector:send("out", nil, e.value)
    end]]
    job:send_all("a", distinct(8))
    job:advance(120)
    assert.are.same(upto(8), sent(job))
  end)

  local function times_by_value(job)
    local times = {}
    for i, path in ipairs(job.requests) do times[tonumber(path)] = job.times[i] end
    return times
  end

  it("starts a message only when the last of its key is done, and lets other keys pass it", function()
    local job = start(ECHO)
    job:send_all("a", keyed { "x", "x", "y", "x", "z" })
    job:advance(150)
    assert.are.same({ 0, 50, 0, 100, 0 }, times_by_value(job))
    assert.are.same(upto(5), sent(job))
  end)

  it("takes keys that are equal as JSON for one key, and no key for none", function()
    local job = start(ECHO, { job = { inputs = { a = { key = "json" } } } })
    job:send_all("a", { { raw_key = '{"a":1,"b":2}', value = 1 }, { raw_key = '{"b":2, "a":1}', value = 2 },
      { value = 3 }, { value = 4 } })
    job:advance(100)
    assert.are.same({ 0, 50, 0, 0 }, times_by_value(job))
  end)

  it("without state, starts a key's next message once the last has ended, though that is not yet sent", function()
    local job = start([[function Task:init() end
      function Task:process(e) get(e.value .. (e.key == "slow" and "?ms=1000" or "")) end]], { job = { stores = {} } })
    job:send_all("a", keyed { "slow", "x", "x" })
    job:advance(50)
    assert.are.same({ 0, 0, 50 }, times_by_value(job))
  end)

  it("runs each call once if it uses a shared entry only after its last wait", function()
    local job = start [[function Task:process(e, collector)
      note(e.value); get(e.value .. "?ms=" .. 100 - e.value)
      self.store:put("total", (self.store:get "total" or 0) + 1)
      collector:send("out", nil, self.store:get "total")
    end]]
    job:send_all("a", distinct(8))
    job:advance(100)
    assert.are.same(upto(8), sent(job))
    assert.are.same(upto(8), notes(job))
    assert.are.equal(0, job:metric "neap_call_conflicts_total")
  end)

  for name, count in pairs {
    ["an entry"] = [[local n = (self.store:get "total" or 0) + 1; self.store:put("total", n)]],
    ["a range"] = [[self.store:put(e.key, true); local n = 0; for _ in self.store:all() do n = n + 1 end]],
  } do
    it("makes a call again, but not its request, when " .. name .. " that it read has changed", function()
      local job = start([[function Task:process(e, collector) ]] .. count .. [[

        get(("%s-%s-%s"):format(e.value, neap.uuid(), neap.now_ms())); collector:send("out", nil, n)
      end]])
      job:send_all("a", distinct(8))
      job:advance(50)
      assert.are.same(upto(8), sent(job))
      assert.are.equal(8, #job.requests)
      assert.are.equal(7, job:metric "neap_call_conflicts_total")
    end)
  end

  it("makes a call again that has read more than it can remember", function()
    local job = start [[function Task:process(e, collector)
      if e.value == 0 then for i = 1, 20 do self.store:put("k" .. i, ("x"):rep(300000)) end return end
      local n = 0; for _ in self.store:all() do n = n + 1 end
      get(e.value); self.store:put("z" .. e.value, true); collector:send("out", nil, n)
    end]]
    job:send("a", nil, 0)
    job:send_all("a", distinct(3))
    job:advance(50)
    assert.are.same({ 20, 21, 22 }, sent(job))
  end)

  it("does not judge an error that came of a stale entry", function()
    local job = start([[function Task:process(e, collector)
      if e.value == 1 then get "x"; self.store:put("ready", true) end
      if e.value == 3 and not self.store:get "ready" then error(neap.retry(60000)) end
      assert(self.store:get "ready"); collector:send("out", nil, e.value)
    end]], { config = { ["task.on.error"] = "skip" } })
    job:send_all("a", distinct(3))
    job:advance(50)
    assert.are.same(upto(3), sent(job))
  end)

  it("keeps the delay of a retry that a later message has asked for", function()
    local job = start [[function Task:process(e, collector)
      self.store:get "x"
      if e.value == 2 and not self.asked then self.asked = true; error(neap.retry(1000)) end
      get(e.value); collector:send("out", nil, e.value)
    end]]
    job:send_all("a", distinct(3))
    job:advance(1049)
    assert.are.same({ 1 }, sent(job))
    job:advance(1)
    assert.are.same({ 2, 3 }, sent(job))
  end)

  it("fails at the message that raised, and checkpoints nothing after it", function()
    local job = start [[function Task:process(e, collector)
      assert(e.value ~= 3, "bad"); get(e.value); collector:send("out", nil, e.value)
    end]]
    job:send_all("a", distinct(5))
    script.mentions(script.failure(job.advance, job, 50), "offset 2", "task.lua:2: bad")
    assert.are.same({ 1, 2 }, sent(job))
    assert.are.equal(2, job:checkpoint "a")
  end)

  it("sets timers in the order of its messages", function()
    local job = start [[function Task:process(e)
      local scheduler = self.context.task.scheduler
      scheduler:schedule("last", 500, function(collector) collector:send("out", nil, e.value) end)
      if e.value == 1 then scheduler:schedule("gone", 400) elseif e.value == 2 then scheduler:delete "gone" end
      get(e.value .. "?ms=" .. 100 - e.value)
    end
    function Task:on_timer(key, collector) collector:send("out", nil, key) end]]
    job:send_all("a", distinct(4))
    job:advance(1000)
    assert.are.same({ 4 }, sent(job))
  end)

  it("gives each message the watermark of a serial run", function()
    local job = start [[function Task:process(e, collector, coordinator)
      local before = coordinator:watermark(); get(e.value); collector:send("out", nil, before)
    end]]
    job:send_all("a", { { value = 1, timestamp = 10 }, { value = 2, timestamp = 20 }, { value = 3, timestamp = 30 } })
    job:advance(150)
    assert.are.same({ 10, 20, 30 }, sent(job))
  end)

  it("merges two backlogs as a serial run does, also once it has read one to its end", function()
    local job = start([[function Task:process(e, collector, coordinator)
      get "x"; collector:send("out", nil, { e.stream, coordinator:watermark() })
    end]], {
      job = { inputs = { a = { time = "at", time_unit = "ms" }, b = { time = "at", time_unit = "ms" } } },
      records = { a = { { value = { at = 200 } } }, b = { { value = { at = 100 } }, { value = { at = 350 } } } },
    })
    job:advance(50)
    assert.are.same({ { "b", 100 }, { "a", 200 }, { "b", 200 } }, sent(job))
  end)

  it("does not take a burst on a more urgent input one by one", function()
    local job = start(ECHO, { job = { inputs = { a = {}, urgent = { priority = 1 } } } })
    job:send_all("a", distinct(40))
    job:advance(10)
    local urgent = {}
    for i = 1, 16 do urgent[i] = { key = "u" .. i, value = 100 + i } end
    job:send_all("urgent", urgent)
    job:advance(140)
    local values = sent(job)
    assert.are.same({ 1, 101, 116, 2, 8 }, { values[1], values[2], values[17], values[18], values[24] })
    job:advance(200)
    assert.are.equal(56, #job.requests)
  end)

  it("does not overlap a key's requests when a more urgent input has that key too", function()
    local job = start([[function Task:process(e) get(e.value) end]],
      { job = { inputs = { a = {}, urgent = { priority = 1 } } } })
    job:send_all("a", { { key = "x", value = "first" }, { key = "k", value = "slow?ms=1000" } })
    job:send("urgent", "k", "urgent")
    job:advance(2000)
    assert.are.same({ { "first", "slow", "urgent" }, { 0, 0, 1000 } }, { job.requests, job.times })
  end)

  it("reads afresh after a change that it did not make before a conflict", function()
    local held = {}
    local job = start([[function Task:process(e, collector)
      local n = (self.store:get "n" or 0) + 1
      neap.http.post("http://api/" .. e.key, { json = n }); collector:send("out", nil, get(e.key))
      neap.sleep(1); self.store:put("n", n)
    end]], { answer = function(path, request)
      held[path] = request.json or held[path]
      return { json = held[path], delay_ms = 50 }
    end })
    job:send_all("a", distinct(3))
    job:advance(1000)
    assert.are.same(upto(3), sent(job))
  end)

  it("flushes what is done while the next message waits", function()
    local job = start [[function Task:process(e, collector) neap.sleep(e.value); collector:send("out", nil, 1) end]]
    job:send_all("a", { { value = 10 }, { value = 60000 } })
    local before = job:metric("neap_flushes_total", { cause = "idle" })
    job:advance(10)
    assert.are.equal(before + 1, job:metric("neap_flushes_total", { cause = "idle" }))
  end)
end)

describe("a checkpoint while a call waits", function()
  after_each(script.close_all)

  local SLOW = [[function Task:process(e, collector)
    self.store:put(e.key, true); note("begin " .. e.value); collector:send("out", nil, e.value)
    get(e.value .. (e.value == 2 and "?ms=9000" or "")); note("end " .. e.value)
  end ]]

  for _, guarantee in ipairs { "at_least_once", "exactly_once" } do
    it("covers only the messages that are done, under " .. guarantee, function()
      local job = start(SLOW, { config = { ["job.guarantee"] = guarantee } })
      job:send_all("a", distinct(3))
      job:advance(6000)
      job:crash()
      assert.are.equal(1, job:checkpoint "a")
      assert.are.same({ 1 }, sent(job))
      assert.are.same({ true }, { job:store "s":get "k1", job:store "s":get "k2", job:store "s":get "k3" })
    end)
  end

  for name, methods in pairs { ["no flush"] = "", ["a flush"] = "function Task:flush() end" } do
    it("leaves out the many writes of a long call, which keeps them all, with " .. name, function()
      local job = start(methods .. [[ function Task:process(e, collector)
        for i = 1, e.value do self.store:put(e.key .. i, i); neap.sleep(5) end
        local count = 0; for _ in self.store:all() do count = count + 1 end
        collector:send("out", nil, count)
      end]], { config = { ["job.guarantee"] = "exactly_once" } })
      job:send_all("a", { { key = "a", value = 1 }, { key = "b", value = 3000 }, { key = "c", value = 2 } })
      job:advance(14000)
      job:crash()
      assert.are.same({ 1 }, { job:store "s":get "a1", job:store "s":get "b1", (job:store "s":get "b2000") })
      job:restart()
      job:finish()
      assert.are.same({ 1, 3001, 3003 }, sent(job))
    end)
  end

  it("calls flush only after that call", function()
    local job = start(SLOW .. "function Task:flush() note 'flush' end", { concurrency = 1 })
    job:send_all("a", distinct(3))
    job:advance(9050)
    assert.are.same({ "begin 1", "end 1", "begin 2", "end 2", "flush", "begin 3" }, notes(job))
  end)

  it("does not keep a transaction open for it, nor repeat its request", function()
    local job = start(SLOW .. "function Task:flush() end",
      { concurrency = 1, config = { ["job.guarantee"] = "exactly_once" } })
    job:send_all("a", distinct(2))
    job:advance(3000)
    assert.are.equal(1, job:checkpoint "a")
    job:advance(7000)
    assert.are.same({ 1, 2 }, sent(job))
    assert.are.same({ "1", "2" }, job.requests)
  end)
end)
