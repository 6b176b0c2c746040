local command = require "spec.support.command"
local script = require "spec.support.script"
local run, mentions = script.run, script.mentions

local function start(policy, options)
  options = options or {}
  options.job = options.job or {}
  options.job.outputs, options.job.stores = { out = {}, dead = {} }, { totals = {} }
  options.config = options.config or {}
  options.config["task.on.error"] = policy
  options.config["task.dead.letter.stream"] = policy == "dead_letter" and "dead" or nil
  return script.start(options)
end

local function contents(store)
  local entries = {}
  for key, value in store:all() do entries[key] = value end
  return entries
end

local function error_headers(record)
  local found = {}
  for _, header in ipairs(record.headers) do found[header.name:match "^__neap%.errors%.(.*)" or 1] = header.value end
  return found
end

local function send(value)
  return ("collector:send('out', nil, %q)"):format(value)
end

-- Counts each message's `bytes` by key and sends it on, and only then finds out whether it has any.
local COUNTER = [[
  return {
    init = function(self, context) self.totals = context.task:store "totals" end,
    process = function(self, envelope, collector)
      self.totals:put("offset " .. envelope.offset, true)
      collector:forward("out", envelope)
      self.totals:put("sum", (self.totals:get "sum" or 0) + envelope.value.bytes)
    end,
  }
]]

