local command = require "spec.support.command"
local fixture = require "spec.reload.fixture"

local ask, start, task, values = fixture.ask, fixture.start, fixture.task, fixture.values

after_each(command.clean_up)

describe("a reload", function()
  for _, guarantee in ipairs { "at_least_once", "exactly_once" } do
    it("loses, repeats and reorders nothing under " .. guarantee, function()
      local job <close> = start { config = { ["job.guarantee"] = guarantee } }
      local expected = {}
      for i = 1, 6 do
        assert.is_true(job:reload { task = task("v" .. i) })
        job:send_all("events", { { value = 1 }, { value = 2 } })
        expected[2 * i - 1], expected[2 * i] = ("v%d sees %d"):format(i, 2 * i - 1), ("v%d sees %d"):format(i, 2 * i)
      end
      job:stop()
      assert.are.same(expected, values(job))
      assert.are.equal(12, job:checkpoint("events", 0))
    end)
  end

  it("needs no checkpoint and no restore, and state stays exact through a crash after it", function()
    local job <close> = start { config = { ["task.commit.ms"] = -1 } }
    ask(job)
    assert.is_true(job:reload { task = task "v2" })
    assert.are.equal("v2 sees 2", ask(job))
    assert.is_nil(job:checkpoint("events", 0))

    job:crash()
    job:restart()
    assert.are.same({ "v2 sees 1", "v2 sees 2" }, values(job))
  end)

  it("loads the new code, then stops the old, then starts the new", function()
    local job <close>, steps = start(nil, command.folder() .. "/notes")
    steps()
    assert.is_true(job:reload { task = task("v2", { top = "note 'v2 load'" }) })
    assert.are.same({
      "v2 load",
      "v1 on_unload 0", "v1 flush 0", "task stop", "v1 close 0", "container stop",
      "container create", "container start", "task create", "v2 init 0", "v2 on_reload 0", "task start",
    }, steps())
  end)

  it("uses a fresh Lua state", function()
    local job <close> = start()
    job:eval "left_behind = true"
    assert.is_true(job:reload())
    assert.is_nil(job:eval "left_behind")
  end)

  it("picks up a helper that alone was edited, or is new", function()
    local job <close> = start { modules = { task = task("v1", { top = "require 'helper'" }) } }
    assert.is_true(job:reload { helper = "return 'counts'" })
    assert.are.equal("v1 counts 1", ask(job))
    assert.is_true(job:reload { helper = "return (require 'words')", words = "return 'has'" })
    assert.are.equal("v1 has 2", ask(job))
  end)

  it("hands each task its own saved data, with every distinction kept", function()
    local save = [[return { id = self.id, list = neap.json.array {}, null = neap.json.null, [7] = "\xFF", one = 1.0 }]]
    local job <close> = start { partitions = 2, modules = { task = task("v1", { on_unload = save }) } }
    assert.is_true(job:reload { task = task("v2", { top = "got = {}", on_reload = "got[self.id + 1] = saved" }) })

    local json = require("neap").json
    for index = 1, 2 do
      local saved = job:eval("got")[index]
      assert.are.equal("\xFF", saved[7])
      saved[7] = nil
      assert.are.equal(('{"id":%d,"list":[],"null":null,"one":1.0}'):format(index - 1), json.encode(saved))
    end
    assert.is_true(job:reload { task = task("v3", { on_reload = "kind = type(saved)" }) })
    assert.are.equal("nil", job:eval "kind")
  end)

  it("keeps durable timers, and drops those with callbacks", function()
    local job <close> = start { modules = { task = task("v1", { init = [[
      context.task.scheduler:schedule("durable", 100)
      context.task.scheduler:schedule("passing", 100, function(collector) collector:send("out", nil, "callback") end)
    ]] }) } }
    assert.is_true(job:reload { task = task "v2" })
    job:advance(100)
    assert.are.same({ "v2 timer" }, values(job))
  end)

  it("keeps tables and metrics", function()
    local count = [[self.context.task.metrics:counter("seen"):inc()
      collector:send("out", nil, self.context.task:table("names"):get "ann")]]
    local job <close> = start { modules = {
      job = fixture.job "job.tables = { names = { topic = 'names' } }",
      task = task("v1", { process = count }),
    } }
    job:send("names", "ann", "Ann")
    ask(job)
    assert.is_true(job:reload { task = task("v2", { process = count }) })
    assert.are.equal("v2 sees 2, Ann", ask(job))
    assert.are.equal(2, job:metric "seen")
  end)

  it("keeps shutdown votes", function()
    local vote = { process = "coordinator:shutdown(neap.CURRENT_TASK)" }
    local job <close> = start { partitions = 2, modules = { task = task("v1", vote) } }
    ask(job, "key", 0)
    assert.is_true(job:reload { task = task("v2", vote) })
    assert.is_true(job:is_running())
    ask(job, "key", 1)
    assert.is_false(job:is_running())
  end)

  it("ignores set_starting_offset", function()
    local job <close> = start()
    ask(job)
    assert.is_true(job:reload { task = task("v2", {
      init = "applied = context.task:set_starting_offset(context.task.model.stream_partitions[1], 'oldest')",
    }) })
    assert.is_false(job:eval "applied")
    assert.are.equal("v2 sees 2", ask(job))
  end)

  it("applies the store writes of the old code's close and the new code's start", function()
    local job <close> = start { modules = { task = task("v1", { close = "self.totals:put('total', 10)" }) } }
    local migrate = { on_reload = "self.totals:put('total', 2 * self.totals:get 'total')" }
    assert.is_true(job:reload { task = task("v2", migrate) })
    assert.are.equal("v2 sees 21", ask(job))
  end)

  it("may change outputs and the job's own config", function()
    local job <close> = start()
    assert.is_true(job:reload {
      job = fixture.job [[job.outputs.added = { value = "string" } job.config["app.word"] = "hello"]],
      task = task("v2", { process = "collector:send('added', nil, self.context.job.config:get 'app.word')" }),
    })
    assert.are.equal("v2 sees 1", ask(job))
    assert.are.same({ "hello" }, values(job, "added"))
  end)

  it("delivers again what pre_commit held back", function()
    local sink = [[return {
      put = function(self, records, collector)
        for _, record in ipairs(records) do collector:send("out", nil, record.offset) end
      end,
      pre_commit = function(self, offsets) offsets[1].offset = 1 return offsets end,
    }]]
    local job <close> = start { modules = { job = fixture.job "job.stores = nil", task = sink } }
    job:send_all("events", { { value = 1 }, { value = 2 }, { value = 3 } })
    assert.is_true(job:reload())
    assert.are.same({ 0, 1, 2, 1, 2 }, values(job))
  end)

  it("makes a waiting retry with the new code", function()
    local job <close> = start { modules = { task = task("v1", { process = "error(neap.retry(1000))" }) } }
    assert.are.equal("", ask(job))
    assert.is_true(job:reload { task = task "v2" })
    job:advance(1000)
    assert.are.same({ "v2 sees 1" }, values(job))
  end)

  it("gives a task that arrives later the new code, and no on_reload", function()
    local job <close>, steps = start({ partitions = 2 }, command.folder() .. "/notes")
    job:assign {}
    assert.is_true(job:reload { task = task "v2" })
    steps()
    job:assign { 1 }
    assert.are.same({ "task create", "v2 init 1", "task start" }, steps())
  end)

  it("shows in the status and the log", function()
    local job <close> = start()
    local before = job:status().code_hash
    job:log()
    assert.is_true(job:reload { task = task "v2" })
    assert.are_not.equal(before, job:status().code_hash)
    assert.is_true(job:status().last_reload.ok)
    assert.matches("[Rr]eload", job:log()[1])
  end)
end)

