local script = require "spec.support.script"
local run, mentions = script.run, script.mentions

describe("a task", function()
  after_each(script.close_all)

  it("has a self of its own, which inherits from a module that all share", function()
    local job = script.start { partitions = 2, methods = [[
      local total = 0
      Task.step = 10
      function Task:count()
        self.own, total = (self.own or 0) + self.step, total + 1
        return { self.own, total }
      end
    ]] }
    run(job, "self:count()", 0)
    assert.are.same({ 20, 2 }, run(job, "self:count()", 0))
    assert.are.same({ 10, 3 }, run(job, "self:count()", 1))
  end)

  it("may inherit its methods from another module", function()
    local job = script.start { modules = {
      base = "return { process = function(self, envelope) note(self.prefix .. envelope.value) end }",
      task = "return setmetatable({ prefix = 'got ' }, { __index = require 'base' })",
    } }
    job:send("commands", nil, "it")
    assert.are.same({ "got it" }, script.notes(job))
  end)

  it("sees each partition's messages in order", function()
    local job = script.start { partitions = 2 }
    local records = {}
    for i = 1, 400 do records[i] = { value = "note { envelope.partition, envelope.offset }", partition = i % 2 } end
    job:send_all("commands", records)
    local next_offset = { [0] = 0, 0 }
    for _, seen in ipairs(script.notes(job)) do
      assert.are.equal(next_offset[seen[1]], seen[2])
      next_offset[seen[1]] = seen[2] + 1
    end
    assert.are.same({ [0] = 200, 200 }, next_offset)
  end)

  describe("with a window method", function()
    local WINDOW = "function Task:window(collector) collector:send('out', nil, neap.now_ms()) end"

    it("is called every task.window.ms, whatever self.window is", function()
      local job = script.start { methods = WINDOW, config = { ["task.window.ms"] = 100 } }
      run(job, "self.window, self.process = 60, 'hidden'")
      job:advance(350)
      assert.are.same({ 100, 200, 300 }, script.sent(job))
      assert.are.equal(60, run(job, "self.window"))
    end)

    it("is not called by default", function()
      local job = script.start { methods = WINDOW }
      job:advance(3600000)
      assert.are.same({}, script.sent(job))
    end)
  end)

  describe("whose inputs end", function()
    local function start(run_until)
      return script.start {
        job = { inputs = { commands = { value = "string" }, more = { value = "string" } } },
        records = { commands = script.records { "note 'message'" } },
        run_until = run_until,
        methods = [[
          function Task:on_input_end(stream, final) note(stream .. " " .. tostring(final)) end
          function Task:on_end_of_stream(collector) note "end"; collector:send("out", nil, "last") end
        ]],
      }
    end

    it("hears of each, then once of the end of the stream, and can still send", function()
      local job = start()
      assert.are.same({ "message" }, script.notes(job))
      job:finish()
      local notes = script.notes(job)
      assert.are.equal("end", table.remove(notes))
      table.sort(notes)
      assert.are.same({ "commands true", "more true" }, notes)
      assert.are.same({ "last" }, script.sent(job))
      assert.is_false(job:is_running())
    end)

    it("hears of no end of the stream when the run only catches up", function()
      local notes = script.notes(start "caught-up")
      table.sort(notes)
      assert.are.same({ "commands false", "message", "more false" }, notes)
    end)

    it("hears of no end in a plain stop", function()
      local job = start()
      job:stop()
      assert.are.same({ "message" }, script.notes(job))
    end)
  end)

  it("can use a collector and a coordinator that it kept in a later call", function()
    local job = script.start { methods = [[
      function Task:flush() self.collector:send("out", nil, "flush") end
      function Task:close() self.collector:send("out", nil, "close"); note(self.coordinator:is_caught_up()) end
    ]] }
    run(job, "self.collector, self.coordinator = collector, coordinator")
    job:stop()
    assert.are.same({ "flush", "close" }, script.sent(job))
    assert.are.same({ true }, script.notes(job))
  end)

  it("cannot act through another task's handles", function()
    local job = script.start { partitions = 2, job = { stores = { totals = {} } } }
    run(job, "OTHER = { collector = collector, coordinator = coordinator, task = task }", 0)
    for _, action in ipairs {
      "collector:send('out', nil, 1)", "coordinator:flush_state()", "task:store('totals'):put('a', 1)",
      "task.scheduler:delete 'a'",
    } do
      mentions(script.refusal(job, "OTHER." .. action, 1), "belongs to task 'Partition 0'")
    end
  end)

  it("can use its handles inside a coroutine", function()
    local job = script.start { job = { stores = { totals = {} } } }
    run(job, [[
      local store = task:store "totals"
      for value in coroutine.wrap(function()
        for i = 1, 2 do store:put("k" .. i, i); collector:send("out", nil, i); coroutine.yield(i) end
      end) do note(value) end
    ]])
    assert.are.same({ 1, 2 }, script.sent(job))
    assert.are.same({ 1, 2 }, script.notes(job))
    assert.are.equal(2, job:store("totals"):get "k2")
  end)

  it("reads the runtime's clock", function()
    local job = script.start { now_ms = 5000 }
    job:advance(250)
    assert.are.equal(5250, run(job, "neap.now_ms()"))
  end)
end)
