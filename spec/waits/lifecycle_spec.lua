local fixture = require "spec.waits.fixture"
local script = require "spec.support.script"

local start, distinct, upto = fixture.start, fixture.distinct, fixture.upto
local sent, notes, mentions = script.sent, script.notes, script.mentions

local ECHO = [[function Task:process(e, collector) collector:send("out", nil, tonumber(get(e.value))) end ]]

describe("calls in progress", function()
  after_each(script.close_all)

  local CHANGES = {
    ["a reload"] = { function(job) assert(job:reload(script.modules(fixture.modules(ECHO)))) end, function() end },
    ["a stop"] = { function(job) job:stop() end, function(job) job:restart() end },
    ["a rebalance"] = { function(job) job:assign {} end, function(job) job:assign { 0 } end },
  }
  for name, steps in pairs(CHANGES) do
    it("are finished before " .. name .. ", so that each request is made once", function()
      local job = start(ECHO, { concurrency = 4 })
      job:send_all("a", distinct(10))
      job:advance(10)
      steps[1](job)
      assert.are.equal(50, job:now_ms())
      assert.are.same(upto(4), sent(job))
      steps[2](job)
      job:advance(100)
      assert.are.equal(6, #sent(job))
      assert.are.equal(10, #job.requests)
    end)

    it("are cancelled for " .. name .. " after task.drain.ms, and processed again", function()
      local job = start(ECHO, { answer = function(_, _, count) return count == 2 and { delay_ms = 9000 } or nil end })
      job:send_all("a", distinct(3))
      steps[1](job)
      assert.are.equal(2000, job:now_ms())
      steps[2](job)
      job:advance(50)
      assert.are.same(upto(3), sent(job))
    end)
  end

  it("run their __close methods when they are cancelled", function()
    local job = start([[function Task:process(e)
      local _ <close> = setmetatable({}, { __close = function() note(e.value) end })
      neap.sleep(60000)
    end]], { config = { ["task.drain.ms"] = 0 } })
    job:send_all("a", distinct(2))
    job:stop()
    assert.are.same({ 1, 2 }, notes(job))
  end)

  it("go on after a reload that is refused", function()
    local job = start(ECHO, { concurrency = 2 })
    job:send_all("a", distinct(6))
    assert.is_nil(job:reload(script.modules(fixture.modules(ECHO .. "function Task:init() error 'bad' end"))))
    job:advance(100)
    assert.are.same(upto(6), sent(job))
  end)

  it("go on after a reload, though one had asked for a retry at once", function()
    local methods = [[function Task:process(e, collector)
      if e.value == 2 and not self.store:get "ready" then error(neap.retry(0)) end
      get(e.value); self.store:put("ready", true); collector:send("out", nil, e.value)
    end]]
    local job = start(methods, { answer = function(_, _, count) return count == 1 and { delay_ms = 9000 } or nil end })
    job:send_all("a", distinct(3))
    assert(job:reload(script.modules(fixture.modules(methods))))
    job:advance(100)
    assert.are.same(upto(3), sent(job))
  end)

  it("stop waiting for a host that a reload has replaced", function()
    local job = start(ECHO, { answer = function(_, request)
      return request.host == "api" and { status = 503, headers = { ["Retry-After"] = "600" } } or nil
    end })
    job:send_all("a", distinct(8))
    assert(job:reload(script.modules(fixture.modules [[function Task:process(e, collector)
      neap.http.get "http://other/"; collector:send("out", nil, e.value)
    end]])))
    job:advance(50)
    assert.are.same(upto(8), sent(job))
  end)

  it("are read again by code that takes batches", function()
    local job = start([[function Task:process() neap.sleep(60000) end]])
    job:send_all("a", distinct(3))
    assert(job:reload(script.modules(fixture.modules [[
      function Task:put(records, collector) collector:send("out", nil, #records) end]])))
    assert.are.same({ 3 }, sent(job))
  end)

  it("ask afresh when a reload ends a hold", function()
    local status = 401
    local job = start(ECHO, { config = { ["task.on.error"] = "hold" },
      answer = function(path) return { status = status, json = path, delay_ms = 50 } end })
    job:send_all("a", distinct(3))
    job:advance(50)
    assert.are.equal("held", job:status().tasks[1].state)
    status = 200
    assert(job:reload())
    job:advance(50)
    assert.are.same(upto(3), sent(job))
  end)
end)

describe("a call that is not for a message", function()
  after_each(script.close_all)

  it("can wait at each step of a task's start, before the first message", function()
    local job = start([[
      function Task:init(context) note(get "init"); self.rows = context.task:table "rows" end
      function Task:process(e) note(self.rows:get "process") end]], {
      job = { task_context = "factory", tables = { rows = { module = "rows" } } },
      modules = {
        factory = [[return { create = function() neap.sleep(10); note "create"
          return { start = function() neap.sleep(10); note "start" end } end }]],
        rows = [[return { init = function() neap.sleep(10); note "table" end, get = function(_, key) return key end }]],
      },
    })
    job:send("a", nil, 1)
    assert.are.equal("starting", job:status().tasks[1].state)
    job:advance(80)
    assert.are.same({ "table", "create", "init", "start", "process" }, notes(job))
  end)

  it("can wait in the init of a reload, and asks once", function()
    local job = start(ECHO)
    assert(job:reload(script.modules(fixture.modules [[
      function Task:init() self.token = get "token" end
      function Task:on_reload() neap.sleep(10) end
      function Task:process(_, collector) collector:send("out", nil, self.token) end]])))
    job:send("a", nil, 1)
    job:advance(60)
    assert.are.same({ { "token" }, { "token" } }, { sent(job), job.requests })
  end)

  it("holds its task if the init of a reload raises after a wait", function()
    local job = start(ECHO)
    job:reload(script.modules(fixture.modules(ECHO .. "function Task:init() get 'x'; error 'bad' end")))
    job:advance(50)
    mentions(job:status().tasks[1].error, "init failed", "bad")
  end)

  it("is not overtaken by a message, and a crash in it loses no timer", function()
    local job = start [[
      function Task:process(e, collector)
        if e.value == 1 then self.context.task.scheduler:schedule("t", 100) end
        collector:send("out", nil, e.value)
      end
      function Task:on_timer(key, collector) neap.sleep(8000); collector:send("out", nil, key) end]]
    job:send("a", nil, 1)
    job:advance(200)
    job:send("a", nil, 2)
    job:advance(6000)
    assert.are.same({ 1 }, sent(job))
    job:crash()
    job:restart()
    job:advance(8000)
    assert.are.same({ "t", 2 }, sent(job))
  end)

  it("is finished before the job ends", function()
    local job = start(ECHO .. [[
      function Task:on_input_end(_, _, collector) collector:send("out", nil, get "input") end
      function Task:on_end_of_stream(collector) collector:send("out", nil, get "stream") end]])
    job:send_all("a", distinct(2))
    job:finish()
    assert.are.same({ 1, 2, "input", "stream" }, sent(job))
    assert.is_false(job:is_running())
  end)

  it("does not keep messages out by always being due", function()
    local job = start [[
      function Task:init(context) self.scheduler = context.task.scheduler; self.scheduler:schedule("t", 0) end
      function Task:on_timer() self.scheduler:schedule("t", neap.now_ms() + 10); get "x" end
      function Task:process(e, collector) collector:send("out", nil, e.value) end]]
    job:send("a", nil, 1)
    job:advance(500)
    assert.are.same({ 1 }, sent(job))
  end)
end)
