-- The stand-in for a job's services, and how it moves a spec's clock.
local script = require "spec.support.script"

local GET = "collector:send('out', nil, neap.http.get 'http://api/a'.body)"

local function after(delay_ms, body)
  return function() return { body = body or "fine", delay_ms = delay_ms } end
end

local function start_waiting(delay_ms, options)
  options = options or {}
  options.http = after(delay_ms)
  local job = script.start(options)
  job:send("commands", nil, GET)
  return job
end

describe("a spec's stand-in", function()
  after_each(script.close_all)

  it("answers on the manual clock, which a send does not move", function()
    local job = start_waiting(50)
    job:advance(49)
    assert.are.same({ 49, {} }, { job:now_ms(), script.sent(job) })
    job:advance(1)
    assert.are.same({ "fine" }, script.sent(job))
  end)

  it("is asked at the moment of each request, and may look at the job", function()
    local job
    local times = {}
    job = script.start { http = function(request)
      table.insert(times, { request.now_ms, job:now_ms() })
      return { delay_ms = 30 }
    end }
    job:send("commands", nil, GET .. "; neap.sleep(5); " .. GET)
    job:advance(1000)
    assert.are.same({ { 0, 0 }, { 35, 35 } }, times)
  end)

  it("may not run the job", function()
    local job
    job = script.start { http = function() job:advance(1) end }
    script.mentions(script.failure(job.send, job, "commands", nil, GET), "stand_in_spec.lua", "not run or change it")
  end)

  it("is kept by a restart, unless that gives another", function()
    local job = script.start { http = after(0, "first") }
    job:restart()
    job:send("commands", nil, GET)
    job:restart { http = after(0, "second") }
    job:send("commands", nil, GET)
    assert.are.same({ "first", "second" }, script.sent(job))
  end)

  it("is asked nothing about schemas", function()
    local job = script.start {
      job = { outputs = { out = { value = { format = "avro", schema = "n.avsc" } } } },
      files = { ["n.avsc"] = '"long"' },
      config = { ["schema.registry.url"] = "http://registry" },
      http = error,
    }
    script.run(job, "collector:send('out', nil, 7)")
    assert.are.same({ 7 }, script.sent(job))
  end)

  describe("fails the spec, whatever the job does about errors,", function()
    local function failure(http)
      local job = script.start { http = http, config = { ["task.on.error"] = "skip" } }
      return script.failure(function() job:send("commands", nil, "pcall(neap.http.get, 'http://api/a')") end)
    end

    it("if there is none", function()
      script.mentions(failure(nil), "stand_in_spec.lua", "GET http://api/a", "no stand-in", "http = function(request)")
    end)

    it("with its own error", function()
      local problem = {}
      assert.are.equal(problem, failure(function() error(problem) end))
    end)

    it("if its answer is wrong", function()
      script.mentions(failure(function() end), "must return a table", "returned nothing")
      script.mentions(failure(function() return { delay = 5 } end), "unknown field", "delay_ms")
      script.mentions(failure(function() return { status = 7 } end), "status must be at least 200")
      script.mentions(failure(function() return { body = "", json = 1 } end), "both")
    end)
  end)
end)

describe("a spec's clock", function()
  after_each(script.close_all)

  for name, action in pairs {
    stop = function(job) job:stop() end,
    restart = function(job) job:restart() end,
    reload = function(job) assert(job:reload()) end,
    assign = function(job) job:assign {} end,
    finish = function(job) job:finish() end,
  } do
    it("moves in " .. name .. " until the call in progress is done, and otherwise not at all", function()
      local job = start_waiting(70)
      action(job)
      assert.are.same({ 70, { "fine" } }, { job:now_ms(), script.sent(job) })

      job = script.start()
      action(job)
      assert.are.equal(0, job:now_ms())
    end)
  end

  it("moves in a stop no further than the drain", function()
    local job = start_waiting(9000, { config = { ["task.drain.ms"] = 300 } })
    job:stop()
    assert.are.same({ 300, false, {} }, { job:now_ms(), job:is_running(), script.sent(job) })
  end)

  it("stands still in a crash, a reload that does not load, and a rebalance of other tasks", function()
    local job = start_waiting(70, { partitions = 2 })
    job:assign { 0 }
    assert.is_nil(job:reload { task = "return {" })
    job:crash()
    assert.are.equal(0, job:now_ms())
  end)

  it("moves in finish for an hour at most", function()
    local job = script.start()
    job:send("commands", nil, "while true do neap.sleep(60000) end")
    script.mentions(script.failure(job.finish, job), "still waiting after an hour")
  end)
end)