describe("a call that raises", function()
  after_each(script.close_all)

  for _, policy in ipairs { "fail", "skip", "dead_letter", "hold" } do
    it("is undone under " .. policy .. ", but for the fields of self", function()
      local job = start(policy, { methods = "function Task:on_timer(key) note(key) end" })
      run(job, [[
        SELF, store = self, task:store "totals"
        store:put("changed", 1); store:put("deleted", 1)
        task.scheduler:schedule("durable", 100); task.scheduler:schedule("memory", 200, function() note "memory" end)
      ]])
      local survived = pcall(run, job, [[
        collector:send("out", nil, 1); collector:forward("out", envelope)
        store:put("changed", 2); store:put("changed", 3); store:delete "deleted"; store:put("added", 1)
        task.scheduler:delete "durable"; task.scheduler:schedule("memory", 0); task.scheduler:schedule("new", 0)
        coordinator:commit(neap.CURRENT_TASK); coordinator:shutdown(neap.ALL_TASKS_IN_CONTAINER)
        self.field = "kept"
        error "broken"
      ]])
      assert.are.equal(policy ~= "fail", survived)
      assert.are.equal(survived, job:is_running())
      assert.are.same({}, job:output "out")
      assert.are.same({ changed = 1, deleted = 1 }, contents(job:store "totals"))
      assert.are.equal(survived and 0 or 1, job:checkpoint "commands" or 0)
      assert.are.equal("kept", job:eval "SELF.field")
      if policy == "skip" or policy == "dead_letter" then
        job:advance(200)
        assert.are.same({ "durable", "memory" }, script.notes(job))
      end
    end)
  end

  it("counts for nothing if the script catches the error itself", function()
    local job = start "fail"
    run(job, send "before" .. "pcall(function() " .. send "inside" .. " error 'caught' end)")
    assert.are.same({ "before", "inside" }, script.sent(job))
  end)

  it("under fail checkpoints what came before, and says where it happened", function()
    local job = start("fail", { partitions = 2, modules = { helper = "return function(x)\n return x.y.z\nend" } })
    local records = script.records({ send "before", "require('helper') {}; return", send "after" }, 1)
    mentions(script.failure(job.send_all, job, "commands", records), "stream 'commands'", "partition 1", "offset 1",
      "helper.lua:2: attempt to index", "stack traceback:", "command.lua:1:", "task.lua:7:")
    assert.are.same({ "before" }, script.sent(job))
    assert.are.equal(1, job:checkpoint("commands", 1))
  end)

  it("under skip is counted each time, logged now and then, and checkpointed past", function()
    local job = start "skip"
    local records = {}
    for i = 1, 1000 do records[i] = { value = i < 1000 and "error 'broken'" or send "last" } end
    job:send_all("commands", records)
    assert.are.same({ "last" }, script.sent(job))
    assert.are.equal(999, job:metric "neap_skipped_total")
    local entries = select(2, script.log(job):gsub("command%.lua:1: broken", ""))
    assert.is_true(entries > 0 and entries < 50, entries)
    job:stop()
    assert.are.equal(1000, job:checkpoint "commands")
  end)

  describe("under dead_letter", function()
    it("sends the original bytes and headers, and what went wrong", function()
      local job = start("dead_letter", { job = { inputs = { commands = { topic = "raw", value = "string" } } },
        partitions = 2 })
      job:send("commands", "k", "error 'broken'", { partition = 1, offset = 7, headers = { tag = "original" } })
      local letter = job:output("dead")[1]
      assert.are.same({ "k", "error 'broken'" }, { letter.raw_key, letter.raw_value })
      assert.are.same({ "original", topic = "raw", partition = "1", offset = "7", stage = "process",
        message = "command.lua:1: broken" }, error_headers(letter))
    end)

    it("takes a record that cannot be decoded, and leaves no trace of it", function()
      local job = start("dead_letter", { job = { inputs = { edits = {} } }, modules = { task = COUNTER } })
      job:send_all("edits", { { value = { bytes = 1 } }, { raw_value = '{"n": 004}' }, { value = { bytes = 2 } } })
      assert.are.equal(2, #job:output "out")
      local letters = job:output "dead"
      assert.are.same({ 1, '{"n": 004}', "decode" },
        { #letters, letters[1].raw_value, error_headers(letters[1]).stage })
      assert.are.same({ ["offset 0"] = true, ["offset 2"] = true, sum = 3 }, contents(job:store "totals"))
    end)

    it("does not blame decoding for an error that came after the script caught that", function()
      local job = start("dead_letter", { job = { inputs = { commands = {} } } })
      job:send("commands", nil, nil, { raw_value = "pcall(function() return envelope.value end); error 'other'" })
      assert.are.equal("process", error_headers(job:output("dead")[1]).stage)
    end)

    for way, case in pairs {
      ["raises again as it is"] = { "decode", "error(caught, 0)" },
      ["raises again with its own line"] = { "decode", "error(caught)" },
      ["passes to assert"] = { "decode", "assert(false, caught)" },
      ["raises after catching another"] = { "decode", "pcall(function() return envelope.key end); error(caught)" },
      ["raises again in a coroutine"] = { "decode", "coroutine.wrap(error)(caught, 0)" },
      ["only quotes in an error of its own"] = { "process", "error('the fallback failed too, after ' .. caught)" },
      ["passes to a function that fails"] = { "process", "string.rep(caught)" },
    } do
      it(("gives the stage `%s` to a decode failure that the script %s"):format(case[1], way), function()
        local job = start("dead_letter", { job = { inputs = { commands = { key = "integer" } } } })
        job:send("commands", nil, nil, { raw_key = "short",
          raw_value = "local _, caught = pcall(function() return envelope.value end); " .. case[2] })
        assert.are.equal(case[1], error_headers(job:output("dead")[1]).stage)
      end)
    end

    it("sends a letter with no value for a timer or a window, and goes on", function()
      local job = start("dead_letter", {
        config = { ["task.window.ms"] = 100 }, methods = "function Task:window() error 'in the window' end",
      })
      run(job, "task.scheduler:schedule('t', 50, function() error 'in the timer' end)")
      job:advance(200)
      local seen = {}
      for i, letter in ipairs(job:output "dead") do seen[i] = { error_headers(letter).stage, letter.raw_value } end
      assert.are.same({ { "timer" }, { "window" }, { "window" } }, seen)
    end)

    local edits = command.read "../shared/data/wikipedia-edits.jsonl"
    ;(edits and it or pending)("parts 930 real edits from the 70 events that have no bytes", function()
      local job = start("dead_letter", { job = { inputs = { edits = {} } }, modules = { task = COUNTER } })
      local records, good, bad, expected = {}, {}, {}, { sum = 116751 }
      for i, line in ipairs(command.lines(edits)) do
        records[i] = { raw_value = line }
        table.insert(line:find '"bytes":' and good or bad, line)
        expected["offset " .. i - 1] = line:find '"bytes":' and true
      end
      job:send_all("edits", records)
      assert.are.same({ 930, 70 }, { #good, #bad })
      assert.are.same(good, script.sent(job, "out", "raw_value"))
      assert.are.same(bad, script.sent(job, "dead", "raw_value"))
      job:restart()
      assert.are.same(expected, contents(job:store "totals"))
    end)
  end)

  it("under hold stops only its task, which tries that message again after a reload", function()
    local job = start("hold", { partitions = 2, modules = { helper = "return function() error 'a bug' end" } })
    job:send_all("commands", script.records { "require 'helper' ();" .. send "held", send "behind" })
    run(job, send "other task", 1)
    job:advance(60000)
    assert.are.same({ "other task" }, script.sent(job))
    assert.are.same({ 0, 1 }, { job:checkpoint("commands", 0) or 0, job:checkpoint("commands", 1) })
    assert.is_false(job:status().ready)
    mentions(script.log(job), "helper.lua:1: a bug", "held")

    assert.is_true(job:reload { helper = "return function() end" })
    assert.are.same({ "held", "behind" }, script.sent(job))
    assert.is_true(job:status().ready)
  end)

  describe("a retry", function()
    local BUSY = send "tried" .. "; if neap.now_ms() < 200 then error(neap.retry(100, 'the sink is busy')) end"

    it("is undone and made again later, while other tasks run", function()
      local job = start("skip", { partitions = 2 })
      job:send_all("commands", script.records { BUSY, send "behind" })
      run(job, send "other task", 1)
      job:advance(199)
      assert.are.same({ "other task" }, script.sent(job))
      job:advance(1)
      assert.are.same({ "tried", "behind" }, script.sent(job))
      mentions(script.log(job), "the sink is busy")
    end)

    it("waits no longer when the job stops", function()
      local job = start "fail"
      run(job, BUSY)
      job:stop()
      assert.are.same({ false, 0, 0 }, { job:is_running(), job:now_ms(), job:checkpoint "commands" or 0 })
    end)

    it("is an error if it was only returned, since the message would be lost", function()
      local job = start("fail", { modules = { task = "return { process = function() return neap.retry(5) end }" } })
      mentions(script.failure(job.send, job, "commands", nil, ""), "error(neap.retry(...))")
    end)

    it("can be read by a script that catches it, and needs a delay", function()
      local job = start "fail"
      assert.are.same({ 5, "busy", "retry in 5 ms: busy" },
        run(job, "local r = neap.retry(5, 'busy'); return { r.delay_ms, r.reason, tostring(r) }"))
      mentions(script.refusal(job, "neap.retry()"), "number expected")
      mentions(script.refusal(job, "neap.retry(-1)"), "negative")
    end)
  end)

  it("is reported with the script's file and line, whatever was raised", function()
    for source, expected in pairs {
      ["error('no position', 0)"] = "no position",
      ["assert(false, 'host:5432: refused')"] = "host:5432: refused",
      ["error { code = 7 }"] = '{"code":7}',
      ["error(setmetatable({}, { __tostring = function() return 'an object' end }))"] = "an object",
      ["error(42)"] = "42",
      ["error()"] = "an error was raised with a nil value",
      ["coroutine.wrap(function() error 'inside' end)()"] = "inside",
      ["coroutine.yield()"] = "attempt to yield",
      ["local function f() return 1 + f() end f()"] = "stack overflow",
      ["neap.tumbling(-1)"] = "neap.tumbling",
    } do
      mentions(script.failure(run, start "fail", "\n" .. source .. "; return"), "command.lua:2: " .. expected)
    end
  end)
end)