describe("new code that raises on a message", function()
  local fragile = task("v2", { process = "assert(envelope.key ~= 'odd', 'cannot handle it')" })

  it("holds that task during probation, until a fix goes on from that message", function()
    local job <close> = start { partitions = 2 }
    assert.is_true(job:reload { task = fragile })
    assert.are.equal("", ask(job, "odd", 0))
    assert.are.equal("", ask(job, "after", 0))
    assert.are.equal("v2 sees 1", ask(job, "other", 1))
    assert.are.equal("held", job:status().tasks[1].state)

    job:advance(120000)
    assert.is_nil(job:reload { task = "not Lua" })
    assert.is_true(job:reload { task = task "v3" })
    assert.are.same({ "v3 sees 1", "v3 sees 2" }, values(job))
    assert.is_true(job:status().ready)
  end)

  it("fails the job once probation is over", function()
    local job <close> = start { config = { ["reload.probation.ms"] = 500 } }
    assert.is_true(job:reload { task = fragile })
    job:advance(501)
    assert.error_matches(function() ask(job, "odd") end, "cannot handle it")
  end)

  it("meets a policy other than fail as usual", function()
    local job <close> = start { config = { ["task.on.error"] = "skip" } }
    assert.is_true(job:reload { task = fragile })
    assert.are.equal("", ask(job, "odd"))
    assert.are.equal("v2 sees 1", ask(job))
  end)

  it("gets no probation from a reload that was refused", function()
    local job <close> = start { modules = { task = fragile } }
    assert.is_nil(job:reload { task = task("v3", { init = "error 'no'" }) })
    assert.error_matches(function() ask(job, "odd") end, "cannot handle it")
  end)
end)
