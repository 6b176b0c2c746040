local fixture = require "spec.waits.fixture"
local script = require "spec.support.script"

local start, distinct, upto = fixture.start, fixture.distinct, fixture.upto
local sent, mentions = script.sent, script.mentions

describe("the time limit of a call that waits", function()
  after_each(script.close_all)

  local LIMITED = { config = { ["task.callback.timeout.ms"] = 200, ["task.on.error"] = "skip" } }

  it("leaves out the waits, and other calls that run meanwhile", function()
    local job = start([[function Task:process(e, collector)
      require("luv").sleep(40); neap.sleep(60000); collector:send("out", nil, e.value)
    end]], LIMITED)
    job:send_all("a", distinct(8))
    job:advance(60000)
    assert.are.same(upto(8), sent(job))
  end)

  it("adds up all that it runs between them, whatever it catches", function()
    local job = start([[function Task:process(e, collector)
      while e.value == 1 do pcall(function() require("luv").sleep(2); neap.sleep(1) end) end
      collector:send("out", nil, e.value)
    end]], LIMITED)
    job:send_all("a", distinct(2))
    job:advance(1000)
    mentions(script.log(job), "offset 0", "task.lua:2: timed out")
    assert.are.same({ 2 }, sent(job))
  end)

  it("ends a call that runs ahead, and judges it in its turn", function()
    local job = start([[function Task:process(e, collector)
      while e.value == 2 do end
      get(e.value); collector:send("out", nil, e.value)
    end]], LIMITED)
    job:send_all("a", distinct(3))
    assert.are.equal(0, job:metric "neap_skipped_total")
    job:advance(50)
    mentions(script.log(job), "offset 1", "task.lua:2: timed out")
    assert.are.same({ 1, 3 }, sent(job))
  end)
end)

describe("the memory limit, with calls in progress", function()
  after_each(script.close_all)

  local function limited(methods, options)
    options = options or {}
    options.concurrency, options.config = 32, { ["lua.memory.limit.mb"] = 16, ["task.on.error"] = "skip" }
    return start(methods, options)
  end

  for _, partitions in ipairs { 1, 3 } do
    it(("skips only a message that is too large by itself, in %d tasks"):format(partitions), function()
      local job = limited([[function Task:process(e, collector)
        local before = ("x"):rep(1024):rep(512); get(e.value)
        local after = ("y"):rep(1024):rep(e.value == 7 and 20 << 10 or 3 << 10)
        collector:send("out", nil, #before + #after > 0 and e.value)
      end]], { partitions = partitions })
      job:send_all("a", distinct(60))
      job:advance(10000)
      assert.are.equal(59, #sent(job))
      assert.are.equal(1, job:metric "neap_skipped_total")
      assert.are.equal(60, #job.requests)
    end)
  end

  it("makes room for flush", function()
    local job = limited([[function Task:process(e, collector)
      local held = ("x"):rep(1024):rep(400); get(e.value .. "?ms=" .. 200 * e.value)
      collector:send("out", nil, #held)
    end
    function Task:flush() note(#("y"):rep(1024):rep(3 << 10)) end]])
    job:send_all("a", distinct(45))
    job:advance(60000)
    assert.are.equal(45, #sent(job))
    assert.is_true(#script.notes(job) > 1)
  end)

  it("starts no more calls while the replies that wait take a quarter of it", function()
    local job = limited([[function Task:process(e) neap.http.get("http://api/" .. e.value) end]], {
      answer = function(path) return { body = ("x"):rep(1024):rep(1024), delay_ms = path == "1" and 1000 or 0 } end,
    })
    for _, record in ipairs(distinct(20)) do job:send("a", record.key, record.value) end
    assert.are.equal(5, #job.requests)
    job:advance(1000)
    assert.are.equal(20, job:metric "neap_messages_in_total")
  end)
end)
